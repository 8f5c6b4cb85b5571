"""Which statements of a function a loss is made from, and which of them carry the graph of a stale forward."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from inplacefix_rules.repairs.schedule import calls_in, outwards
from inplacefix_rules.site import WriteSite
from inplacefix_rules.syntax import names
from inplacefix_rules.syntax.place import FUNCTIONS, Place

_WITHOUT_GRAPH = names.words("detach data item numpy tolist argmax size shape device dtype")
_LIBRARIES = names.words("torch nn F np")  # also where `import *` brings them
_FILLS = names.words("append extend insert update")
_UPDATES = names.words("backward manual_backward step zero_grad load_state_dict")


@dataclass(frozen=True)
class Line:
    """A statement with all that is nested in it, or the header of a `for` around the loss."""

    place: Place
    stores: set[str]
    loads: set[str]
    graphs: set[str]  # the loads whose graph goes into what it stores
    is_header: bool = False
    updates: bool = False  # running it twice would train twice

    @property
    def replaces(self) -> set[str]:
        """The names whose earlier values are gone after it."""
        is_plain = isinstance(self.place.node, (ast.Assign, ast.AnnAssign, ast.With))
        return self.stores if self.is_header else names.names_in(self.place.node, ast.Store) if is_plain else set()


class Flow:
    """What leads to one statement that runs a backward."""

    def __init__(self, site: WriteSite, backward: Place) -> None:
        self._stacks = [*(save.frames for save in site.saves), site.backward]
        self.lines = [*self._before(backward), self._line(backward)]
        self.feeding = [self.lines[-1]]
        self.needs = {backward: set(self.lines[-1].graphs)}  # the graphs that are taken up from each line on
        needed = self.needs[backward]
        for line in reversed(self.lines[:-1]):
            if line.stores & needed:
                needed = (needed - line.replaces) | line.graphs
                self.feeding.insert(0, line)
            self.needs[line.place] = needed
        frames = [frame for save in site.saves for frame in save.frames if frame.scope == backward.scope]
        self.makers = [line for line in self.lines if not line.is_header and any(map(line.place.contains, frames))]
        self.stale: list[Line] = []
        tainted: set[str] = set()
        for line in self.feeding:
            if line in self.makers or line.graphs & tainted:
                self.stale.append(line)
                tainted |= line.stores
            else:
                tainted -= line.replaces

    def other_networks(self) -> set[str]:
        """A guess at the models that feed the loss beside the stale forward, without which it would train nothing."""
        return self._networks_behind([self.lines[-1]])

    def networks(self) -> set[str]:
        """A guess at all the models that feed the loss."""
        needed, found = set(self.lines[-1].graphs), set[str]()
        for line in reversed(self.feeding):
            if line is self.lines[-1] or line.stores & needed:
                found.update(self.networks_in(line) if not line.updates or "backward" in calls_in(line.place) else ())
                needed = (needed | line.graphs) - found
        return found

    @property
    def may_be_cut(self) -> bool:
        """A guess. A cut behind a critic would take its signal from the actor or generator that feeds it."""
        others = self.other_networks()
        return bool(others) and others.isdisjoint(self.upstream_networks())

    def upstream_networks(self) -> set[str]:
        """A guess at the models whose results go into the stale forward."""
        return self._networks_behind(self.makers)

    def _networks_behind(self, ends: list[Line]) -> set[str]:
        needed: set[str] = set()
        found: set[str] = set()
        for line in reversed(self.feeding):
            if line in ends and line in self.makers:
                needed |= line.graphs.difference(self.networks_in(line)) if ends is self.makers else set()
            elif line in ends or (line.stores & needed and line not in self.makers):
                found.update(self.networks_in(line))
                needed |= line.graphs - found  # not on to where a model is built
        return found

    def networks_in(self, line: Line) -> Iterator[str]:
        tensors = {name for each in self.stale for name in each.stores}
        for call in () if line.is_header else line.place.walk():
            if isinstance(call.node, ast.Call) and call.node.args and _keeps_graph(call):
                name, root = names.dotted(call.node.func) or "", names.root_name(call.node) or ""
                is_loss = any(word in name.lower() for word in ("loss", "criteri", "backward", "scaler"))
                if name and not (
                    is_loss or root in call.source.imported | tensors | _LIBRARIES or hasattr(builtins, root)
                ):
                    yield name

    def _before(self, statement: Place) -> Iterator[Line]:
        for outer in reversed(list(outwards(statement))):
            block = outer.block
            yield from map(self._line, block[: block.index(outer)])
            if outer != statement and isinstance(outer.node, ast.For):
                loads = names.names_in(outer.node.iter, ast.Load)
                yield Line(outer, names.names_in(outer.node.target, ast.Store), loads, loads, is_header=True)

    def _line(self, statement: Place) -> Line:
        if isinstance(statement.node, (*FUNCTIONS, ast.ClassDef)):
            return Line(statement, {statement.node.name}, set(), set())
        stores, loads = (
            stored_in(statement) | names.names_in(statement.node, ast.Del),
            names.names_in(statement.node, ast.Load),
        )
        uses = (use for use in statement.walk() if names.dotted(use.node) in loads and _keeps_graph(use))
        graphs = {names.dotted(use.node) or "" for use in uses}
        if isinstance(statement.node, ast.With) and "no_grad" in calls_in(statement):
            graphs = set()
        for augmented in (node for node in ast.walk(statement.node) if isinstance(node, ast.AugAssign)):
            old = names.names_in(augmented.target, ast.Store)
            loads, graphs = loads | old, graphs | old
        calls = calls_in(statement)
        for method in self._methods_called(statement):  # they pass their tensors on `self`
            stores |= _attributes(stored_in(method))
            graphs |= _attributes(names.names_in(method.node, ast.Load))
            calls |= calls_in(method)
        return Line(statement, stores, loads, graphs, updates=bool(calls & _UPDATES))

    def _methods_called(self, statement: Place) -> Iterator[Place]:
        for frames in self._stacks:
            for call, inner in pairwise(frames):
                owner = names.receiver(call)
                is_method = getattr(inner.scope.node, "name", "") == names.callee(call.node)
                if owner and owner.text == "self" and is_method and statement.contains(call):
                    yield inner.scope


def stored_in(statement: Place) -> set[str]:
    """The names that it assigns, fills or writes into."""
    changed: list[ast.expr] = []
    for node in ast.walk(statement.node):
        match node:
            case ast.Subscript(value=value, ctx=ast.Store()):
                changed.append(value)
            case ast.Call(func=ast.Attribute(value=value, attr=attr)) if attr in _FILLS or attr.endswith("_"):
                changed.append(value)
    filled = {name for name in map(names.dotted, changed) if name and name != "self"}
    is_library = (name for name in filled if name.partition(".")[0] in statement.source.imported)
    local = [node.target for node in ast.walk(statement.node) if isinstance(node, ast.comprehension)]
    assigned = names.names_in(statement.node, ast.Store).difference(*(names.names_in(v, ast.Store) for v in local))
    return assigned | filled.difference(is_library)


def read_first(statements: Sequence[Place]) -> set[str]:
    """The names whose values from before these statements they may read."""
    read: set[str] = set()
    for each in reversed(statements):
        match each.node:
            case ast.If(test=test, body=body, orelse=orelse):
                read = read.union(*(read_first([*map(each.at, part)]) for part in ([test], body, orelse)))
            case ast.For(target=target, iter=values, body=body, orelse=[]):
                inside = read_first([*map(each.at, body)]) - names.names_in(target, ast.Store)
                read |= inside | names.names_in(values, ast.Load)
            case ast.With(items=items, body=body):
                read |= read_first([*map(each.at, (*items, *body))])
            case ast.Assign():
                read = (read - names.names_in(each.node, ast.Store)) | names.names_in(each.node, ast.Load)
            case _:
                read |= names.names_in(each.node, ast.Load) | stored_in(each)
    return read


def _keeps_graph(use: Place) -> bool:
    for each in use.ancestors():
        match each.node:
            case ast.Attribute(attr=attr) if attr in _WITHOUT_GRAPH:
                return False
            case ast.Call(func=ast.Attribute(attr="sample"), args=[]):  # a distribution's; a policy's takes a state
                return False
    return True


def _attributes(found: Iterable[str]) -> set[str]:
    return {name for name in found if name.startswith("self.")}
