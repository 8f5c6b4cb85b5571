"""Digests of tensor values, with which a run of edited code is held against a run of the original.

Two tensors have the same digest if they were computed alike. A copy has the digest of its source, and an operation
gives the same digest in place and out of place. All that could tell the two programs apart is observed, in order.
"""

from __future__ import annotations

import ast
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from inplacefix.analysis.machine.classes import Instance
from inplacefix.analysis.machine.values import SCALARS, Thing, Value, key_of
from inplacefix.analysis.tensors.dtypes import NUMPY
from inplacefix.analysis.tensors.opaque import Opaque
from inplacefix.analysis.tensors.tensor import Tensor, tensors_in

if TYPE_CHECKING:
    from inplacefix.analysis.machine.namespaces import Namespace
    from inplacefix.analysis.machine.run import Frame
    from inplacefix.analysis.tensors.table import Operation

_RANDOM = ("dropout", "rrelu", "bernoulli", "multinomial", "normal", "gumbel", "poisson", "uniform", "exponential")


class ViewStep(NamedTuple):
    digest: int
    region: tuple[Value, ...] | None  # an index, for telling that two views do not overlap


Route = tuple[ViewStep, ...]


class Memory:
    """The values of one storage: what it began as, and the writes since."""

    def __init__(self, initial: int, source: tuple[Content, int] | None = None) -> None:
        self._initial = initial
        self._source = source  # for a copy: what was copied, and after how many of its writes
        self.writes: list[tuple[Route, int]] = []
        self._read: dict[tuple[tuple[int, ...], int], int] = {}

    def read(self, route: Route, count: int) -> int:
        memo = (tuple([step.digest for step in route]), count)
        if memo not in self._read:
            self._read[memo] = self._compute(route, count)
        return self._read[memo]

    def _compute(self, route: Route, count: int) -> int:
        for position in reversed(range(count)):
            written, value = self.writes[position]
            shared = 0
            while shared < min(len(route), len(written)) and route[shared].digest == written[shared].digest:
                shared += 1
            if shared < min(len(route), len(written)) and _apart(route[shared].region, written[shared].region):
                continue
            if shared < len(written):
                value = hash((self.read(route[:shared], position), _follow(value, written[shared:])))
            return _follow(value, route[shared:])
        if self._source:
            (memory, prefix), before = self._source
            return memory.read(prefix + route, before)
        return _follow(self._initial, route)


Content = tuple[Memory, Route]


class Ledger:
    def __init__(self, tensor_arguments: frozenset[int] = frozenset()) -> None:
        self.tensor_arguments = tensor_arguments  # the keys of the invented arguments that are tensors from the start
        self.observations: list[tuple[int, Path | None, int]] = []  # digest, file, line
        self.left_in_arguments: dict[str, list[tuple[int, ...]]] = {}  # by the function's name
        self.region: tuple[Value, ...] | None = None  # the index of the item assignment under way
        self.watched: list[Value] = []  # held where the run cannot see, so their final values count
        self.foreign: list[Tensor] = []
        self._statements: dict[ast.stmt, Namespace] = {}  # those that ran
        self._loaded: dict[ast.stmt, Namespace] = {}  # those that made a global, whose inside is not watched
        self._latest: ast.stmt | None = None
        self._draws = 0
        self._invented: Counter[int] = Counter()

    def reach(self, namespace: Namespace, node: ast.stmt) -> None:
        self._statements[node] = namespace
        self._latest = node

    def load(self, namespace: Namespace, node: ast.stmt) -> None:
        (self._loaded if isinstance(node, ast.If) else self._statements)[node] = namespace

    def reached(self) -> set[tuple[Path, int, int]]:
        """The lines of the user's statements that ran."""
        headers = {
            (home.path, node.lineno, _header_end(node)) for node, home in self._statements.items() if home.is_users
        }
        return headers | {(home.path, node.lineno, node.end_lineno or 0) for node, home in self._loaded.items()}

    def observe(self, value: Value) -> None:
        node = self._latest
        path, line = (self._statements[node].path, node.lineno) if node else (None, 0)
        self.observations.append((self.digest(value), path, line))

    def glimpse(self, values: Value) -> None:
        """Observe the tensors among these, and those that they hold directly or as a module's plain attributes."""
        held = [
            [part for part in value.attributes.values() if not isinstance(part, Instance)]
            if isinstance(value, Instance)
            else value
            for value in values
        ]
        written = {self.value(tensor) for tensor in tensors_in((values, held), 5)}
        self.observe(sorted(written))

    def watch(self, values: list[Value]) -> None:
        self.watched += (value for value in values if isinstance(value, (Tensor, Opaque)))

    def returned(self, name: str, arguments: Value) -> None:
        """Note what a function has left in its arguments, which a caller that was not followed might read."""
        self.left_in_arguments.setdefault(name, []).append(tuple(map(self.value, tensors_in(arguments))))

    def escape(self, value: Value) -> None:
        self.observe(value)
        self.watched.append(value)

    def draw(self) -> int:
        self._draws += 1
        return self._draws

    def content(self, tensor: Tensor) -> Content:
        if tensor.content is None:
            self._invented[tensor.key] += 1
            tensor.content = (Memory(hash((tensor.key, self._invented[tensor.key]))), ())
            if tensor.is_foreign:
                self.foreign.append(tensor)
        return tensor.content

    def value(self, tensor: Tensor) -> int:
        memory, route = self.content(tensor)
        return memory.read(route, len(memory.writes))

    def computed(self, op: Operation, slots: dict[int, Value]) -> int:
        draw = self.draw() if any(word in op.name for word in _RANDOM) else 0
        return self.digest((op.name, draw, sorted(slots.items(), key=lambda item: item[0])))

    def created(self, tensor: Tensor, value: int) -> None:
        tensor.content = (Memory(value), ())

    def copied(self, tensor: Tensor, source: Tensor) -> None:
        content = self.content(source)
        tensor.content = (Memory(0, (content, len(content[0].writes))), ())

    def converted(self, tensor: Tensor, source: Tensor) -> None:
        self.created(tensor, _converted(self.value(source), tensor.dtype))
        if source.dtype in (None, NUMPY):  # it may have had that type already, and then no copy is made
            self.foreign.append(tensor)

    def viewed(self, tensor: Tensor, base: Tensor, op: str, details: Value) -> None:
        memory, route = self.content(base)
        tensor.content = (memory, (*route, self._step(op, details)))

    def written(self, frame: Frame, tensor: Tensor, value: int, converts: bool) -> None:
        memory, route = self.content(tensor)
        if self.region is not None:
            route, self.region = (*route, self._step("index", self.region)), None
        memory.writes.append((route, _converted(value, tensor.dtype) if converts else value))
        if frame.is_guarded and isinstance(frame.statement, ast.AugAssign):
            self.observe("a handler may count on this write failing")

    def _step(self, op: str, details: Value) -> ViewStep:
        region = (
            details if op == "index" else (("piece", self.digest(details[0])), details[1]) if op == "piece" else None
        )
        return ViewStep(self.digest((op, details)), region)

    def digest(self, value: Value, seen: set[int] | None = None) -> int:
        if type(value) in SCALARS:
            return key_of(value)
        if type(value) is Opaque and (value.tensor or value.is_data):
            own, parts = self.digest(value.as_tensor(is_sure=False)), tuple(value.tensors_within())
            return hash((own, self.digest(parts, seen))) if parts and not value.is_sure else own
        if isinstance(value, Tensor):
            return hash((self.value(value), value.dtype or "float32", bool(value.root.grad)))
        if isinstance(value, slice):
            return self.digest(("slice", value.start, value.stop, value.step))
        seen = set() if seen is None else seen
        if not isinstance(value, tuple):
            if id(value) in seen:
                return 0
            seen.add(id(value))
        if isinstance(value, (tuple, list)):
            return hash(tuple([self.digest(item, seen) for item in value]))
        if isinstance(value, dict):
            return self.digest(tuple([item for item in value.items() if item[0] != "inplace"]), seen)
        if isinstance(value, Instance):
            return self.digest((value.attributes, value.payload), seen)
        if type(value) is Opaque:
            return self.digest((value.key, *value.tensors_within()), seen)
        if hasattr(value, "carried"):
            return self.digest((value.key, *value.carried()), seen)
        return value.key if isinstance(value, Thing) else 0


def _header_end(node: ast.stmt) -> int:
    body = getattr(node, "body", None)
    return max(node.lineno, body[0].lineno - 1) if body else node.end_lineno or 0


def _converted(value: int, dtype: str | None) -> int:
    return hash((value, "to", dtype or "float32"))


def _follow(value: int, route: Route) -> int:
    for step in route:
        value = hash((value, step.digest))
    return value


def _apart(first: tuple[Value, ...] | None, second: tuple[Value, ...] | None) -> bool:
    """Whether two indexes surely select different elements."""
    if first is None or second is None:
        return False
    if first[:1] == second[:1] == (...,) and len(first) == len(second):
        first, second = first[1:], second[1:]
    for one, other in zip(first, second, strict=False):
        if not all(type(part) in (int, slice) or isinstance(part, Thing) for part in (one, other)) and (
            one != other or one is ...
        ):
            return False
        (start, stop), (other_start, other_stop) = _bounds(one), _bounds(other)
        if stop <= other_start or other_stop <= start:
            return True
    return False


def _bounds(part: Value) -> tuple[float, float]:
    start, stop = (part, part + 1) if type(part) is int else (getattr(part, "start", 0), getattr(part, "stop", None))
    if (type(start) is int and start < 0) or getattr(part, "step", None) is not None:
        return 0, float("inf")
    return start if type(start) is int else 0, stop if type(stop) is int and stop > 0 else float("inf")
