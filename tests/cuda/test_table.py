"""The table of saves is probed on the CPU. These are the operations that save or alias otherwise on CUDA."""

import json

import pytest
import torch
from tools import generate_table
from tools.probe_operations import Call, probe
from torch.utils._pytree import tree_map_only

from tests.conftest import REPOSITORY

KNOWN = set()


def forms(operations):
    return {
        (name, kind, key): form
        for name, row in operations.items()
        for kind in ("plain", "inplace")
        for key, form in row.get(kind, {}).items()
    }


def probe_on_cuda(name, function, calls, slots):
    """A call that the CPU refuses is left out: on a GPU it could trip an assertion that ends all later calls."""
    valid = [call for call in calls if probe(name, function, [call], slots)]
    moved = [Call(*tree_map_only(torch.Tensor, torch.Tensor.cuda, (call.args, dict(call.kwargs)))) for call in valid]
    return probe(name, function, moved, slots)


@pytest.mark.filterwarnings("ignore")
def test_the_table_holds_on_cuda(monkeypatch):
    [table] = (REPOSITORY / "fixer").rglob("table.json")
    shipped = forms(json.loads(table.read_text())["operations"])
    samples = generate_table.samples()
    monkeypatch.setattr(generate_table, "samples", lambda: samples)
    on_cpu = forms(generate_table.operations())
    monkeypatch.setattr(generate_table, "probe", probe_on_cuda)
    on_cuda = forms(generate_table.operations())
    # The installed torch need not be the table's, so only the forms that hold on its CPU count.
    compared = [key for key in on_cuda if key in shipped and on_cpu.get(key) == shipped[key]]
    differing = {key: (shipped[key], on_cuda[key]) for key in compared if on_cuda[key] != shipped[key]}
    assert len(compared) > 0.9 * len(shipped)
    assert {name for name, _, _ in differing} == KNOWN, "\n".join(map(str, differing.items()))
