import tomllib

import pytest

from inplacefix.tracebacks.causes import Cause
from tests.conftest import CORPUS
from tests.tracebacks.samples import RECORDED, sentence, traceback

RESIDUAL = RECORDED["residual-add-after-relu.1.13-anomaly"]
ONE_SIGNATURE = sentence("torch.cuda.FloatTensor [68]", None, 3, 2)
ITS_CAUSES = {
    "ddp-landmark-head-on-image-and-mirror": Cause.BROADCAST,
    "norm-weight-stepped-between-two-losses": Cause.STEP,
    "second-loss-overwrites-visibility-labels": Cause.LABELS,
}


@pytest.fixture
def explain(cli):
    return lambda error, folder, *flags: cli("explain", "-", *flags, cwd=folder, stdin=error)


def first_is_a_culprit(report, case):
    [folder] = (folder for folder in CORPUS.glob(f"*/{case}") if folder.parent.name != "keep")
    first = report["findings"][0]
    return f"{first['path']}:{first['line']}" in tomllib.loads((folder / "case.toml").read_text())["culprit"]


@pytest.mark.parametrize("name", RECORDED)
def test_a_recorded_error_leads_to_its_write(explain, corpus_case, name):
    case = name.partition(".")[0]
    report = explain(RECORDED[name], corpus_case(case), "--format", "json").json
    assert first_is_a_culprit(report, case)
    assert report["diagnosis"]["located"]


def test_the_answer_has_the_evidence_and_the_edit_that_apply_makes(cli, corpus_case, tmp_path):
    folder, log = corpus_case("residual-add-after-relu"), tmp_path / "log.txt"
    log.write_text(RESIDUAL, encoding="utf-16")
    before = (folder / "main.py").read_bytes()
    result = cli("explain", log, ".", cwd=folder)
    assert (result.returncode, (folder / "main.py").read_bytes()) == (1, before)
    for part in ("Most likely: main.py:29", "anomaly mode points at the line", "out = out + shortcut"):
        assert part in result.stdout
    assert "+        out = out + shortcut" in cli("apply", ".", "--no-verify", "--dry-run", cwd=folder).stdout


@pytest.mark.parametrize("case", [None, "residual-add-after-relu", *ITS_CAUSES])
def test_an_error_from_code_that_is_not_here_gets_causes_and_no_confident_answer(explain, corpus_case, project, case):
    error = traceback(("main_train.py", 61, "<module>", "fit(cfg)")) + ONE_SIGNATURE
    diagnosis = explain(error, corpus_case(case) if case else project({}), "--format", "json").json["diagnosis"]
    assert not diagnosis["located"]
    assert diagnosis["causes"] == list(ITS_CAUSES.values())
    assert diagnosis["command"] == "inplacefix trace -- python main_train.py"


@pytest.mark.parametrize("case", ITS_CAUSES)
def test_with_its_sources_the_same_signature_leads_to_each_cause(explain, corpus_case, case):
    assert first_is_a_culprit(explain(ONE_SIGNATURE, corpus_case(case), "--format", "json").json, case)


def test_not_located_in_words(explain, project):
    result = explain(ONE_SIGNATURE, project({"net.py": "x = 1\n"}))
    assert result.returncode == 1
    for part in ("Not located", "optimizer step", "inplacefix trace -- YOUR"):
        assert part in result.stdout


def test_a_suppressed_write_that_fits_is_mentioned(explain, corpus_case):
    report = explain(RESIDUAL, corpus_case("residual-add-after-relu"), "--ignore", "IPF001", "--format", "json").json
    assert (report["findings"], report["diagnosis"]["located"]) == ([], False)
    assert "main.py:29 fits best, but it is suppressed" in report["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.txt"], "missing.txt: no such file"),
        (["."], "the file with the error comes first"),
        (["other.txt"], "other.txt: this is not PyTorch's"),
        (["error.txt", "nowhere"], "nowhere: no such file"),
        (["error.txt", "--output", "error.txt"], "would overwrite the error"),
    ],
)
def test_wrong_calls(cli, project, arguments, message):
    root = project({"error.txt": RESIDUAL, "other.txt": "KeyError: 'loss'"})
    result = cli("explain", *arguments, cwd=root)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr
