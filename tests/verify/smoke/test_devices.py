"""CUDA code on the CPU, and a GPU that cannot be used. `tests/cuda` has what needs a real one."""

import sys

NET = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4).cuda()

    def forward(self, x):
        y = self.layer(x.cuda()).sigmoid()
        {}
        return y
"""
COPIES = """shown = y.detach().cpu()
        shown[shown < 0.5] = 0
        scale = torch.ones(4)
        y = y * scale.cuda()
        scale.zero_()"""
IDIOMS = """assert y.is_cuda and isinstance(y, torch.cuda.FloatTensor)
        if y.is_cuda:
            raise RuntimeError("a kernel for the GPU")
        torch.zeros(2, pin_memory=True).to(torch.device(0)), y.type(torch.cuda.FloatTensor)
        torch.cuda.FloatTensor(2, device="cuda"), torch.cuda.BFloat16Tensor(2)
        torch.cuda.get_device_capability(), torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_rng_state(torch.cuda.get_rng_state()), y.record_stream(torch.cuda.current_stream())
        y.to(y.device).cuda().add_(1)"""
FULL_GPU = """
import os
if "INPLACEFIX_RUN" in os.environ:
    import torch
    def full():
        raise RuntimeError("CUDA error: out of memory")
    torch.cuda.is_available, torch.cuda._lazy_init = lambda: True, full
"""
GPU = """
import os
if "INPLACEFIX_RUN" in os.environ:
    import torch
    from _inplacefix_probe.smoke.loading.devices import Operations
    assert os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] == "1"  # or asking would spoil CUDA for later forks
    torch.cuda.is_available = lambda: True
    cell, construct = torch.nn.LSTMCell.forward, Operations.__init__
    def fused(*args):
        h, c = cell(*args)
        return h + 0 * c.sin(), c
    def left_on_the_cpu(*args):
        raise RuntimeError("Expected all tensors to be on the same device")
    def start(operations, device):
        construct(operations, "cpu")
        if device == "cuda":
            os.system("/bin/echo >> ../starts")
            torch.nn.LSTMCell.forward, torch.Tensor.flip = fused, left_on_the_cpu
    Operations.__init__ = start
"""


def test_cuda_idioms_run_on_the_cpu_and_a_move_between_devices_copies(project, cli):
    root = project({"copies.py": NET.format(COPIES), "idioms.py": NET.format(IDIOMS)})
    report = cli("apply", ".", "--device", "cpu", "--format", "json", cwd=root).json
    assert [(each["path"], each["verdict"]) for each in report["findings"]] == [("idioms.py", "verified")]
    assert "Ran 1 of 1" in report["notes"][0]


def test_the_cpus_verdict_stands_when_the_gpu_is_full(project, cli):
    """Imitated: torch sees a GPU, and fails as it starts CUDA."""
    root = project({"net.py": NET.format("y += 1"), "site/sitecustomize.py": FULL_GPU})
    path = ":".join([str(root / "site"), *filter(None, sys.path)])
    [finding] = cli("apply", "net.py", "--format", "json", cwd=root, env={"PYTHONPATH": path}).json["findings"]
    assert (finding["verdict"], finding["training"]["device"]) == ("verified", "cpu")
    assert "CUDA did not confirm it" in finding["reason"] and "out of memory" in finding["reason"]


def test_a_gpu_confirms_finds_what_only_it_saves_and_is_started_once(project, cli):
    """Imitated: the worker for CUDA computes on the CPU, with the saves and the refusals of CUDA's kernels."""
    nets = {
        "both.py": NET.format("y += 1"),
        "cpu_only.py": NET.format("y += torch.ones(4).flip(0)"),
        "cuda_only.py": NET.format("h, c = self.cell(y)\n        c *= 2\n        y = h + c").replace(
            "self.layer =", "self.cell = nn.LSTMCell(4, 4)\n        self.layer ="
        ),
    }
    root = project(nets | {"site/sitecustomize.py": GPU})
    environment = {"PYTHONPATH": ":".join([str(root / "site"), *filter(None, sys.path)])}
    environment |= {"INPLACEFIX_ISOLATION": "guards"}  # so that a shell can count the starts
    findings = cli("apply", *nets, "--format", "json", cwd=root, env=environment).json["findings"]
    both, cpu_only, cuda_only = findings
    assert [each["verdict"] for each in findings] == ["verified"] * 3
    assert (both["reason"], cuda_only["reason"], cuda_only["conflict"]["conditions"]) == (
        None,
        None,
        ["it runs on CUDA"],
    )
    assert "CUDA did not confirm it" in cpu_only["reason"] and "same device" in cpu_only["reason"]
    assert (root.parent / "starts").read_text() == "\n"
