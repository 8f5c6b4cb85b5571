# Each target builds the environment it needs. Python 3.11 or newer is the only requirement.
PYTHON ?= python3
TORCH ?= torch==2.13.0

DEMO_BIN := $(CURDIR)/.venv-demo/bin
TEST_BIN := $(CURDIR)/.venv-test/bin
DEMO_CASE := corpus/forward/residual-add-after-relu/project

.PHONY: demo test lint test-old test-frameworks test-libraries test-portable test-cuda vsix test-vscode bench bench-models table rule-docs clean

demo: .venv-demo/ready
	@rm -rf build/demo && mkdir -p build && cp -R $(DEMO_CASE) build/demo
	@printf '\n== 1. The model fails: python main.py\n\n'
	@cd build/demo && ! "$(DEMO_BIN)/python" main.py
	@printf '\n== 2. Repair and smoke-test it: inplacefix apply .\n\n'
	@cd build/demo && "$(DEMO_BIN)/inplacefix" apply . --require-verified --python "$(DEMO_BIN)/python"
	@printf '\n== 3. What changed\n\n'
	@! diff -u $(DEMO_CASE)/main.py build/demo/main.py
	@printf '\n== 4. The model trains: python main.py\n\n'
	@cd build/demo && "$(DEMO_BIN)/python" main.py

test: lint
	PATH="$(TEST_BIN):$$PATH" pytest -n 2 $(PYTEST_ARGS)

lint: .venv-test/ready
	"$(TEST_BIN)/ruff" check
	"$(TEST_BIN)/ruff" format --check
	"$(TEST_BIN)/lint-imports" --no-logo
	"$(TEST_BIN)/mypy"

# The runs, inside Python 3.8 with torch 1.13. Needs micromamba, or CONDA=mamba or CONDA=conda.
CONDA ?= micromamba
OLD_ENV ?= $(CURDIR)/build/old-torch
test-old: .venv-test/ready
	test -x "$(OLD_ENV)/bin/python" || $(CONDA) create -q -y -p "$(OLD_ENV)" -c conda-forge python=3.8 'pytorch=1.13.1=cpu*' numpy pandas
	INPLACEFIX_TEST_PYTHON="$(OLD_ENV)/bin/python" PATH="$(TEST_BIN):$$PATH" \
		pytest -n 2 tests/probe tests/runner tests/verify tests/cli/test_trace.py $(PYTEST_ARGS)

test-frameworks: .venv-frameworks/ready
	.venv-frameworks/bin/pytest tests/frameworks

test-libraries: .venv-libraries/ready
	.venv-libraries/bin/pytest tests/libraries

# The tests that run user code, as macOS and Windows run it: with no fork, and contained by the guards alone.
test-portable: .venv-test/ready
	INPLACEFIX_FORK=0 INPLACEFIX_ISOLATION=guards PATH="$(TEST_BIN):$$PATH" pytest -n 2 tests/probe tests/runner \
		tests/verify tests/cli/test_trace.py tests/lsp/test_verifying.py tests/released/test_runs.py \
		tests/repair/test_choices.py tests/test_api.py $(PYTEST_ARGS)

# Needs a GPU, and a torch that is built for it. One model is left out unless torchvision is installed.
test-cuda: .venv-test/ready
	@"$(TEST_BIN)/python" -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch sees no GPU")'
	PATH="$(TEST_BIN):$$PATH" pytest -n 2 tests/cuda $(PYTEST_ARGS)

bench: .venv-test/ready .venv-peers/ready
	"$(TEST_BIN)/python" -m benchmarks.speed build/wheels .venv-peers/bin
	"$(TEST_BIN)/python" -m benchmarks.repairs
	"$(TEST_BIN)/python" -m benchmarks.tracing

# By its path: Opacus installs a package that is also called `benchmarks`.
bench-models: .venv-libraries/ready
	PYTHONPATH=. .venv-libraries/bin/python benchmarks/live_models.py

table: .venv-test/ready
	"$(TEST_BIN)/python" -m tools.generate_table

rule-docs: .venv-test/ready
	"$(TEST_BIN)/python" -m tools.generate_rule_docs

# Needs Node.js 20 or newer.
vsix:
	@mkdir -p dist
	cd editors/vscode && npm install --no-audit --no-fund && npm test && npm run package -- --out ../../dist/inplacefix.vsix

# Needs code-server and chromium on PATH. SCREENSHOT=docs/vscode.png renews the picture in the docs.
SCREENSHOT ?= dist/vscode.png
test-vscode: vsix .venv-demo/ready
	node editors/vscode/test/quick-fix.js dist/inplacefix.vsix .venv-demo $(dir $(DEMO_CASE)) $(SCREENSHOT)

clean:
	rm -rf .venv-demo .venv-test .venv-frameworks .venv-libraries .venv-peers build dist

.venv-demo/ready: PACKAGES := -e . numpy
.venv-test/ready: PACKAGES := -e '.[dev]'
.venv-frameworks/ready: PACKAGES := -e . numpy pytest lightning transformers accelerate
# PyPI's torchvision needs PyPI's torch of its own release.
.venv-libraries/ready: TORCH := torch==2.14.1
.venv-libraries/ready: PACKAGES := -e . pytest torchvision timm shap captum opacus
.venv-peers/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check ruff pyupgrade torchfix
	@touch $@
.venv-%/ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check '$(TORCH)' $(PACKAGES)
	$(@D)/bin/python -m compileall -q fixer rules
	@touch $@
