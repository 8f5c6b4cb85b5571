import io
import json

import pytest
from rich.console import Console
from rich.traceback import Traceback

from inplacefix.errors import UsageError
from inplacefix.findings import Harm
from inplacefix.tracebacks.clues import ErrorKind, PastedFrame, Sentence
from inplacefix.tracebacks.frames import in_library
from inplacefix.tracebacks.parsing import clues_in, parse
from tests.tracebacks.samples import HEAD, RECORDED, anomaly_block, sentence, stack, traceback

BACKWARD = ("fit.py", 40, "run", "loss.backward()")
SAVE = ("net.py", 7, "forward", "h = self.act(h)")


def test_every_field_of_a_recorded_error():
    clues = parse(RECORDED["residual-add-after-relu.1.13-anomaly"])
    assert clues.sentence == Sentence(ErrorKind.SAVED, "float32", (3, 2, 8, 8), "Relu", True, 2, 1, None, True, False)
    assert clues.saver == "Relu"
    assert clues.frames[0] == PastedFrame("/home/me/project/main.py", 37, "<module>", "loss.backward()")
    assert [frame.line for frame in clues.forward_frames if not in_library(frame)] == [36, 28]


def test_a_view_error_keeps_the_frame_right_above_it():
    assert parse(RECORDED["query-from-chunk-scaled.2.13"]).frames[-1].code == "q *= self.scale"


def test_the_oldest_wording_has_no_fields():
    assert parse(f"RuntimeError: {HEAD}").sentence == Sentence(ErrorKind.SAVED)


def test_the_end_of_the_sentence_is_enough():
    found = parse("[torch.FloatTensor [4]], which is output 0 of Exp, is at version 3; expected version 0").sentence
    assert (found.shape, found.node, found.writes) == ((4,), "Exp", 3)


@pytest.mark.parametrize(
    ("written", "node"),
    [
        ("TBackward", "T"),
        ("ReluBackward1", "Relu"),
        ("AsStridedBackward0", "AsStrided"),
        ("AsStrideBackward0", "AsStrided"),
        ("SigmoidBackword0", "Sigmoid"),
        ("LeakyRelu1", "LeakyRelu"),
        ("Squash", "Squash"),
        ("SquashBackward", "Squash"),
        ("Log2Backward0", "Log2"),
        ("torch::autograd::CopySlices", "CopySlices"),
        ("torch::autograd::CopyBackwards", "CopyBackwards"),
        (None, None),
    ],
)
def test_node_names_of_every_release(written, node):
    found = parse(sentence(node=written)).sentence
    assert (found.node, found.has_node) == (node, node is not None)


@pytest.mark.parametrize(
    ("tensor", "dtype", "shape"),
    [
        ("torch.cuda.HalfTensor [48, 1]", "float16", (48, 1)),
        ("torch.cuda.LongTensor [1, 40]", "int64", (1, 40)),
        ("CPUBoolType [3, 4]", "bool", (3, 4)),
        ("CUDABFloat16Type [3]", "bfloat16", (3,)),
        ("MPSFloatType [3]", "float32", (3,)),
        ("CPUComplexFloatType [3]", "complex64", (3,)),
        ("torch.FloatTensor []", "float32", ()),
        ("torch.FloatTensor [B, 768, 50]", "float32", (None, 768, 50)),
        ("torch.FloatTensor [1, 32],3,3", "float32", (1, 32, 3, 3)),
        ("torch.FloatTensor [8, ..., 3]", "float32", None),
    ],
)
def test_types_and_shapes(tensor, dtype, shape):
    found = parse(sentence(tensor)).sentence
    assert (found.dtype, found.shape) == (dtype, shape)


def test_a_version_that_may_have_lost_a_digit_is_not_read():
    text = sentence(version=5001, expected=5000)
    assert parse(text[: text.index("5000") + 2]).sentence.expected_version is None
    assert parse(text[: text.index("5000") + 4]).sentence.expected_version == 5000


