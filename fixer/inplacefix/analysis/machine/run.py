"""The state of one pass through a program: its frames, budget and decisions."""

from __future__ import annotations

import ast
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from inplacefix.analysis.machine.decisions import Decisions
from inplacefix.analysis.machine.values import Args, Kwargs, Thing, Value, known

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence

    from inplacefix.analysis.equivalence.ledger import Ledger
    from inplacefix.analysis.machine.functions import Function
    from inplacefix.analysis.machine.namespaces import Namespace
    from inplacefix.analysis.machine.unknowns import Unknown
    from inplacefix.analysis.project import Project
    from inplacefix.analysis.tensors.graph import Tape

Step = tuple[ast.AST, Args, Kwargs | None, Value]
"""What a frame is doing: the node, its operands, its keywords and the receiver of a method call."""

MAX_DEPTH = 30
MAX_COUNT = 16
_NOTHING_GIVEN: tuple[Args, Kwargs] = ((), {})


class Mystery(Protocol):
    def __call__(self, key: int) -> Unknown: ...


class Run:
    """`unknown` values are known not to be tensors; `opaque` ones could be anything."""

    def __init__(
        self,
        project: Project,
        decisions: Decisions,
        tape: Tape,
        budget: int,
        ledger: Ledger | None,
        kinds: tuple[Mystery, Mystery],
    ) -> None:
        self.project = project
        self.decisions = decisions
        self.tape = tape
        self.ledger = ledger
        self.budget = budget  # in units of `work`
        # Calls and loop rounds. Inserting a copy leaves it alone, so edited code is cut at the same place.
        self.work = 0
        self.depth = 0
        self.guarded = 0  # enclosing `try` statements with handlers
        self.loading = 0  # enclosing evaluations of a module's globals or a class's body
        self.import_cycles = 0
        self.unknown_length = 3 if ledger else 2
        self.scopes: dict[object, dict[str, Value]] = {}  # the variables of each module and class
        self.files: set[Path] = set()
        self.origins: dict[tuple[Thing, str], frozenset[Path]] = {}  # the files that each global or class body read
        self.entered: set[Function] = set()
        self.registries: dict[int, Value] = {}  # global dicts that decorators may fill, by id
        self.serial = 0
        self.home: Path | None = None  # the file of its entry
        self.is_invented = False  # its arguments are made up, not a script's own
        self._unknown, self._opaque = kinds

    @property
    def exhausted(self) -> bool:
        return self.work > self.budget

    @contextmanager
    def noting_origin(self, owner: Thing, name: str, *known_files: Path) -> Iterator[None]:
        """The files that are read meanwhile become the `origins` of this name, and count for the run as well."""
        outer, self.files = self.files, set(known_files)
        try:
            yield
        finally:
            self.origins[owner, name] = frozenset(self.files)
            outer |= self.files
            self.files = outer

    def unknown(self, *parts: object) -> Unknown:
        return self._unknown(hash(parts))

    def opaque(self, *parts: object) -> Unknown:
        return self._opaque(hash(parts))

    def count(self, value: Value, expected: int | None = None) -> int:
        """A number of repetitions. An unknown one is pinned, so that constructor and forward agree."""
        if isinstance(value, Thing):
            value = known(Frame.outside(self), value)
        if isinstance(value, int):
            return expected or max(0, min(value, MAX_COUNT))
        size = self.unknown_length if expected is None else expected
        if isinstance(value, Thing):
            base, offset = getattr(value, "base", None) or value, getattr(value, "offset", 0)
            self.decisions.pins[base.key] = size - offset
        return size

    def observe(self, *values: Value) -> None:
        """These values reach code that cannot be followed, so an edit must leave them alone."""
        if self.ledger:
            self.ledger.observe(values)

    def escape(self, value: Value) -> None:
        """Code that cannot be followed keeps this value, and so sees later writes to it."""
        if self.ledger:
            self.ledger.escape(value)

    def call_unread(self, frame: Frame, given: Value) -> None:
        """Code that cannot be followed is called with these values, and may keep them or write to them."""
        if self.ledger:
            self.ledger.called_unread(frame, given)

    def skip(self, frame: Frame, nodes: Sequence[ast.AST]) -> None:
        """This code does not run in this pass, and may in another."""
        if self.ledger:
            self.ledger.branches.skip(frame, nodes)

    def may_be_any(self, frame: Frame, value: Value, options: Iterable[Value]) -> Value:
        """The pass goes on with this value, where the program may have one of the options."""
        if self.ledger:
            self.ledger.branches.merge(frame, value, list(options))
            self.ledger.trail.guess(value, options)
        return value


class Frame:
    __slots__ = (
        "called_at", "caller", "class_name", "closure", "function", "given", "globals", "is_guarded", "is_module_level",
        "namespace", "on_yield", "outer_names", "receiver", "result", "run", "statement", "step", "variables",
        "yielded",
    )  # fmt: skip

    def __init__(self, run: Run, namespace: Namespace, variables: dict[str, Value], caller: Frame | None) -> None:
        self.run = run
        self.namespace = namespace
        self.variables = variables
        self.caller = caller
        self.called_at = caller.step if caller else None
        scope = run.scopes.get(namespace)
        self.globals = run.scopes.setdefault(namespace, {}) if scope is None else scope
        self.function: Function | None = None
        self.receiver: Value = None
        self.given: tuple[Args, Kwargs] = _NOTHING_GIVEN
        self.closure: Frame | None = None
        self.class_name: str | None = None  # for private names
        self.outer_names: dict[str, dict[str, Value]] | None = None  # where `global` and `nonlocal` names live
        self.is_module_level = False
        self.is_guarded = False  # within the body of a `try` of its own
        self.result: Value = None
        self.yielded: list[Value] | None = None
        self.on_yield: Callable[[Value], None] | None = None
        self.step: Step | None = None
        self.statement: ast.stmt | None = None

    @classmethod
    def outside(cls, run: Run) -> Frame:
        """A frame that belongs to no file, from which entries are called."""
        return cls(run, run.project.nowhere, {}, None)

    @classmethod
    def of_module(cls, run: Run, namespace: Namespace, variables: dict[str, Value]) -> Frame:
        frame = cls(run, namespace, variables, None)
        frame.is_module_level = True
        return frame
