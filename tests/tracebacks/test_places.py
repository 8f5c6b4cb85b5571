"""Frames from another machine, and from another version of the code, land on the right statement."""

import json

import pytest

from inplacefix.sources.workspace import Workspace
from inplacefix.tracebacks.clues import PastedFrame
from inplacefix.tracebacks.places import map_frames

NET = """
    def encode(x):
        x = relu(x)
        return x

    def decode(x):
        x = relu(x)
        y = project(
            x,
        )
        return y
"""
FILES = {"models/net.py": NET, "old/net.py": NET, "models/__init__.py": "build(width=8)\n"}


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (PastedFrame("/cluster/job7/models/net.py", 6, "decode", "x = relu(x)"), ["models/net.py:6"]),
        (PastedFrame("D:/exp/Old/NET.py", 2, "encode", "x = relu(x)"), ["old/net.py:2"]),
        (PastedFrame("/w/models/net.py", 2, "decode", "x = relu(x)"), ["models/net.py:6"]),
        (PastedFrame("/w/models/net.py", 400, "decode", "y = project("), ["models/net.py:7"]),
        (PastedFrame("/w/models/net.py", 6, "decode", "x = gelu(x)"), ["models/net.py:6"]),
        (PastedFrame("/w/models/net.py", 3, "encode", None), ["models/net.py:3"]),
        (PastedFrame("net.py", 2, "encode", "x = relu(x)"), ["models/net.py:2", "old/net.py:2"]),
        (PastedFrame("/w/models/init.py", 1, None, "build(width=8)"), ["models/__init__.py:1"]),
        (PastedFrame("/env/site-packages/models/net.py", 2, "encode", "x = relu(x)"), ["models/net.py:2"]),
        (PastedFrame("/env/site-packages/other/net.py", 2, "encode", "x = relu(x)"), []),
        (PastedFrame("/w/unrelated/net.py", 2, "train", "loss.backward()"), []),
    ],
    ids=lambda value: f"{value.path}:{value.line}" if isinstance(value, PastedFrame) else "",
)
def test_files_and_lines(project, frame, expected):
    root = project(FILES)
    places = [place for mapped in map_frames([frame], Workspace.discover([root])) for place in mapped.places]
    assert [f"{place.path.relative_to(root).as_posix()}:{place.line}" for place in places] == expected


def test_a_line_inside_a_match_is_its_own_statement(project):
    root = project({"net.py": "match mode:\n    case 1:\n        x += 1\n    case _:\n        y += 1\n"})
    [mapped] = map_frames([PastedFrame("net.py", 5, "<module>", "y += 1")], Workspace.discover([root]))
    assert [place.statement.lineno for place in mapped.places] == [5]


def test_a_cell_is_found_by_its_code(project):
    cells = [{"cell_type": "code", "source": source} for source in ("import torch", "loss = f(x)\nloss.backward()")]
    workspace = Workspace.discover([project({"run.ipynb": json.dumps({"cells": cells}), "a.py": "loss.backward()"})])
    [mapped] = map_frames([PastedFrame(None, 2, None, "loss.backward()")], workspace)
    assert [workspace.source(place.path).place(place.line) for place in mapped.places] == [(2, 2)]