@pytest.mark.parametrize(
    ("text", "kind", "harm"),
    [
        ("a leaf Variable that requires grad is being used in an in-place operation.", ErrorKind.LEAF, None),
        ("a view of a leaf Variable that requires grad has been used in an in-place operation.", ErrorKind.LEAF, None),
        ("leaf variable has been moved into the graph interior", ErrorKind.MOVED_LEAF, None),
        (RECORDED["query-from-chunk-scaled.2.13"], ErrorKind.VIEW, Harm.SPLIT_VIEW),
        (RECORDED["gradient-reversal-view-then-inplace-dropout.1.13-anomaly"], ErrorKind.VIEW, Harm.FUNCTION_VIEW),
        ("Output 0 of BackwardHookFunction is a view and is being modified inplace.", ErrorKind.VIEW, None),
        ("Output 1 of Split is a view and its base or another view of its base has been", ErrorKind.STALE_VIEW, None),
        ("A view was created in no_grad mode and is being modified inplace with grad", ErrorKind.NO_GRAD_VIEW, None),
        ("Inplace update to inference tensor outside InferenceMode is not allowed.", ErrorKind.NO_GRAD_VIEW, None),
    ],
    ids=range(9),
)
def test_sister_errors(text, kind, harm):
    found = parse(text).sentence
    assert (found.kind, found.view_harm) == (kind, harm)


@pytest.mark.parametrize(
    ("opening", "saver"),
    [
        ("python_anomaly_mode.cpp:57: UserWarning: Traceback of forward call that caused the error:", None),
        ("[W a.cpp:104] Warning: Error detected in AddmmBackward. Traceback of forward call that caused it:", "Addmm"),
    ],
)
@pytest.mark.parametrize("block_first", [True, False])
def test_anomaly_block_before_or_after_the_traceback(opening, saver, block_first):
    parts = [f"{opening}\n{stack(SAVE)}\n", traceback(BACKWARD) + sentence()]
    clues = parse("".join(parts if block_first else reversed(parts)))
    assert (clues.saver, clues.forward_frames, clues.frames) == (
        saver,
        (PastedFrame(*SAVE),),
        (PastedFrame(*BACKWARD),),
    )


def test_anomaly_mode_switched_on_too_late_still_names_the_node():
    warning = "Warning: Error detected in MkldnnConvolutionBackward. No forward pass information available.\n"
    clues = parse(warning + traceback(BACKWARD) + sentence())
    assert (clues.saver, clues.forward_frames) == ("MkldnnConvolution", ())


def test_the_last_of_several_runs_is_read_alone():
    first = anomaly_block("ReluBackward0", SAVE) + traceback(("old.py", 1, "f", "g()")) + sentence()
    clues = parse(first + traceback(BACKWARD) + sentence(node="Exp"))
    assert (clues.sentence.node, clues.frames, clues.saver) == ("Exp", (PastedFrame(*BACKWARD),), None)
    assert clues.other_errors == 1


def test_the_worker_traceback_of_multiprocessing_is_read():
    clues = parse(RECORDED["ddp-norm-statistics-averaged-before-backward.2.13"])
    assert [frame.code for frame in clues.frames if not in_library(frame)][-1] == "loss.backward()"


def test_compile_is_recognised():
    assert [name for name, text in RECORDED.items() if parse(text).compiled] == [
        "compiled-model-keeps-statistic-then-writes.2.13"
    ]


