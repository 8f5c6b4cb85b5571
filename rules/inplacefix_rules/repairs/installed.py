"""Repairs for a write inside an installed model, which go where the user's code builds that model."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from inplacefix_rules.site import Candidate, Fault, Holder, Kind, WriteSite
from inplacefix_rules.syntax import edits, names
from inplacefix_rules.syntax.edits import Edit
from inplacefix_rules.syntax.place import Place, quoted

DEPENDENCY = "This makes inplacefix a run-time dependency of your code: install it where the code runs"
_CALL = "inplacefix.out_of_place"


def is_installed(site: WriteSite) -> bool:
    """Whether it is a write to an activation, by a layer that a dependency has built."""
    return site.built is not None and site.holder is Holder.VALUE and site.fault is not Fault.NONE


def is_out_of_reach(site: WriteSite) -> bool:
    """No line of the user's has the tensor in hand, so there is nothing to copy."""
    return is_installed(site) and site.operand is None and all(save.at == site.at for save in site.saves)


def at_construction(site: WriteSite, is_flag: bool) -> Iterator[Candidate]:
    if site.built and is_installed(site) and isinstance(site.built.node, ast.Call):
        yield from _flag_off(site, site.built) if is_flag else ()
        yield from _out_of_place(site.built)


def _flag_off(site: WriteSite, built: Place) -> Iterator[Candidate]:
    path = (site.layer or "").split(".")
    match built.statement.node:
        case ast.Assign(targets=[ast.Name() | ast.Attribute() as target]) if site.layer:
            own = getattr(target, "attr", None)  # the path starts at the outermost model, which may be the user's
            rest = path[path.index(own) + 1 :] if own in path else path
            steps = "".join(f"[{step}]" if step.isdecimal() else f".{step}" for step in rest)
            code = f"{built.at(target).text}{steps}.inplace = False"
            yield Candidate(Kind.OUT_OF_PLACE, f"Add {quoted(code)}", (edits.insert_after(built.statement, code),))


def _out_of_place(built: Place) -> Iterator[Candidate]:
    """Only a run shows that it gets the model, that it can change this write, and that it can be imported there."""
    statement, importing = built.statement, _import(built)
    if importing is None or names.is_statement(built):
        return

    def candidate(code: str, *change: Edit) -> Candidate:
        title = f"Call {quoted(code)}. {DEPENDENCY}"
        return Candidate(Kind.OUT_OF_PLACE, title, (*importing, *change), needs_run=True, proves_itself=True)

    match statement.node:
        case ast.Assign(targets=[ast.Tuple(elts=parts)], value=built.node):
            for code in (f"{_CALL}({built.at(part).text})" for part in parts if names.can_repeat(part)):
                yield replace(candidate(code, edits.insert_after(statement, code)), is_guess=True)
        case _:
            yield candidate(f"{_CALL}({built.text})", edits.prefix(built, f"{_CALL}("), edits.suffix(built, ")"))


def _import(place: Place) -> tuple[Edit, ...] | None:
    """After the last import of the file that comes before the place."""
    above = [node for node in place.source.tree.body if node.lineno < place.line]
    imports = [node for node in above if isinstance(node, (ast.Import, ast.ImportFrom))]
    if any(ast.unparse(node) == "import inplacefix" for node in imports):
        return ()
    if imports:
        return (edits.insert_after(place.at(imports[-1]), "import inplacefix"),)
    return (edit,) if (edit := edits.insert_before(place.statement, "import inplacefix")) else None
