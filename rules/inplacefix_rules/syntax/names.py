"""What a scope does with its names: where they are bound, read and handed in."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import count

from inplacefix_rules.syntax.place import FUNCTIONS, Place

_CONTAINER_LITERALS = (ast.List, ast.ListComp, ast.Dict, ast.DictComp)
_CONTAINER_CALLS = frozenset({"list", "dict", "OrderedDict", "defaultdict", "deque", "sorted"})
_CONTAINER_METHODS = frozenset({"append", "extend", "insert", "items", "keys", "setdefault"})
_PURE = (ast.Name, ast.Attribute, ast.Subscript, ast.Constant, ast.BinOp, ast.UnaryOp, ast.Tuple, ast.Slice)


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def dotted(node: ast.AST | None) -> str | None:
    """`a.b.c` for a name or a chain of attributes on one."""
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def callee(node: ast.AST) -> str:
    """The last word of what a call calls; empty for anything else."""
    match node:
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)):
            return name
    return ""


def root_name(node: ast.AST) -> str | None:
    """`x` for `x.a[0].b()`."""
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def receiver(call: Place) -> Place | None:
    """The object of a method call. None for a function, whether or not its module is named."""
    match call.node:
        case ast.Call(func=ast.Attribute(value=value)):
            is_module = dotted(value) and root_name(value) in call.source.imported
            return None if is_module else call.at(value)
    return None


def keyword(call: Place, name: str | None) -> list[Place]:
    """The value that a call gives for a keyword, if any. With None, those that it spreads with `**`."""
    return [call.at(given.value) for given in getattr(call.node, "keywords", ()) if given.arg == name]


def elements(place: Place) -> list[Place]:
    """Those of a tuple or list that is spelt out; anything else stands for itself."""
    return [place.at(node) for node in getattr(place.node, "elts", [place.node])]


def can_repeat(node: ast.AST) -> bool:
    """Whether evaluating it twice is the same as once."""
    return all(isinstance(part, _PURE) for part in ast.walk(node) if isinstance(part, ast.expr))


def names_in(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    """The plain and dotted names that are read (`ast.Load`) or assigned (`ast.Store`)."""
    parts = (part for part in ast.walk(node) if isinstance(part, (ast.Name, ast.Attribute)))
    return {name for part in parts if isinstance(part.ctx, context) and (name := dotted(part))}


def own_nodes(scope: Place) -> Iterator[Place]:
    """The nodes of a scope, without those of the functions, classes and comprehension headers in it."""
    pending = list(ast.iter_child_nodes(scope.node))
    while pending:
        node = pending.pop()
        yield scope.at(node)
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.Lambda, ast.comprehension)):
            pending += ast.iter_child_nodes(node)


def parameters(scope: Place) -> list[str]:
    if not isinstance(scope.node, FUNCTIONS):
        return []
    arguments = scope.node.args
    return [argument.arg for argument in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]


def bindings(scope: Place, name: str) -> list[Place]:
    """The nodes that assign a plain or dotted name, in source order."""
    stores = (place for place in own_nodes(scope) if isinstance(getattr(place.node, "ctx", None), ast.Store))
    return sorted((place for place in stores if dotted(place.node) == name), key=lambda place: place.start)


def assigned_values(scope: Place, name: str) -> list[Place]:
    statements = (place.parent.node for place in bindings(scope, name))
    return [scope.at(node.value) for node in statements if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value]


def can_rebind(place: Place, name: str) -> bool:
    """Assigning a name of an outer scope would make it local, and so unbound."""
    scope = place.scope
    return name in parameters(scope) or bool(bindings(scope, name)) or _is_declared(scope, name)


def is_read_after(place: Place, name: str) -> bool:
    """Whether a new value of the name, given at `place`, could be seen by anything but further writes."""
    scope, start = place.scope, place.end
    if _is_declared(scope, name):
        return True
    for loop in place.loops:
        if name in names_in(getattr(loop.node, "target", ast.Pass()), ast.Store):
            break
        start = loop.start
    reads = (use for use in scope.walk() if isinstance(use.node, ast.Name) and isinstance(use.node.ctx, ast.Load))
    return any(
        dotted(use.node) == name and (use.start >= start or use.scope != scope) and not _is_written_through(use)
        for use in reads
    )


def is_container(place: Place) -> bool:
    """Whether the source shows a name or attribute to be a list or a dict."""
    name = dotted(place.node)
    if name is None:
        return False
    # An attribute is usually set in another method.
    home = place.scope if isinstance(place.node, ast.Name) else place.scope.scope
    for node in ast.walk(home.node):
        match node:
            case ast.Assign(targets=[target], value=value) if dotted(target) == name:
                value = value.left if isinstance(value, ast.BinOp) else value
                if isinstance(value, _CONTAINER_LITERALS) or callee(value) in _CONTAINER_CALLS:
                    return True
            case ast.Attribute(value=owner, attr=method) if method in _CONTAINER_METHODS and dotted(owner) == name:
                return True
            case ast.Subscript(value=owner, slice=ast.Constant(value=str())) if dotted(owner) == name:
                return True
    return False


def argument_for(parameter: Place, call: Place) -> Place | None:
    """What a call hands in for a name, if that is a parameter which still has its first value."""
    name, scope = dotted(parameter.node), parameter.scope
    names = parameters(scope)
    if name not in names or not isinstance(call.node, ast.Call):
        return None
    assert name
    assignments = (place.statement for place in bindings(scope, name))
    if any(not isinstance(done.node, ast.AugAssign) and done.end <= parameter.start for done in assignments):
        return None
    if given_by_name := keyword(call, name):
        return given_by_name[0]
    index = names.index(name) - (names[0] in ("self", "cls", "ctx"))
    given = call.node.args[: index + 1]
    if index < 0 or len(given) <= index or any(isinstance(argument, ast.Starred) for argument in given):
        return None
    return call.at(given[index])


def fresh_name(place: Place, *wishes: str) -> str:
    """A name that nothing in the scope uses."""
    used = {node.id for node in ast.walk(place.scope.node) if isinstance(node, ast.Name)} | set(parameters(place.scope))
    numbered = (f"{wishes[0]}{number}" for number in count(2))
    return next((name for name in wishes if name not in used), None) or next(n for n in numbered if n not in used)


def _is_declared(scope: Place, name: str) -> bool:
    nodes = (place.node for place in own_nodes(scope))
    return any(isinstance(node, (ast.Global, ast.Nonlocal)) and name in node.names for node in nodes)


def _is_written_through(use: Place) -> bool:
    """`x` in `x[i] = y`, or in the statement `x.add_(y)`."""
    while isinstance(use.parent.node, ast.Subscript) and use.parent.node.value is use.node:
        use = use.parent
    if isinstance(getattr(use.node, "ctx", None), ast.Store):
        return True
    call = use.parent.parent
    return isinstance(use.parent.node, ast.Attribute) and callee(call.node).endswith("_") and is_statement(call)


def is_statement(expression: Place) -> bool:
    """Whether its value is thrown away."""
    return isinstance(expression.parent.node, ast.Expr)
