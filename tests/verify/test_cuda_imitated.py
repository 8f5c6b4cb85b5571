"""What a CUDA build and cuDNN do, imitated on the CPU from torch's source. `tests/cuda` has the real thing."""

import subprocess
import sys

from inplacefix.findings import Verdict
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.command import CommandTrial
from inplacefix.verify.trial import RunOptions
from tests.runner.forked import ForkedTrial, edited

FLAT_WEIGHTS = """
import torch

class Recurrent(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, buffer):
        ctx.save_for_backward(weight, buffer)
        return x @ weight

    @staticmethod
    def backward(ctx, grad):
        weight, buffer = ctx.saved_tensors
        return grad @ buffer.t(), None, None

x, weight = torch.randn(8, 4, requires_grad=True), torch.randn(4, 1)
optimizer = torch.optim.SGD([x], lr=0.05)
for step in range(3):
    loss = Recurrent.apply(x, weight, weight.data).pow(2).mean()
    weight.mul_(0.5)
    loss.backward()
    optimizer.step()
"""
AS_A_CUDA_BUILD = """
import os, torch
from inplacefix.probe.recording.seeding import make_repeatable
torch.version.cuda = "13.0"
make_repeatable()
torch.jit.script(torch.nn.Dropout(0.1))
os.environ["PYTORCH_JIT"] = "0"
make_repeatable()
torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = True, False
print(torch._C._get_cudnn_benchmark(), torch._C._get_cudnn_deterministic())
"""


def test_the_reference_has_the_saved_weights_where_backward_reads_cudnns_flat_buffer(project):
    trial = ForkedTrial(project({"main.py": FLAT_WEIGHTS}))
    later = ("weight.mul_(0.5)\n    loss.backward()", "loss.backward()\n    weight.mul_(0.5)")
    assert trial.attempt(edited(trial.workspace, later)).verdict is Verdict.VERIFIED


def test_a_cuda_build_scripts_dropout_and_keeps_one_choice_of_kernels_while_numbers_are_taken():
    assert subprocess.check_output([sys.executable, "-c", AS_A_CUDA_BUILD], text=True) == "False True\n"


def test_device_cpu_hides_the_gpus_with_a_value_that_windows_keeps(project):
    root, heard = project({"main.py": "import os; print(os.environ['CUDA_VISIBLE_DEVICES'])"}), []
    command = [sys.executable, "main.py"]
    CommandTrial(Workspace.discover([root]), command, RunOptions(device="cpu"), cwd=root, echo=heard.append).trace()
    assert b"".join(heard) == b"-1\n"


def test_device_cuda_says_when_the_command_stays_on_the_cpu(project):
    root = project({"main.py": "import torch; torch.ones(1, requires_grad=True).sum().backward()"})
    trial = CommandTrial(Workspace.discover([root]), [sys.executable, "main.py"], RunOptions(device="cuda"), cwd=root)
    assert "chose to train on the cpu" in trial.baseline().notes[0]