@pytest.mark.parametrize(
    ("header", "frame"),
    [
        ("<ipython-input-8-0a1b2c> in <module>", PastedFrame(None, 21, "<module>", "loss.backward()")),
        ("<ipython-input-8-0a1b2c> in <cell line: 5>()", PastedFrame(None, 21, "<module>", "loss.backward()")),
        ("/tmp/ipykernel_9/311.py in run(model)", PastedFrame(None, 21, "run", "loss.backward()")),
        ("Cell In[4], line 21", PastedFrame(None, 21, None, "loss.backward()")),
        ("Cell In [4], line 21, in run(model)", PastedFrame(None, 21, "run", "loss.backward()")),
        ("Input In [4], in run(model)", PastedFrame(None, 21, "run", "loss.backward()")),
        ("File ~/w/fit.py:21, in Loop.run(self, n)", PastedFrame("~/w/fit.py", 21, "run", "loss.backward()")),
        ("File d:\\w\\fit.py:21", PastedFrame("d:/w/fit.py", 21, None, "loss.backward()")),
        (
            "2 frames\n[/w/fit.py](https://localhost:8080/#) in run(n)",
            PastedFrame("/w/fit.py", 21, "run", "loss.backward()"),
        ),
    ],
)
def test_notebook_frames(header, frame):
    opening = f"{'-' * 75}\nRuntimeError      Traceback (most recent call last)\n"
    context = "     20 loss = f(x)\n   (...)\n---> 21 loss.backward()\n     22 step()\n\n"
    assert parse(f"{opening}{header}\n{context}{sentence()}").frames == (frame,)


def test_pytest_frames():
    assert parse("fit.py:40: in run\n    loss.backward()\nE   " + sentence()).frames == (PastedFrame(*BACKWARD),)


def test_debugger_frames_belong_to_a_library():
    debugger = ("C:\\PyCharm\\helpers\\pydev\\pydevd.py", 1496, "_exec", "execfile(file)")
    clues = parse(traceback(debugger, BACKWARD) + sentence() + "python-BaseException\n")
    assert [frame for frame in clues.frames if not in_library(frame)] == [PastedFrame(*BACKWARD)]


def test_torchscript_marks_its_line():
    text = (
        traceback(BACKWARD) + "RuntimeError: The following operation failed in the TorchScript interpreter.\n"
        'Traceback of TorchScript (most recent call last):\n  File "net.py", line 5, in bump\n'
        "def bump(x):\n    x.add_(1)\n    ~~~~~~ <--- HERE\n    return x\n"
        "RuntimeError: a leaf Variable that requires grad is being used in an in-place operation.\n"
    )
    assert parse(text).frames[-1] == PastedFrame("net.py", 5, "bump", "x.add_(1)")


@pytest.mark.parametrize("width", [44, 57, 100])
def test_what_rich_prints(width):
    console = Console(file=io.StringIO(), width=width, force_terminal=True)
    try:
        raise RuntimeError(sentence())
    except RuntimeError as error:
        line = error.__traceback__.tb_lineno
        console.print(Traceback())
    clues = parse(console.file.getvalue())
    (frame,) = clues.frames
    assert (frame.path.rpartition("/")[2], frame.line) == ("test_parsing.py", line)
    assert frame.code.startswith("raise RuntimeError(")
    assert clues.sentence == parse(sentence()).sentence


def test_a_structured_log():
    lines = (traceback(BACKWARD) + sentence()).splitlines(keepends=True)
    clues = parse("\n".join(json.dumps({"log": line, "stream": "stderr"}) for line in lines))
    assert (clues.frames, clues.sentence.node) == ((PastedFrame(*BACKWARD),), "Relu")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "it is empty"),
        ("ReLU(inplace=True)\nepoch 1", "no Python error at all"),
        (traceback(BACKWARD) + "RuntimeError: CUDA out of memory", "last error is 'RuntimeError: CUDA out of memory'"),
        ("RuntimeError: Trying to backward through the graph a second time", "retain_graph=True"),
        (anomaly_block("LogBackward0", SAVE) + "RuntimeError: Function 'LogBackward0' returned nan", "this is not"),
    ],
)
def test_other_text_is_called_what_it_is(text, message):
    with pytest.raises(UsageError, match=f"^log.txt: .*{message}"):
        clues_in([text], "log.txt")
