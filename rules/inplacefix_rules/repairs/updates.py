"""Writes that are meant to change a weight or a leaf for good. Neither a new name nor a copy can stand in for them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from inplacefix_rules.repairs import targets
from inplacefix_rules.site import Candidate, Fault, Holder, Kind, WriteSite
from inplacefix_rules.syntax import edits, names
from inplacefix_rules.syntax.place import Place

_DESCENT = re.compile(r"(?:^|_)(?:grads?|gradients?|lr|learning_rate)(?:$|_|\d)")
_FORWARDS = ("forward", "__call__")


def is_leaf_update(site: WriteSite) -> bool:
    """Once rebound, the name would no longer be the leaf: its `.grad` would be None, and no optimizer would see it."""
    if site.fault is not Fault.LEAF:
        return False
    for target in targets.written(site):
        name = targets.holder(target).text
        for node in ast.walk(site.at.scope.node):
            if isinstance(node, ast.Attribute) and node.attr == "grad" and target.at(node.value).text == name:
                return True
            is_optimizer = isinstance(node, ast.Call) and "optim" in (names.dotted(node.func) or "")
            if is_optimizer and name in names.names_in(node, ast.Load):
                return True
    return _descends(site)


def is_weight_update(site: WriteSite) -> bool:
    """A step written by hand. Copying the weights would train on stale gradients, which is the author's choice."""
    if site.fault is not Fault.SAVED or site.holder is not Holder.PARAMETER:
        return False
    in_forward = any(getattr(frame.scope.node, "name", "") in _FORWARDS for frame in site.frames)
    return not in_forward and (site.op == "copy_" or _descends(site))


def is_initialisation(site: WriteSite) -> bool:
    """A constructor, or a method that it calls, fills in a weight of its own. No gradient is meant to pass."""
    given = set(names.parameters(site.at.scope)[1:])
    written = {names.root_name(place.node) for place in targets.written(site)}
    in_constructor = any(getattr(frame.scope.node, "name", "") == "__init__" for frame in site.frames)
    in_forward = any(getattr(frame.scope.node, "name", "") in _FORWARDS for frame in site.frames)
    is_method = isinstance(site.at.scope.scope.node, ast.ClassDef) if in_constructor else False
    is_weight = site.fault is Fault.LEAF and site.holder is Holder.PARAMETER
    return is_weight and is_method and not in_forward and given.isdisjoint(written)


def _descends(site: WriteSite) -> bool:
    words = (name.rpartition(".")[2] for name in names.names_in(site.at.statement.node, ast.Load))
    return any(map(_DESCENT.search, words))


def without_gradients(site: WriteSite) -> Iterator[Candidate]:
    statement = site.at.statement
    has_result = isinstance(site.at.node, ast.Call) and not isinstance(statement.node, ast.Expr)
    if site.fault is not Fault.LEAF or has_result:
        return
    torch, imports = torch_name(statement)
    header = f"with {torch}.no_grad():"
    for run in dict.fromkeys([_run_of_updates(statement, site), (statement,)]):
        if nested := edits.nest_under(run, header):
            yield Candidate(Kind.TRAINING, f"Put the update under `{header}`", (*imports, *nested), needs_run=True)


def _run_of_updates(statement: Place, site: WriteSite) -> tuple[Place, ...]:
    """Neighbouring updates share one block."""
    block = statement.block
    first = last = block.index(statement)
    while first and block[first - 1] in site.leaf_writes:
        first -= 1
    while last + 1 < len(block) and block[last + 1] in site.leaf_writes:
        last += 1
    return tuple(block[first : last + 1])


def torch_name(place: Place) -> tuple[str, edits.Edits]:
    """The file's name for torch, and the import to add where it has none."""
    body = place.source.tree.body
    imports = [node for node in body if isinstance(node, (ast.Import, ast.ImportFrom))]
    scopes = (place.at(place.source.tree), place.scope)
    for node in (found.node for scope in scopes for found in names.own_nodes(scope)):
        for alias in node.names if isinstance(node, ast.Import) else ():
            if alias.name == "torch" or (alias.name.startswith("torch.") and not alias.asname):
                return alias.asname or "torch", ()
    from_torch = [node for node in imports if "torch" in place.at(node).text and node.lineno < place.line]
    anchor = place.at(from_torch[0]) if from_torch else None
    if anchor and (indent := edits.indentation(anchor)) is not None:
        return "torch", (edits.prefix(anchor, f"import torch{edits.newline(anchor)}{indent}"),)
    if earlier := [node for node in imports if node.lineno < place.line]:
        return "torch", (edits.insert_after(place.at(earlier[-1]), "import torch"),)
    top = body[ast.get_docstring(place.source.tree) is not None]
    line = min(node.lineno for node in (top, *getattr(top, "decorator_list", ())))
    start = place.source.offset(line, 0)
    return "torch", (edits.splice(place, start, start, "import torch" + 2 * edits.newline(place)),)
