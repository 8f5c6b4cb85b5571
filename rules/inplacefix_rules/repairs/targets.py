"""Which expression carries the written tensor, and which names could be given a new one."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from inplacefix_rules.site import Holder, WriteSite
from inplacefix_rules.syntax import names
from inplacefix_rules.syntax.place import Place

_VIEW_ATTRIBUTES = frozenset({"T", "mT", "H", "mH", "real", "imag", "data"})
VIEW_METHODS = names.words(
    """view view_as reshape reshape_as flatten unflatten squeeze unsqueeze transpose t permute movedim swapaxes narrow
    select diagonal expand expand_as unfold detach contiguous to type_as float double half long cpu cuda"""
)


def written(site: WriteSite) -> list[Place]:
    """The expressions that the write goes to. There are several only where it is not known which one is meant."""
    at = site.at
    match at.node:
        case ast.AugAssign(target=target) | ast.AnnAssign(target=target):
            return [at.at(target)]
        case ast.Assign(targets=targets):
            parts = [part for target in targets for part in names.elements(at.at(target))]
            items = [part for part in parts if not isinstance(part.node, ast.Name)]
            return [item for item in items if site.operand and item.contains(site.operand)] or items
        case ast.Call(args=arguments, keywords=keywords):
            if site.operand:
                return [site.operand]
            if outs := names.keyword(at, "out"):
                return names.elements(outs[0])
            if is_inplace_call(at.node) and (owner := names.receiver(at)):
                return [owner]
            given = (*arguments, *(keyword.value for keyword in keywords))
            return [at.at(argument) for argument in given if may_be_alias(at.at(argument))]
    return []


def is_inplace_call(node: ast.AST) -> bool:
    name = names.callee(node)
    return name.endswith("_") and not name.endswith("__")


def may_be_alias(place: Place) -> bool:
    """Whether something else could hold the same tensor: arithmetic and literals give a new one."""
    if isinstance(place.node, ast.Attribute):
        return names.root_name(place.node) not in place.source.imported
    return isinstance(place.node, (ast.Name, ast.Subscript, ast.Call, ast.IfExp))


def bases(place: Place) -> Iterator[Place]:
    """An expression and what it is a view or an item of: `x[0].t()`, `x[0]`, `x`."""
    while True:
        yield place
        match place.node:
            case ast.Subscript(value=inner):
                place = place.at(inner)
            case ast.Attribute(value=inner, attr=name) if name in _VIEW_ATTRIBUTES:
                place = place.at(inner)
            case ast.Call(func=ast.Attribute(value=inner, attr=name)) if names.receiver(place) and (
                name in VIEW_METHODS or is_inplace_call(place.node)
            ):
                place = place.at(inner)
            case _:
                return


def base(place: Place) -> Place:
    """The last of `bases`."""
    return list(bases(place))[-1]


def holder(place: Place) -> Place:
    """The name, attribute or list item that holds the tensor which an expression is a view of."""
    chain = list(bases(place))
    return chain[-2] if len(chain) > 1 and is_element(chain[-2]) else chain[-1]


def is_element(place: Place) -> bool:
    """`xs[i]` of a list or dict, as opposed to a part of a tensor."""
    whole = indexed(place)
    return whole is not None and names.is_container(whole)


def indexed(place: Place) -> Place | None:
    """`xs` for `xs[i]`, with a single index."""
    if isinstance(place.node, ast.Subscript) and not isinstance(place.node.slice, (ast.Slice, ast.Tuple)):
        return place.at(place.node.value)
    return None


def can_assign(target: Place, site: WriteSite) -> bool:
    """Whether `target = ...` is legal at the write, and could be seen by anything afterwards."""
    match target.node:
        case ast.Name(id=name):
            return names.can_rebind(target, name) and names.is_read_after(site.at, name)
        case ast.Attribute(attr=name):
            # Other objects may be named tuples or have read-only properties, unless the write assigns anyway.
            settable = names.root_name(target.node) == "self" or isinstance(target.node.ctx, ast.Store)
            special = name in _VIEW_ATTRIBUTES or name == "grad" or site.holder is Holder.PARAMETER
            return settable and not special and names.can_repeat(target.node)
    return is_element(target) and names.can_repeat(target.node)
