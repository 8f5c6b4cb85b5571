"""A candidate is Python, and one that asks for no run means what the code that it replaces meant."""

import ast
from pathlib import Path

import pytest
import torch

from inplacefix.sources.source_file import SourceFile
from inplacefix_rules.catalog import RULES
from inplacefix_rules.repairs.copy_at_save import copy_at_saves
from inplacefix_rules.repairs.split_views import separate_views
from inplacefix_rules.site import Fault, SaveSite, WriteSite
from inplacefix_rules.syntax import edits
from inplacefix_rules.syntax.place import Place, Source
from tests.repair.repairing import repair_statically
from tests.repair.running import assert_prints


def module(text):
    file = SourceFile(Path("main.py"), text.encode())
    return Place(Source(file.path, file.text, file.tree, file.offset), file.tree)


def first(code, kind):
    return next(place for place in code.walk() if isinstance(place.node, kind))


def pieces(text):
    x = torch.arange(16.0).view(4, 4)
    scope = {"x": x, "y": x * 10, "d": 2, "sizes": [2], "given": (2, 1), "options": {"dim": 1}}
    exec(text, scope)
    values = (scope["a"], scope["b"])
    return [value.tolist() if torch.is_tensor(value) else [part.tolist() for part in value] for value in values]


@pytest.mark.parametrize(
    "line",
    [
        "a, *b = x",
        "b = (); a, = x[:1]",
        "a, b, _, _ = x + y",
        "for a in x + y: b = a",
        "for k, a in enumerate(x + y): b = a",
        "a, *b = x.split([d, d >> 1, d >> 1], dim=1)",
        "a, *b = x.split([d >> 1, d, d >> 1], dim=1)",
        "a, *b = x.split((d,) * 2, dim=1)",
        "a, *b = x.split(sizes * 2, dim=1)",
        "a, *b = x.split(d // 2, 1)",
        "a, *b = x.chunk(*given)",
        "a, *b = x.chunk(2, **options)",
        "a, *b = x.unbind(axis=1)",
        "a, *b = torch.chunk(dim=1, chunks=2, input=x)",
    ],
)
def test_separate_views_are_the_same_pieces(line):
    code = module(f"import torch\n{line}\na += 1\n")
    *_, maker, write = map(code.at, code.node.body)
    is_call = isinstance(getattr(maker.node, "value", None), ast.Call)
    save = SaveSite((first(maker, ast.Call) if is_call else maker,), "unbind", is_output=True)
    site = WriteSite((write,), "add_", Fault.SPLIT_VIEW, saves=(save,))
    sure = [candidate for candidate in separate_views(site) if not candidate.needs_run]
    assert sure
    for candidate in sure:
        assert pieces(edits.applied(code, candidate.edits)) == pieces(code.text), candidate.title


def test_a_starred_name_keeps_all_its_rows(project):
    text = """
        import torch

        x = torch.ones(3, 4, requires_grad=True) * 1
        a, *b = x
        a += 1
        (a.sum() + x.sum()).backward()
        b.append(a)
    """
    folder = project({"main.py": text})
    repair_statically(folder)
    with (folder / "main.py").open("a") as main:
        main.write("print(len(b))\n")
    assert_prints(folder, "3")


def test_a_flag_among_computed_options_is_switched_off():
    code = module("import torch\nact = torch.nn.ReLU(**(options or {}))\nout = act(x)\n")
    flag, call = (first(code.at(node), ast.Call) for node in code.node.body[1:])
    candidate = next(iter(RULES["IPF002"].candidates(WriteSite((call,), "relu_", flag=flag))))
    scope = {"options": {"inplace": True}, "x": torch.ones(1)}
    exec(edits.applied(code, candidate.edits), scope)
    assert scope["act"].inplace is False


def test_only_the_names_that_an_unpacking_binds_are_copied():
    code = module("self.top, index = x.max(1)\nindex += 1\n")
    site = WriteSite((first(code, ast.AugAssign),), "add_", saves=(SaveSite((first(code, ast.Call),), "max", True),))
    assert [copy.title for copy in copy_at_saves(site)] == ["Add `index = index.clone()` after the save"]


@pytest.mark.parametrize("arguments", ["g", "(g)", "g,", "g,  # why\n", "g  # one,\n", "'#',", "g, keep=(True)"])
def test_an_argument_is_added_whatever_ends_the_list(arguments):
    code = module(f"loss.backward({arguments})\n")
    edited = edits.applied(code, [edits.add_argument(first(code, ast.Call), "inputs=p")])
    assert ast.unparse(ast.parse(edited)).endswith(", inputs=p)")
