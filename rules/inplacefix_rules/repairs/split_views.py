"""Makes the pieces of a tensor one at a time. They stay views of it, and torch lets such views be written."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import accumulate

from inplacefix_rules.repairs import targets
from inplacefix_rules.site import Candidate, Fault, Kind, WriteSite
from inplacefix_rules.syntax import edits, names
from inplacefix_rules.syntax.place import Place, quoted

_SPLITTERS = ("chunk", "split", "unbind")
_ITERATORS = ("zip", "enumerate", "reversed", "list", "tuple", "iter")


def separate_views(site: WriteSite) -> Iterator[Candidate]:
    if site.fault is not Fault.SPLIT_VIEW:
        return
    for save in site.saves:
        nearby = (save.at, *save.lookalikes)
        if call := next((place for place in nearby if names.callee(place.node) in _SPLITTERS), None):
            yield from _instead_of_call(call)
        else:
            yield from _instead_of_iterating(save.at, site)


def _instead_of_call(call: Place) -> Iterator[Candidate]:
    assert isinstance(call.node, ast.Call)
    owner = names.receiver(call)
    given = [call.at(node) for node in (*call.node.args, *(k.value for k in call.node.keywords if k.arg != "dim"))]
    tensor, *rest = [owner, *given] if owner else given or [call]
    by_name = [call.at(keyword.value) for keyword in call.node.keywords if keyword.arg == "dim"]
    name = names.callee(call.node)
    sizes = None if name == "unbind" or not rest else rest.pop(0)
    dim = next((place.text for place in (*by_name, *rest)), "0")
    subject = edits.with_call(tensor, "").removesuffix(".")
    repeatable = names.can_repeat(tensor.node)

    def replaced(code: str, needs_run: bool = False) -> Candidate:
        return Candidate(Kind.COPY_AT_SAVE, f"Use {quoted(code)}", (edits.replace(call, code),), needs_run=needs_run)

    if name == "chunk" and sizes:
        # The two differ where the length does not divide evenly, except in two pieces.
        yield replaced(f"{subject}.tensor_split({sizes.text}, dim={dim})", needs_run=sizes.text != "2")
    elif name == "split" and sizes and (cuts := _cuts(sizes, f"{subject}.size({dim})" if repeatable else None)):
        yield replaced(f"{subject}.tensor_split({cuts}, dim={dim})", needs_run=not _is_spelt_out(sizes))
    elif name == "unbind" and repeatable:
        i = names.fresh_name(call, "i", "j", "index")
        yield replaced(f"[{subject}.select({dim}, {i}) for {i} in range({subject}.size({dim}))]")
    piece = names.fresh_name(call, "piece", "part")
    copies = (edits.prefix(call, f"[{piece}.clone() for {piece} in "), edits.suffix(call, "]"))
    yield Candidate(Kind.COPY_BEFORE, f"Copy the pieces: {quoted(edits.applied(call, copies))}", copies)


def _is_spelt_out(sizes: Place) -> bool:
    """A name could be one size or a list of them."""
    return isinstance(sizes.node, (ast.List, ast.Tuple, ast.Constant, ast.BinOp))


def _cuts(sizes: Place, length: str | None) -> str | None:
    """`split` takes the sizes of the pieces, and `tensor_split` the places between them."""
    if not names.can_repeat(ast.Tuple(getattr(sizes.node, "elts", [sizes.node]))):
        return None
    if not isinstance(sizes.node, (ast.List, ast.Tuple)):
        return length and f"list(range({sizes.text}, {length}, {sizes.text}))"
    leading = sizes.node.elts[:-1]
    numbers = [node.value for node in leading if isinstance(node, ast.Constant) and isinstance(node.value, int)]
    if len(numbers) == len(leading):
        return str(list(accumulate(numbers)))
    return f"[{', '.join(accumulate((sizes.at(node).text for node in leading), '{} + {}'.format))}]"


def _instead_of_iterating(maker: Place, site: WriteSite) -> Iterator[Candidate]:
    statement = maker.statement
    match statement.node:
        case ast.Assign(targets=[ast.Tuple(elts=parts)], value=value) if names.can_repeat(value):
            tensor = statement.at(value)
            code = ", ".join(f"{tensor.text}[{index}]" for index in range(len(parts)))
            yield Candidate(Kind.COPY_AT_SAVE, f"Use {quoted(code)}", (edits.replace(tensor, code),))
            return
    wanted = {names.root_name(target.node) for target in targets.written(site)}
    headers = [place for place in statement.walk() if isinstance(place.node, ast.comprehension)]
    for header in [statement] if isinstance(statement.node, ast.For) else headers:
        assert isinstance(header.node, (ast.For, ast.comprehension))
        pairs = list(_iterated(header.node.target, header.node.iter))
        matching = [pair for pair in pairs if names.dotted(pair[0]) in wanted]
        for item, source in matching or pairs:
            if names.can_repeat(source):
                yield _indexing(header, header.at(item), header.at(source), is_guess=len(matching or pairs) > 1)


def _iterated(target: ast.expr, iterable: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each loop variable with what it runs over."""
    name = names.callee(iterable)
    if not isinstance(iterable, ast.Call) or name not in _ITERATORS or not iterable.args:
        yield target, iterable
        return
    parts = getattr(target, "elts", [])
    items = parts if name == "zip" else parts[1:] if name == "enumerate" else [target]
    for item, source in zip(items, iterable.args, strict=False):
        yield from _iterated(item, source)


def _indexing(header: Place, item: Place, tensor: Place, is_guess: bool) -> Candidate:
    i = names.fresh_name(tensor, "i", "j", "index")
    title = f"Index {quoted(tensor.text)} instead of iterating over it"
    loop = header.node
    if isinstance(loop, ast.For) and loop.iter is tensor.node:
        first = edits.insert_before(header.at(loop.body[0]), f"{item.text} = {tensor.text}[{i}]")
        if first and not names.names_in(tensor.node, ast.Load) & names.names_in(loop, ast.Store):
            change = (edits.replace(item, i), edits.replace(tensor, f"range(len({tensor.text}))"), first)
            return Candidate(Kind.COPY_AT_SAVE, title, change)
    rows = edits.replace(tensor, f"[{tensor.text}[{i}] for {i} in range(len({tensor.text}))]")
    return Candidate(Kind.COPY_AT_SAVE, title, (rows,), is_guess=is_guess)
