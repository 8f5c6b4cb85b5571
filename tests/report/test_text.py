import textwrap
from dataclasses import replace

import pytest
from rich.cells import cell_len

from inplacefix.findings import Coverage, Evidence, Harm, Repair, Report, Skipped, Span, TextEdit, Training, Verdict
from inplacefix.report import wording
from inplacefix.report.outcome import exit_status
from inplacefix.report.styles import plain
from inplacefix.report.text import TextReport
from tests.report.stories import CODE, opened, residual
from tests.sources.notebooks import notebook


def shown(report, workspace, width=None):
    return "".join(f"{plain(line)}\n" for line in TextReport(report, workspace, width).lines())


@pytest.fixture
def story(project, monkeypatch):
    return opened(project({"net.py": CODE}), monkeypatch)


def test_a_verified_repair_tells_the_whole_story(story):
    workspace, source = story
    finding = residual(source, verdict=Verdict.VERIFIED, accepted=True, training=Training("Net()", "cpu", (1.0, 0.5)))
    assert shown(Report((finding,), written=(source.path,)), workspace, 80) == textwrap.dedent("""\
        net.py:4:5: IPF001
          `out += x` overwrites the result of ReLU on line 2 before backward has used it
          (ReLU saves its output since torch 1.10).

             2 | out = relu(x)
               |       ------- ReLU saves its result for backward
               :
             4 | out += x
               | ^^^^^^^^ this overwrites it

          Repaired: Use `out = out + x`
             4 - out += x
             4 + out = out + x
          Verified: Net() failed before, and now matches the reference on cpu; the loss
            is finite and falls (1 to 0.5 in 2 steps).

        Repaired 1 harmful write in 1 file (1 verified).
        """)


def test_an_inserted_line_is_shown_with_the_line_after_it(story):
    workspace, source = story
    start = source.offset(4, 0)
    repair = Repair("Copy first", (TextEdit(source.path, start, start, "    out = out.clone()\n"),))
    assert "4 + out = out.clone()\n     5   out += x\n" in shown(Report((residual(source, repair=repair),)), workspace)


def test_a_rejected_repair_says_that_nothing_was_written(story):
    workspace, source = story
    text = shown(Report((residual(source, verdict=Verdict.REJECTED, reason="the outputs differ"),)), workspace)
    assert "Not written: Use" in text
    assert "Rejected: the outputs differ." in text
    assert text.endswith("Found 1 harmful write in 1 file. No file was changed.\n")


def test_a_clean_report_says_what_was_not_seen(project, monkeypatch):
    files = {"train.py": "import lib.net", "lib/net.py": "", ".gitignore": "lib/"}
    workspace, _ = opened(project(files), monkeypatch)
    assert shown(Report(coverage=Coverage(1, 1, 10, 1, assumed=2)), workspace).splitlines() == [
        "No harmful in-place write found in 1 file.",
        "Add `--assumed` to see 2 writes that would fail only if an argument needs a gradient.",
        "Could not follow 1 of 10 calls with a tensor (10%). To list them: `inplacefix check --show-unfollowed`",
        "A .gitignore leaves out code that is imported. To include it: `inplacefix check . lib`",
        "If training still fails, trace it: `inplacefix trace -- python train.py`",
    ]


def test_a_notebook_is_shown_by_cell_with_its_magics(project, monkeypatch):
    cells = notebook("# Title", "!ls\n%time out = relu(x)", "out += x", counts=[None, 5, 2])
    workspace, source = opened(project({"a.ipynb": cells}), monkeypatch)
    text = shown(Report((residual(source),)), workspace)
    assert text.startswith("a.ipynb:cell 3:1:1: IPF001 `out += x` overwrites the result of ReLU in cell 2, line 2")
    assert "--> a.ipynb, cell 2\n     2 | %time out = relu(x)\n" in text
    assert "were last run out of order" in text


@pytest.mark.parametrize("before", ["s = '中😀'; ", "s =\t1;\t", "s = '\x1b[31m'; ", f"s = '{'long ' * 60}'; "])
def test_the_underline_stands_under_the_write(project, monkeypatch, before):
    workspace, source = opened(project({"net.py": f"out = relu(x)\n{before}out += x\n"}), monkeypatch)
    lines = shown(Report((residual(source, repair=None),)), workspace, 80).splitlines()
    [(code, underline)] = [(lines[number - 1], line) for number, line in enumerate(lines) if "^" in line]
    assert cell_len(code[: code.index("out += x")]) == underline.index("^" * 8)
    assert max(map(cell_len, lines)) <= 80


def test_a_save_in_code_that_cannot_be_shown_is_still_named(story):
    workspace, source = story
    finding = residual(source)
    save = replace(finding.conflict.saves[0], at=Span(source.path.with_name("gone.py"), 7))
    text = shown(Report((replace(finding, conflict=replace(finding.conflict, saves=(save,))),)), workspace)
    assert "at gone.py:7" in text
    assert "7 | (source not available) ReLU saves its result" in text


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"harm": Harm.LEAF}, "writes to a leaf tensor"),
        ({"harm": Harm.SPLIT_VIEW}, "one of several views"),
        ({"harm": Harm.SILENT}, "wrong gradients without raising"),
        ({"evidence": Evidence.SUSPECTED}, "may overwrite"),
        ({"evidence": Evidence.ASSUMED}, "if the argument needs a gradient"),
        ({"conditions": ("residual=True",)}, "when residual=True"),
        ({"only_compiled": True}, "only under torch.compile"),
    ],
)
def test_the_sentence_fits_the_conflict(story, changes, words):
    workspace, source = story
    finding = residual(source)
    assert words in wording.message(replace(finding, conflict=replace(finding.conflict, **changes)), workspace)


@pytest.mark.parametrize(
    ("losses", "words"),
    [
        ((2.0, 3.0), "finite but does not fall (2 to 3 in 2 steps)"),
        ((1.000002, 1.000001), "falls (1.000002 to 1.000001"),
        ((2.0, float("nan")), "not finite (2, nan)"),
        ((), "no loss was recorded"),
    ],
)
def test_the_loss_is_described_as_it_was(losses, words):
    assert words in wording.loss_summary(Training("Net()", "cpu", losses))


def test_the_exit_status_is_zero_only_when_nothing_is_left(story):
    _, source = story
    accepted = residual(source, accepted=True)
    assert exit_status(Report()) == exit_status(Report((accepted,), written=(source.path,))) == 0
    assert exit_status(Report((accepted,))) == 1
    assert exit_status(Report((accepted, residual(source)), written=(source.path,))) == 1
    assert exit_status(Report(skipped=(Skipped(source.path, "it is a binary file"),))) == 1
    assert exit_status(Report(coverage=Coverage(internal_errors=("KeyError",)))) == 1
