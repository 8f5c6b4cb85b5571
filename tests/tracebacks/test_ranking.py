"""Each clue, by itself, tells two faulty writes apart. The conflicts come from the real analysis."""

import pytest

from inplacefix.analysis.finder import analyse
from inplacefix.findings import Evidence
from inplacefix.sources.workspace import Workspace
from inplacefix.tracebacks.diagnosis import diagnose
from inplacefix.tracebacks.parsing import parse
from inplacefix.tracebacks.ranking import Ranker
from tests.tracebacks.samples import anomaly_block, sentence, traceback

FAULTS = """
    import torch
    from torch import nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.wide, self.narrow = nn.Linear(8, 96), nn.Linear(8, 24)

        def forward(self, x):
            wide = torch.relu(self.wide(x))
            wide += 1
            narrow = torch.relu(self.narrow(x))
            narrow += 1
            gate = torch.sigmoid(self.wide(x))
            gate *= 2
            twice = torch.relu(self.wide(x))
            twice -= 1
            twice /= 2
            hidden = self.wide(x)
            square = hidden * hidden
            hidden.clamp_(0)
            return wide, narrow, gate, twice, square

    net, labels = Net(), torch.randint(0, 3, (2,))
    outputs = net(torch.randn(2, 8))
    loss = nn.functional.cross_entropy(outputs[0], labels) + sum(output.sum() for output in outputs)
    labels[0] = 1
    loss.backward()
"""
UNREADABLE = """
    import vendor

    def block(model, x):
        h = vendor.activate(x)
        kept = h
        vendor.log(x)
        vendor.normalise(h)
        return h

    def other(model, x):
        h = block(model, x)
        h += x

    def train(batch, critic, actor, env):
        critic.loss(batch).backward()
        critic.optimizer.step()
        env.step(batch)
        actor.loss.backward()
"""


@pytest.fixture
def ranked(project):
    def rank(code, error):
        workspace = Workspace.discover([project({"net.py": code})])
        conflicts = analyse(workspace, evidence=Evidence.SUSPECTED, cache=False).conflicts
        candidates = Ranker(parse(error), workspace).rank(conflicts)
        line_text = workspace.source(workspace.files[0]).line_text
        return [(line_text(found.conflict.write.at.line).strip(), found.confident) for found in candidates]

    return rank


def saved_at(node, line, code, function="forward"):
    return anomaly_block(node, ("/far/away/net.py", line, function, code))


@pytest.mark.parametrize(
    ("error", "write"),
    [
        (sentence("torch.FloatTensor [64, 96]", "SigmoidBackward0"), "gate *= 2"),
        (sentence("torch.cuda.HalfTensor [64, 24]", "Relu"), "narrow += 1"),
        (sentence("torch.FloatTensor [64, 96]", "Relu"), "wide += 1"),
        (sentence("torch.FloatTensor [64, 96]", "Relu", version=2), "twice -= 1"),
        (sentence("torch.FloatTensor [64, 96]", "ClampBackward1"), "hidden.clamp_(0)"),
        (sentence("torch.LongTensor [64]", None), "labels[0] = 1"),
        (saved_at("ReluBackward0", 15, "narrow = torch.relu(self.narrow(x))") + sentence(), "narrow += 1"),
    ],
    ids=["node", "narrow shape", "wide shape", "version gap", "node of the write", "dtype", "drifted saving line"],
)
def test_the_clue_decides(ranked, error, write):
    assert ranked(FAULTS, error)[0] == (write, True)


@pytest.mark.parametrize(
    "error",
    [
        sentence(node="LinalgInvEx"),
        sentence("CPUBoolType [3]", None),
        traceback(("/w/other.py", 3, "fit", "total.backward()")) + sentence(),
        "one of the variables needed for gradient computation has been modified by an inplace operation",
    ],
    ids=["another node", "another dtype", "another project", "no details"],
)
def test_no_confidence_without_a_fit(ranked, error):
    assert not any(confident for _, confident in ranked(FAULTS, error))


def test_a_later_call_into_unreadable_code_is_a_candidate(ranked):
    error = saved_at("TanhBackward0", 4, "h = vendor.activate(x)", "block") + sentence(node="Tanh")
    assert ranked(UNREADABLE, error) == [("vendor.normalise(h)", False)]


def test_the_saved_result_is_followed_into_the_caller(ranked):
    frames = ("net.py", 11, "other", "h = block(model, x)"), ("net.py", 4, "block", "h = vendor.activate(x)")
    assert ranked(UNREADABLE, anomaly_block("TanhBackward0", *frames) + sentence(node="Tanh"))[0] == ("h += x", True)


def test_a_step_between_two_backwards_is_guessed_for_a_weight_alone(ranked):
    frames = traceback(("net.py", 18, "train", "actor.loss.backward()"))
    weight = sentence("torch.FloatTensor [256, 1]", "TBackward", 2, 1)
    assert ranked(UNREADABLE, frames + weight) == [("critic.optimizer.step()", False)]
    assert ranked(UNREADABLE, frames + sentence()) == []


def test_an_error_raised_at_the_write_needs_no_analysis(ranked):
    leaf = "RuntimeError: a leaf Variable that requires grad is being used in an in-place operation."
    assert ranked(UNREADABLE, traceback(("net.py", 12, "other", "h += x")) + leaf) == [("h += x", True)]


def test_a_frame_without_a_number_is_named_without_one(project):
    workspace = Workspace.discover([project({"net.py": ""})])
    clues = parse("/far/other.py in forward(self)\nRuntimeError: a leaf Variable that requires grad is being used")
    assert diagnose(clues, Ranker(clues, workspace), [], workspace).reason.startswith("the write is in /far/other.py,")
