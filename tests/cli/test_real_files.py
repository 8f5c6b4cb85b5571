"""`apply` on one project that holds every file form, each with two faults."""

import ast
import json
import random
import shutil
from types import SimpleNamespace

import pytest
import torch

from tests.sources.forms import BROKEN, FORMS, NAMES, PATCH_TOOLS, REPAIRED, apply_patch, tree_of
from tests.sources.notebooks import notebook

ITEM = "        gate[:, 0] = 0\n"
# Layouts in which a repair cannot simply add a line.
LAYOUTS = {
    "as-usual": BROKEN,
    "semicolons": BROKEN.replace("(x))\n        out += x\n       ", "(x)); s = 'é'; out += x;").replace(
        "t)\n       ", "t);"
    ),
    "one-line-if": BROKEN.replace("out += x", "if x.ndim: out += x").replace("gate[:", "if x.ndim: gate[:"),
    "one-line-else": BROKEN.replace(ITEM, "        if not x.ndim: pass\n        else:gate[:, 0]=0;\n"),
    "one-line-for": BROKEN.replace(ITEM, "        for i in range(1): gate[:, i] = 0\n"),
    "continuations": BROKEN.replace("+= x", "+= \\\n            x").replace(
        "[:, 0]", "[\n            :, 0  # first\n]"
    ),
    "brackets": BROKEN.replace("out += x", "(out) += (\n            x  # skip\n        )"),
    "write-on-last-line": BROKEN.replace("0\n        return gate", "0; return gate"),
}


def is_utf8(form):
    try:
        return "é".encode() in FORMS[form]("é")
    except UnicodeEncodeError:
        return False


def generated(count):
    """Seeded mixtures of a layout and a form."""
    choose = random.Random(8).choice
    forms = [form for form in FORMS if is_utf8(form)]
    for number in range(count):
        layout = choose(list(LAYOUTS))
        form = choose(list(FORMS) if LAYOUTS[layout].isascii() else forms)
        padding = "".join(choose(["\n", "# note\n", "pass\n", "s = 'out += x'\n"]) for _ in range(number % 9))
        yield f"mixed_{number}_{layout}_{form}.py", FORMS[form](padding + LAYOUTS[layout])


def as_notebook(code):
    imports, model = code.split("\n\n\n")
    return notebook("# A model é", f"!pip install torch\n{imports}", "%matplotlib inline", f"%%time\n{model[:-1]}")


EXACT = {f"{form}.py": save for form, save in FORMS.items()} | dict.fromkeys(NAMES, str.encode)
EXACT["notes.ipynb"] = as_notebook
LOOSE = {f"{layout}.py": code.encode() for layout, code in LAYOUTS.items()} | dict(generated(60))
FILES = {name: save(BROKEN) for name, save in EXACT.items()} | LOOSE


@pytest.fixture(scope="module")
def applied(tmp_path_factory, cli):
    original = tmp_path_factory.mktemp("original")
    for name, data in FILES.items():
        (original / name).parent.mkdir(exist_ok=True)
        (original / name).write_bytes(data)
    root = shutil.copytree(original, tmp_path_factory.mktemp("applied") / "project")
    preview = cli("apply", ".", "--no-verify", "--dry-run", cwd=original, text=False)
    result = cli("apply", ".", "--no-verify", "--format", "json", cwd=root)
    return SimpleNamespace(original=original, root=root, preview=preview, result=result, files=tree_of(root))


def output_and_gradient(code):
    namespace = {}
    exec(code, namespace)
    torch.manual_seed(0)
    model = namespace["Net"]()
    output = model(torch.randn(3, 4))
    return output, *torch.autograd.grad(output.sum(), list(model.parameters()))


def test_every_write_is_repaired_and_no_file_appears(applied):
    assert applied.result.returncode == 0, applied.result.stdout
    assert len(applied.result.json["findings"]) == 2 * len(FILES)
    assert set(applied.result.json["written"]) == set(applied.files) == set(FILES)


def test_the_bytes_are_those_of_the_repaired_program_saved_the_same_way(applied):
    assert {name: applied.files[name] for name in EXACT} == {name: save(REPAIRED) for name, save in EXACT.items()}


def test_in_any_layout_the_model_trains_and_no_other_byte_changes(applied):
    expected = output_and_gradient(REPAIRED)
    for name, before in LOOSE.items():
        after = applied.files[name]
        with pytest.raises(RuntimeError, match="inplace operation"):
            output_and_gradient(before)
        torch.testing.assert_close(output_and_gradient(after), expected, rtol=0, atol=0, msg=name)
        writes = [node for node in ast.walk(ast.parse(before)) if isinstance(node, ast.AugAssign | ast.Subscript)]
        edited = {line for node in writes for line in range(node.lineno, node.end_lineno + 1)}
        remaining = iter(after.splitlines(keepends=True))
        for number, line in enumerate(before.splitlines(keepends=True), 1):
            assert number in edited or line in remaining, name
        assert after.count(b"#") == before.count(b"#"), name


@pytest.mark.parametrize("tool", PATCH_TOOLS)
def test_the_dry_run_changes_nothing_and_its_patch_equals_the_write(applied, tmp_path, tool):
    assert (applied.preview.returncode, tree_of(applied.original)) == (1, FILES)
    copy = shutil.copytree(applied.original, tmp_path / "copy")
    apply_patch(tool, applied.preview.stdout, copy)
    assert tree_of(copy) == applied.files


def test_a_second_run_changes_nothing(applied, cli):
    result = cli("apply", ".", "--no-verify", "--format", "json", cwd=applied.root)
    assert (result.returncode, result.json["findings"], tree_of(applied.root)) == (0, [], applied.files)


def test_a_notebook_is_followed_across_cells_and_verified(project, cli):
    cells = [
        "!pip install torch\nimport torch\nfrom torch import nn",
        "class Stem(nn.Sequential):\n    def __init__(self):\n        super().__init__(nn.Linear(4, 4), nn.ReLU())",
        "# The block",
        "class Block(nn.Module):\n    def __init__(self):\n        super().__init__()\n        self.stem = Stem()\n\n"
        "    def forward(self, x):\n        out = self.stem(x)\n        out += x\n        return out",
        "%time Block()(torch.randn(2, 4)).sum().backward()",
    ]
    root = project({"Untitled 3.ipynb": notebook(*cells)})
    result = cli("apply", ".", "--format", "json", cwd=root)
    [finding] = result.json["findings"]
    assert (finding["cell"], finding["line"], finding["verdict"]) == (4, 8, "verified")
    assert tree_of(root) == {"Untitled 3.ipynb": notebook(*(cell.replace("+= x", "= out + x") for cell in cells))}


def test_a_notebooks_top_level_flows_from_cell_to_cell(project, cli):
    cells = [
        "import torch\nw = torch.randn(3, requires_grad=True)",
        "y = w.exp()",
        "!ls\ny[0] = 0",
        "y.sum().backward()",
    ]
    root = project({"a.ipynb": notebook(*cells)})
    [finding] = cli("apply", ".", "--no-verify", "--format", "json", cwd=root).json["findings"]
    assert (finding["cell"], finding["line"], finding["saved_at"]["cell"]) == (3, 2, 2)
    namespace = {}
    for cell in json.loads((root / "a.ipynb").read_bytes())["cells"]:
        exec("".join(cell["source"]).replace("!ls", ""), namespace)
    torch.testing.assert_close(namespace["w"].grad, namespace["w"].exp() * torch.tensor([0, 1, 1]))
