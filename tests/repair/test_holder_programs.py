from collections import Counter

import pytest

from tests.repair.holder_trials import guilty_lines, judged, reference_runs, trial

RARE_HOLDERS = [2526, 2699, 7845, 9516, 10953, 15815]
RARE_STRIDES = [8137, 8268, 9817, 11743, 11946, 12646, 13274, 15334, 15735, 15794, 17339]
SEEDS = [*range(150), *RARE_HOLDERS, *RARE_STRIDES, 3078, 20189, 20221, 20993, 21468, 21546, 21681]

SAMPLE = """\
import torch

SETTINGS = [False, True]


def run(keep):
    weight = torch.ones(2, 2, requires_grad=True)
    h = weight.exp().t()
    kept = h if keep else None
    h.tril_()
    h += torch.ones(2, dtype=torch.float64)
    h.sum().backward()
    return dict(output=h, kept=kept, gradient=weight.grad)
"""


def test_no_edit_changes_what_any_holder_sees(tmp_path):
    trials = {seed: trial(seed, tmp_path.resolve()) for seed in SEEDS}
    assert {seed: each.detail for seed, each in trials.items() if each.outcome in ("damaged", "internal error")} == {}
    outcomes = Counter(each.outcome for each in trials.values())
    assert outcomes["not valid"] < 0.03 * len(SEEDS)
    assert outcomes["repaired"] >= len(SEEDS) / 3


@pytest.mark.parametrize(
    ("old", "new", "damage"),
    [
        ("h = weight.exp()", "h = weight.exp().clone()", None),
        ("h.tril_()", "h = h.clone().tril_()", "setting 1: seen['kept'] is off"),
        ("h.tril_()", "h = h.tril()", "strides (2, 1)"),
        ("h += ", "h = h + ", "is torch.float64"),
        ("h.tril_()", "h.data.tril_()", "seen['gradient'] is off"),
        ("h.tril_()", "h.view(4)", "RuntimeError"),
    ],
)
def test_the_oracle_tells_a_repair_from_damage(old, new, damage):
    found, failing = judged({"main.py": SAMPLE.replace(old, new)}, reference_runs({"main.py": SAMPLE}))
    assert damage in found if damage else (found, failing) == (None, [])


def test_a_write_that_remains_is_named_by_its_original_line():
    edited = SAMPLE.replace("    kept =", "    pass\n    kept =")
    assert set(guilty_lines({"main.py": SAMPLE}, {"main.py": edited}, 0)) == {("main.py", 10), ("main.py", 11)}
