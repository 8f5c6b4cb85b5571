"""Edits that remove the error and change the program must not pass for safe."""

import pytest

from inplacefix.analysis.finder import analyse
from inplacefix.sources.workspace import Workspace
from tests.analysis.detection.patterns import HEAD, module
from tests.runner.forked import edited

SAVED = "y = self.fc(x).tanh()\n"
OUT_OF_PLACE = ("y += 1", "y = y + 1")


def judged(project, forward, edit, init=""):
    workspace = Workspace.discover([project({"main.py": HEAD + module(forward, init).split("# driver")[0]})])
    judgement = analyse(workspace, cache=False).judge(edited(workspace, edit))
    assert judgement.error is None
    return judgement


@pytest.mark.parametrize(
    ("forward", "edit"),
    [
        (SAVED + "kept = y\ny += 1\nreturn y * kept", OUT_OF_PLACE),
        (SAVED + "row = y[0]\ny += 1\nreturn row", OUT_OF_PLACE),
        (SAVED + "self.last = y\ny += 1\nreturn y", OUT_OF_PLACE),
        (SAVED + "self.store.append(y)\ny += 1\nreturn y", OUT_OF_PLACE),
        (SAVED + "array = y.detach().numpy()\ny += 1\nreturn y", OUT_OF_PLACE),
        (SAVED + "kept = y\ny += 1\nif not self.training:\n    return kept\nreturn y", OUT_OF_PLACE),
        (SAVED + "y *= x + 1\nreturn y", ("y *= x + 1", "y = y * x + 1")),
        (SAVED + "y += x.double()\nreturn y", ("y += x", "y = y + x")),
        (SAVED + "y.relu_()\nreturn y", ("y.relu_()", "y.relu()")),
        (SAVED + "def shift():\n    y.add_(1)\n    return y\nreturn shift()", ("y.add_(1)", "y = y.add(1)")),
    ],
    ids=["alias", "view", "attribute", "unread holder", "array", "eval mode", "brackets", "dtype", "dropped", "scope"],
)
def test_refuses(project, forward, edit):
    judgement = judged(project, forward, edit)
    assert not judgement.keeps_values
    assert judgement.reason


def test_accepts_an_edit_that_keeps_the_values_and_sees_the_conflict_go(project):
    judgement = judged(project, SAVED + "y += 1\nreturn y", OUT_OF_PLACE)
    assert (judgement.followed, judgement.keeps_values, judgement.conflicts) == (True, True, ())
    assert len(judgement.before) == 1


def test_says_nothing_of_a_line_that_it_never_reaches(project):
    assert not judged(project, SAVED + "return y\ny += 1", OUT_OF_PLACE).followed


def test_an_argument_stays_written_for_callers_that_are_not_known(project):
    judgement = judged(project, "x.relu_()\nreturn self.fc(x)", ("x.relu_()", "x = x.relu()"))
    assert not judgement.keeps_values
    assert "callers of `Net`" in judgement.reason


def test_a_write_after_an_early_return_can_be_edited(project):
    forward = SAVED + "if not self.training:\n    return y\ny += 1\nreturn y"
    assert judged(project, forward, OUT_OF_PLACE).keeps_values


@pytest.mark.parametrize(
    ("other_arm", "is_apart"),
    [
        ("y, z = self.fc(x), self.fc(x)", True),
        ("y, z = self.fc(x).chunk(2)", True),
        ("y = z = self.fc(x)", False),
        ("y = self.fc(x)\n    z = y[0]", False),
        ("z = self.fc(x)\n    y, _ = z.chunk(2)", False),
        ("y, z = x.chunk(2)", False),
    ],
)
def test_the_tensors_that_another_arm_makes_are_told_apart(project, other_arm, is_apart):
    forward = f"if x.is_sparse:\n    {other_arm}\nelse:\n    y, z = self.fc(x).tanh(), self.fc(x)\ny += 1\nreturn y * z"
    assert judged(project, forward, OUT_OF_PLACE).keeps_values == is_apart


@pytest.mark.parametrize(("use", "needs_a_tensor"), [("torch.norm(y)", True), ("x * y", False)])
def test_what_may_be_a_number_is_copied_only_where_a_tensor_is_needed(project, use, needs_a_tensor):
    forward = f"y = self.fc(x)\nif x.is_sparse:\n    y = 2.0\nreturn {use}"
    assert judged(project, forward, (use, use.replace("y", "y.clone()"))).keeps_values == needs_a_tensor


def test_an_argument_is_a_tensor_if_its_conversion_is_used_as_one(project):
    forward = "power = x.to(torch.float32).square()\nreturn x * power"
    assert judged(project, forward, ("x * power", "x.clone() * power")).keeps_values
