"""What macOS and Windows get: one process for all orders, and the guards as the only containment."""

import contextlib
import os
import sys

import pytest

from inplacefix.probe.wire.orders import SearchGoal
from inplacefix.probe.wire.plans import Plan, Request
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.smoke.bench import Bench
from inplacefix.verify.trial import RunOptions

NET = """
import os, sys, typing
import torch
from torch import nn
from parts.sizes import WIDTH

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(WIDTH, WIDTH)
        {}

    def forward(self, x):
        y = self.layer(x).relu()
        y += 1
        return y
"""
IS_AS_NEW = (
    "assert (nn.ReLU.__name__, os.getenv('LEFT'), hasattr(torch.Tensor, 'left'), torch.get_default_dtype(), "
    "len(nn.modules.module._global_forward_hooks), 'left' in sys.path) "
    "== ('ReLU', None, False, torch.float32, 0, False)"
)
UNDONE = "os.environ['LEFT'] = '1'; sys.path.append('left'); typing.Optional[Net]; os.chdir('/')"


@pytest.fixture(autouse=True)
def as_on_other_systems(monkeypatch):
    monkeypatch.setenv("INPLACEFIX_FORK", "0")
    monkeypatch.setenv("INPLACEFIX_ISOLATION", "guards")


def test_the_worker_is_kept_only_while_an_order_leaves_nothing_behind(project):
    leavings = {
        "undone": UNDONE,
        "switch": "torch.set_default_dtype(torch.float64)",
        "held": "sys.registry = Net",
    }
    files = {f"{name}.py": NET.format(code) for name, code in leavings.items()}
    root = project(files | {"fresh.py": NET.format(IS_AS_NEW), "parts/sizes.py": "WIDTH = 4"})
    with contextlib.closing(Bench(Workspace.discover([root]), RunOptions())) as bench:

        def is_kept_after(name):
            process = bench.worker.start()
            found = bench.search(Request(Plan(f"{name}.py", "Net", {})), SearchGoal(), 1, 60)
            assert (found.error, found.merit) == (None, 1)
            return process is bench.worker.start()

        order = ["undone", "fresh", "switch", "fresh", "held"]
        assert [is_kept_after(name) for name in order] == [True, True, False, True, False]


def test_a_patch_reaches_no_other_project_and_a_librarys_own_is_not_lost(project, tmp_path, monkeypatch):
    (library := tmp_path / "site-packages").mkdir()
    (library / "extras.py").write_text("import torch\ntorch.Tensor.twice = lambda x: x * 2")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(library), *filter(None, sys.path)]))
    codes = {
        "patches": "torch.optim.SGD = torch.optim.Adam",
        "extended": "assert torch.optim.SGD.__name__ == 'SGD'; import extras; torch.ones(1).twice()",
    }
    root = project({f"{name}.py": NET.format(code) for name, code in codes.items()} | {"parts/sizes.py": "WIDTH = 4"})
    with contextlib.closing(Bench(Workspace.discover([root]), RunOptions())) as bench:
        for name in ("patches", "extended", "extended"):
            assert bench.search(Request(Plan(f"{name}.py", "Net", {})), SearchGoal(), 1, 60).error is None


def test_every_module_is_run_and_the_repair_verified_with_one_import_of_torch(project, cli):
    healthy = "".join(NET.format("").replace("Net", f"Net{n}").replace("y += 1", "y = y + 1") for n in range(19))
    counting = "import os, sys\nif 'serving' in str(sys.orig_argv): os.system('/bin/echo >> ../starts')"
    files = {"net.py": NET.format("") + healthy, "parts/sizes.py": "WIDTH = 4", "site/sitecustomize.py": counting}
    root = project(files)
    path = ":".join([str(root / "site"), *filter(None, sys.path)])
    result = cli("apply", "net.py", cwd=root, env={"PYTHONPATH": path})
    assert "Ran 19 of 19" in result.stdout and "(1 verified)" in result.stdout
    assert (root.parent / "starts").read_text() == "\n"


def test_a_command_with_macos_loader_workers_is_traced_and_changes_no_file(project, cli, tmp_path):
    main = """
        import shutil, torch
        torch.multiprocessing.set_sharing_strategy("file_system")
        layer = torch.nn.Linear(4, 4)
        torch.save(layer.state_dict(), "last.pt"), shutil.copy2("last.pt", "best.pt")
        for x in torch.utils.data.DataLoader(torch.randn(8, 4), batch_size=4, num_workers=1, timeout=60):
            layer(x).relu().add_(1).sum().backward()
    """
    root, long = project({"main.py": main, "best.pt": "best"}), tmp_path / ("T" * 56)
    long.mkdir()

    result = cli("trace", "--format", "json", "--", sys.executable, "main.py", cwd=root, env={"TMPDIR": str(long)})
    assert [each["line"] for each in result.json["findings"]] == [6]
    assert ((root / "best.pt").read_text(), (root / "last.pt").exists(), list(long.iterdir())) == ("best", False, [])
