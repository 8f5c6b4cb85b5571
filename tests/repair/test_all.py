"""`--all` on a project of many files, which is judged file by file."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from inplacefix.analysis.detection import workers
from inplacefix.findings import TextEdit
from inplacefix.repair import harmless
from inplacefix.repair.proving import Examination
from inplacefix.sources.workspace import Workspace
from tests.repair.repairing import added_lines, repair_statically, sources
from tests.repair.running import run

LAYERS = """
    from torch import nn

    def shifted(x):
        y = x * 2
        y += 1
        return y

    def scale(x):
        x *= 3
        return x

    class Stem(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc, self.act = nn.Linear(4, 4), nn.ReLU(inplace=True)

        def forward(self, x):
            return self.act(self.fc(x))
"""
MODEL = """
    from torch import nn

    from layers import Stem, scale, shifted

    class Net(nn.Module):
        def __init__(self, extra=None):
            super().__init__()
            self.stem, self.fc, self.extra = Stem(), nn.Linear(4, 4), extra

        def forward(self, x):
            y = self.fc(shifted(self.stem(x)))
            {}
            if self.extra is not None:
                y -= 1
            y += x
            return y
"""
MAIN = """
    import importlib

    import torch

    torch.manual_seed(0)
    for number in range(6):
        net = importlib.import_module(f"net{number}").Net(extra=number % 2 or None)
        loss = net(torch.randn(2, 4)).square().sum()
        loss.backward()
        print(loss.item(), net.stem.fc.weight.grad.sum().item())
"""


@pytest.mark.parametrize("count", [1, 2], ids=["one process", "workers"])
def test_a_shared_file_keeps_the_write_that_one_of_its_users_relies_on(project, monkeypatch, count):
    for module in (workers, harmless):
        monkeypatch.setattr(module, "worker_count", lambda *sizes: count)
    models = {f"net{number}.py": MODEL.format("scale(y)" if number == 4 else "y = scale(y)") for number in range(6)}
    folder = project({"layers.py": LAYERS, "main.py": MAIN, **models})
    before, printed = sources(folder), run(folder).output

    repair_statically(folder, all=True)

    assert added_lines(before, sources(folder)) == [
        "y = y + 1",
        "self.fc, self.act = nn.Linear(4, 4), nn.ReLU(inplace=False)",
        *["y = y - 1", "y = y + x"] * 6,
    ]
    assert len(printed.splitlines()) == 6
    assert run(folder).prints(printed)


@pytest.mark.parametrize("alias", ["Defaults.act", "[Defaults.act][0]", "Defaults.acts[0]"])
def test_an_edit_shows_through_a_global_that_is_made_from_a_class_attribute(project, alias):
    files = {
        "acts.py": """
            from torch import nn

            def make_act():
                return nn.ReLU(inplace=True)

            class Head(nn.Module):
                def __init__(self):
                    super().__init__()
                    self.fc, self.act = nn.Linear(4, 4), make_act()

                def forward(self, x):
                    return self.act(self.fc(x))
        """,
        "config.py": f"""
            from acts import make_act

            class Defaults:
                width, act, acts = 4, make_act, [make_act]

            ACT = {alias}
        """,
        "a_net.py": """
            from torch import nn

            from config import ACT, Defaults

            class Net(nn.Module):
                def __init__(self):
                    super().__init__()
                    self.fc = nn.Linear(Defaults.width, 4)
                    self.act = ACT()

                def forward(self, x):
                    y = self.fc(x)
                    y += 1
                    self.act(y[:, :2])
                    return y
        """,
    }
    folder = project(files)
    before = sources(folder)
    repair_statically(folder, all=True)
    assert added_lines(before, sources(folder)) == ["y = y + 1"]


def kept(reads, clashes, repairs=""):
    """Each letter is an edited file. A clash tells, from the edited files that are read, whether they fail."""

    def examiner_among(everything):
        def examine(some):
            name = some[0].edits[0].path.name
            present = {candidate.edits[0].path.name for candidate in everything} & set(name + reads[name])
            return Examination(objection="clash" if any(clash(present) for clash in clashes) else None)

        return examine

    batches = [
        harmless._Batch(
            [SimpleNamespace(edits=[SimpleNamespace(path=Path(name))])],
            frozenset(map(Path, name + others)),
            () if name in repairs else ["a write"],
        )
        for name, others in reads.items()
    ]
    left = harmless._holding_together(SimpleNamespace(examiner_among=examiner_among, errors={}), batches, None)
    return "".join(batch.candidates[0].edits[0].path.name for batch in left)


def test_of_two_files_that_clash_only_one_is_given_up():
    assert kept({"a": "b", "b": "a", "c": "b"}, [set("ab").issubset]) == "bc"


def test_a_repair_outlasts_the_rewrite_that_it_clashes_with():
    assert kept({"a": "", "b": "", "r": "a"}, [set("ar").issubset], repairs="r") == "br"


def test_a_file_is_examined_again_when_one_that_it_reads_is_given_up():
    def needs_b(present):
        return {"c", "d"} <= present and "b" not in present

    assert kept({"a": "", "b": "a", "c": "bd", "d": ""}, [set("ab").issubset, needs_b]) == "ad"


def test_of_two_batches_whose_edits_overlap_the_repair_stays(project):
    path = project({"net.py": "a = 1234\n"}) / "net.py"
    rewrite, repair, apart = (
        harmless._Batch([SimpleNamespace(edits=[TextEdit(path, *edit)])], frozenset(), writes)
        for edit, writes in (((4, 7, "5"), ["a write"]), ((5, 8, "6"), ()), ((0, 1, "b"), ["a write"]))
    )
    prover = SimpleNamespace(workspace=Workspace.discover([path]))
    assert harmless._fitting(prover, [rewrite, repair, apart]) == [repair, apart]
