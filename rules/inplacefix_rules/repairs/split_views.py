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
_PARAMETERS = ("input", "tensor", "chunks", "split_size", "split_size_or_sections", "dim", "axis")  # in their order
_LOOSER_THAN_SUM = (ast.LShift, ast.RShift, ast.BitAnd, ast.BitXor, ast.BitOr)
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
    arguments = _arguments(call)
    views = list(_single_views(call, *arguments)) if arguments else []
    is_clumsy = names.callee(call.node) == "chunk" and any("range(" in view.edits[0].text for view in views)
    yield from () if is_clumsy else views
    piece = names.fresh_name(call, "piece", "part")
    copies = (edits.prefix(call, f"[{piece}.clone() for {piece} in "), edits.suffix(call, "]"))
    yield Candidate(Kind.COPY_BEFORE, f"Copy the pieces: {quoted(edits.applied(call, copies))}", copies)
    yield from views if is_clumsy else ()


def _arguments(call: Place) -> list[Place]:
    """The tensor, its sizes and the dimension, as far as they are given. Empty where `*` or `**` hides them."""
    assert isinstance(call.node, ast.Call)
    keywords = {keyword.arg: keyword.value for keyword in call.node.keywords}
    if keywords.keys() - _PARAMETERS or any(isinstance(argument, ast.Starred) for argument in call.node.args):
        return []
    owner = names.receiver(call)
    given = map(call.at, (*call.node.args, *(keywords[name] for name in _PARAMETERS if name in keywords)))
    return [owner, *given] if owner else list(given)


def _single_views(call: Place, tensor: Place, *rest: Place) -> Iterator[Candidate]:
    name = names.callee(call.node)
    sizes, dims = (rest[0], rest[1:]) if rest and name != "unbind" else (None, rest)
    subject, dim = edits.as_operand(tensor), dims[0].text if dims else "0"
    repeatable = all(names.can_repeat(place.node) for place in (tensor, *dims))

    def replaced(code: str) -> Candidate:
        return Candidate(Kind.COPY_AT_SAVE, f"Use {quoted(code)}", (edits.replace(call, code),))

    length = f"{subject}.size({dim})" if repeatable else None
    if name == "chunk" and sizes and sizes.text == "2":
        yield replaced(f"{subject}.tensor_split(2, dim={dim})")
    elif name == "chunk" and sizes and length and names.can_repeat(sizes.node):
        # `tensor_split(n)` would cut elsewhere if the length does not divide evenly.
        size = f"-(-{length} // {sizes.text if isinstance(sizes.node, ast.Constant) else edits.as_operand(sizes)})"
        yield replaced(f"{subject}.tensor_split(list(range({size}, {length}, {size})), dim={dim})")
    elif name == "split" and sizes and _is_spelt_out(sizes) and (places := _cuts(sizes, length)):
        yield replaced(f"{subject}.tensor_split({places}, dim={dim})")
    elif name == "unbind" and repeatable:
        i = _index_name(call)
        yield replaced(f"[{subject}.select({dim}, {i}) for {i} in range({_unpacked(call) or length})]")


def _unpacked(call: Place) -> int | None:
    """How many names the pieces are assigned to."""
    match call.parent.node:
        case ast.Assign(targets=[ast.Tuple(elts=parts)]) if not any(isinstance(part, ast.Starred) for part in parts):
            return len(parts)
    return None


def _is_spelt_out(sizes: Place) -> bool:
    return isinstance(sizes.node, (ast.List, ast.Tuple)) or _is_number(sizes.node)


def _is_number(node: ast.AST) -> bool:
    """A name could be one size or a list of them, and so could `name * 2`."""
    match node:
        case ast.BinOp(op=ast.Add()):
            return _is_number(node.left) or _is_number(node.right)
        case ast.BinOp(op=ast.Mult()):
            return _is_number(node.left) and _is_number(node.right)
    return isinstance(node, (ast.Constant, ast.BinOp))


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
    return f"[{', '.join(accumulate((_as_term(sizes.at(node)) for node in leading), '{} + {}'.format))}]"


def _as_term(size: Place) -> str:
    return f"({size.text})" if isinstance(getattr(size.node, "op", None), _LOOSER_THAN_SUM) else size.text


def _instead_of_iterating(maker: Place, site: WriteSite) -> Iterator[Candidate]:
    statement = maker.statement
    match statement.node:
        case ast.Assign(targets=[ast.Tuple(elts=parts)], value=value) if names.can_repeat(value):
            tensor = statement.at(value)
            is_counted = len(parts) > 1 and not any(isinstance(part, ast.Starred) for part in parts)
            items = (f"{edits.as_operand(tensor)}[{index}]" for index in range(len(parts)))
            code = ", ".join(items) if is_counted else _rows(tensor)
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
    i = _index_name(tensor)
    title = f"Index {quoted(tensor.text)} instead of iterating over it"
    loop = header.node
    if isinstance(loop, ast.For) and loop.iter is tensor.node:
        first = edits.insert_before(header.at(loop.body[0]), f"{item.text} = {edits.as_operand(tensor)}[{i}]")
        if first and not names.names_in(tensor.node, ast.Load) & names.names_in(loop, ast.Store):
            change = (edits.replace(item, i), edits.replace(tensor, f"range(len({tensor.text}))"), first)
            return Candidate(Kind.COPY_AT_SAVE, title, change)
    return Candidate(Kind.COPY_AT_SAVE, title, (edits.replace(tensor, _rows(tensor)),), is_guess=is_guess)


def _rows(tensor: Place) -> str:
    i = _index_name(tensor)
    return f"[{edits.as_operand(tensor)}[{i}] for {i} in range(len({tensor.text}))]"


def _index_name(place: Place) -> str:
    return names.fresh_name(place, "i", "j", "index")
