"""The types that all of the interpreter shares: values, frames, the state of a pass, and its observer."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeGuard

from inplacefix.analysis.interpreter.constants import MISSING, SCALARS, Constant, Lean, Missing
from inplacefix.analysis.interpreter.decisions import Decisions
from inplacefix.index.summary import FileSummary
from inplacefix.sources.source_file import SourceFile

Value: TypeAlias = "Constant | Object | slice | Sequence[Value] | Set[Value] | Mapping[Any, Value]"
"""Python's own constants and containers stand for themselves. Everything else is an `Object`."""
Args: TypeAlias = Sequence[Value]
Kwargs: TypeAlias = dict[str, Value]
Body: TypeAlias = Callable[["Frame", Args, Kwargs], Value]
Step: TypeAlias = tuple[ast.stmt | ast.expr, Args, Kwargs | None, Value]
"""What a frame is doing: the node, its operands, its keywords and the receiver of a method call."""
Point: TypeAlias = tuple["Frame", Step | None]
"""A moment of a pass. The frame leads to its callers."""

_MAX_COUNT = 16
_NOTHING_GIVEN: tuple[Args, Kwargs] = ((), {})


class Object:
    """A value with behaviour of its own. Whatever a subclass leaves out gives an unknown result."""

    key = 0  # the same in every pass and after an edit; answers about a value are remembered under it
    name = ""
    shared = False  # holds nothing that belongs to one pass
    is_unknown = False
    origin = ""  # the dotted name of the library function that it comes from
    pattern = ""  # of a string that is partly known: "Conv*d"
    python_type: type | tuple[type, ...] | None = None  # the builtin type that it is
    attributes: dict[str, Value] | None = None

    def get(self, frame: Frame, name: str) -> Value:
        return frame.state.unknown(self.key, name)

    def get_computed(self, frame: Frame, name: Value) -> Value:
        """`getattr` with a name that is not known."""
        frame.observer.called_unread(frame, self)
        # A name made from an unknown index most likely means what was stored under such a name.
        stored = attributes_of(self).get(f"?{key_of(name)}", MISSING)
        return frame.state.opaque(self.key, key_of(name)) if stored is MISSING else stored

    def set(self, frame: Frame, name: str, value: Value) -> None:
        frame.observer.escaped(value)

    def has(self, frame: Frame, name: str) -> Value:
        return frame.state.unknown(self.key, "has", name)

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        frame.observer.called_unread(frame, (self, args, kwargs))
        return frame.state.unknown(self.key, key_of(args))

    def bind(self, frame: Frame, instance: Object | None, cls: Object) -> Value:
        """This value as found on a class, or through an instance of it."""
        return self

    def item(self, frame: Frame, index: Value) -> Value:
        return frame.state.unknown(self.key, "item", key_of(index))

    def set_item(self, frame: Frame, index: Value, value: Value) -> None:
        frame.observer.escaped(value)

    def items(self, frame: Frame, count: int | None) -> Sequence[Value]:
        """What iteration gives. `count` is how many the program expects, if it shows."""
        return [self.item(frame, index) for index in range(frame.count(self.length(frame), count))]

    def length(self, frame: Frame) -> Value:
        return frame.state.unknown(self.key, "len")

    def contains(self, frame: Frame, value: Value) -> Value:
        return frame.state.unknown(self.key, "in", key_of(value))

    def truth(self, frame: Frame, lean: Lean) -> bool:
        return True

    def unary(self, frame: Frame, operator: str) -> Value:
        return frame.state.unknown(self.key, operator)

    def binary(self, frame: Frame, operator: str, other: Value, reflected: bool) -> Value | Missing:
        """Arithmetic and comparisons, by their dunder names without the underscores."""
        return MISSING

    def augment(self, frame: Frame, operator: str, other: Value) -> Value | Missing:
        return MISSING

    def within(self, frame: Frame, body: Callable[[Value], None]) -> None:
        """Run the body of a `with` statement, giving it the value after `as`."""
        body(self)

    def is_instance(self, frame: Frame, cls: Value) -> Value:
        return False

    def parts(self) -> Iterable[Value]:
        """What it holds, and so shows to whoever is given it."""
        return ()

    def duplicate(self, frame: Frame) -> Object:
        """For `copy.deepcopy`."""
        return self

    def took_keywords(self, names: Set[str], point: Point) -> None:
        """It was built with these keywords, which a `functools.partial` fixed at that point."""

    def known(self, frame: Frame) -> Value:
        """The constant that this stands for in this pass, or itself."""
        return self

    def choose(self, frame: Frame, options: Sequence[Constant]) -> Value:
        """Take an unknown to be one of the keys of a table."""
        return self

    def assume(self, frame: Frame, number: int) -> None:
        """Take it to be this number for the rest of the pass."""
        frame.state.decisions.assumed[self.key] = number


class Namespace(Protocol):
    """The module that a frame's code is in. It runs that code, which `namespaces.py` implements."""

    path: Path
    key: int
    text: str
    is_users: bool  # it is the project's, not a dependency's
    branches: dict[ast.AST, tuple[Lean, list[bool]]]  # which way each leans, and its arms that write
    classes: list[Object]  # those that passes may share

    def evaluate(self, node: ast.expr, frame: Frame) -> Value: ...
    def execute(self, body: Sequence[ast.stmt], frame: Frame) -> object: ...
    def get(self, frame: Frame, name: str) -> Value: ...
    def look_up(self, frame: Frame, name: str) -> Value: ...
    def imported(self, frame: Frame, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> Value: ...
    def assigns_later(self, frame: Frame, name: str) -> bool: ...
    def writes_within(self, nodes: Sequence[ast.stmt] | ast.stmt | ast.expr) -> bool: ...


class Importer(Protocol):
    """How a pass reaches other files, which `project.py` implements. What it reads is added to the state's `files`."""

    @property
    def nowhere(self) -> Namespace: ...
    def parse(self, path: Path) -> Sequence[ast.stmt]: ...
    def summary(self, path: Path) -> FileSummary: ...
    def module(self, frame: Frame, name: str, level: int, top: bool = False, member: str = "") -> Value: ...
    def submodule(self, frame: Frame, package: Path, name: str) -> Value | Missing: ...
    def namespace(self, location: Path) -> Namespace: ...
    def inherited(self, frame: Frame, base: str, name: str) -> Value | Missing: ...
    def opened(self, frame: Frame, name: str) -> SourceFile | None: ...
    def decorated(self, frame: Frame, key: str) -> Iterator[tuple[Namespace, ast.ClassDef | ast.FunctionDef]]: ...


class Observer:
    """Is told what a pass does. This one takes no notice, which is all that finding conflicts needs."""

    def reached(self, frame: Frame, node: ast.stmt) -> None:
        """A statement is about to run."""

    def loading(self, namespace: Namespace, nodes: Sequence[ast.stmt]) -> None:
        """These statements make a global. The observer is told nothing of what happens inside them."""

    def entered(self, frame: Frame) -> None:
        """A function has its arguments, and is about to run."""

    def left(self, frame: Frame) -> None:
        """A function has returned the frame's `result`."""

    def called(self, callee: Value, args: Args, result: Value) -> None:
        """A call in the source has returned."""

    def used(self, *values: Value) -> None:
        """These values decide something that cannot be followed."""

    def escaped(self, value: Value) -> None:
        """Code that cannot be followed keeps this value, and so sees later writes to it."""

    def called_unread(self, frame: Frame, given: Value, result: Value = None) -> None:
        """Code that cannot be followed is called with these values, and may keep them or write to them."""

    def built(self, frame: Frame, instance: Object) -> None:
        """An instance exists, and its constructor is about to run."""

    def stored(self, frame: Frame, owner: Object, name: str, value: Value) -> None:
        """An attribute is about to be set."""

    def duplicated(self, twin: Object, original: Object) -> None:
        """`copy` has made the twin."""

    def skipped(self, frame: Frame, nodes: Sequence[ast.AST], after: ast.AST | None = None) -> None:
        """This code, or what follows `after` in it, does not run in this pass and may in another."""

    def forked(self, frame: Frame, taken: Sequence[ast.AST], other: Sequence[ast.AST]) -> Callable[[], object]:
        """One arm is about to run, where the program may take the other. The result is called after it."""
        return tuple

    def looping(self, frame: Frame, loop: ast.For | ast.While) -> Callable[[], object]:
        """As `forked`, for a loop that may have no round."""
        return tuple

    def chose(self, frame: Frame, value: Value, others: Sequence[ast.expr] = ()) -> None:
        """An expression gave this value, where it might have given another."""

    def guessed(self, frame: Frame, value: Value, options: Iterable[Value]) -> None:
        """The pass goes on with this value, where the program may have one of the options."""


class PathState:
    """All that one pass has decided, made and spent. The model of torch derives its own from this."""

    unwatched = Observer()

    def __init__(self, project: Importer, decisions: Decisions, observer: Observer, is_general: bool) -> None:
        self.project = project
        self.decisions = decisions
        self.observer = observer
        self.reads_configuration = not is_general
        self.unknown_length = 3 if is_general else 2  # three items have a first, a middle and a last
        self.is_invented = False  # its arguments are made up, not a script's own
        self.home: Path | None = None  # the file of its entry
        self.script: Namespace | None = None  # that is running
        self.budget = 3_000  # in units of `work`. Past it, calls give unknown values
        # Calls and loop rounds. Inserting a copy leaves it alone, so edited code is cut at the same place.
        self.work = 0
        self.abridges = True  # costly loops over like items
        self.depth = 0
        self.ran_out = False  # the budget, or the limit on depth, has kept it out of a call
        self.guarded = 0  # enclosing `try` statements with handlers
        self.loading = 0  # enclosing evaluations of a module's globals or a class's body
        self.pending: set[tuple[Object, str]] = set()  # the globals being evaluated
        self.import_cycles = 0
        self.scopes: dict[object, dict[str, Value]] = {}  # the variables of each module and class
        self.has_patched_classes = False
        self.files: set[Path] = set()
        self.origins: dict[tuple[Object, str], frozenset[Path]] = {}  # the files that each global or class body read
        self.entered: set[Object] = set()  # functions
        self.registries: dict[int, Value] = {}  # global dicts that decorators may fill, by id
        self.unknown_keys: dict[int, Object] = {}  # the one object that equal unknowns are in a dict
        self.serial = 0  # counts instances
        self.closures: Counter[int] = Counter()  # counts the functions and classes that each nested definition made

    @property
    def exhausted(self) -> bool:
        return self.work > self.budget

    @contextmanager
    def noting_origin(self, owner: Object, name: str, *known_files: Path) -> Iterator[None]:
        """The files that are read meanwhile become the `origins` of this name, and count for the pass as well."""
        outer, self.files = self.files, set(known_files)
        try:
            yield
        finally:
            self.origins[owner, name] = frozenset(self.files)
            outer |= self.files
            self.files = outer

    def unknown(self, *parts: object) -> Object:
        """A value that the source does not fix, and that is no tensor. The parts make its key."""
        raise NotImplementedError

    def opaque(self, *parts: object) -> Object:
        """One that could be anything."""
        raise NotImplementedError

    def modes(self, function: Object | None) -> AbstractContextManager[object]:
        """Switches what the decorators of a function switch; for None, to what holds while a module loads."""
        return nullcontext()

    def likely_bases(self, base_names: Sequence[str], method_names: Sequence[str]) -> Sequence[Object]:
        """What a class is, going by its methods, when its base cannot be read."""
        return ()

    def is_varied(self, setting: str) -> bool:
        """Whether a replay may give this setting another value than its default."""
        return True


class Frame:
    """One call of a function, or the top level of a module or a class."""

    __slots__ = (
        "called_at", "caller", "class_name", "closure", "function", "given", "globals", "is_guarded", "is_module_level",
        "namespace", "observer", "on_yield", "outer_names", "receiver", "result", "state", "statement", "step",
        "variables", "yielded",
    )  # fmt: skip

    def __init__(self, state: PathState, namespace: Namespace, variables: Kwargs, caller: Frame | None) -> None:
        self.state = state
        self.observer = state.observer
        self.namespace = namespace
        self.variables = variables
        self.caller = caller
        self.called_at = caller.step if caller else None
        scope = state.scopes.get(namespace)
        self.globals = state.scopes.setdefault(namespace, {}) if scope is None else scope
        self.function: Object | None = None
        self.receiver: Value = None
        self.given = _NOTHING_GIVEN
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

    def stack(self) -> Iterator[Frame]:
        """This frame and its callers, innermost first."""
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.caller

    def count(self, value: Value, expected: int | None = None) -> int:
        """A number of repetitions. An unknown one is assumed from now on, so that constructor and forward agree."""
        value = known(self, value)
        if isinstance(value, int):
            return expected or max(0, min(value, _MAX_COUNT))
        size = self.state.unknown_length if expected is None else expected
        if isinstance(value, Object):
            value.assume(self, size)
        return size

    def identity(self, name: str, is_nested: bool) -> int:
        """The key of what a definition here makes: its file and scope, and its turn if it can run more than once."""
        key = hash((self.namespace.key, self.class_name, key_of(self.function), name))
        self.state.closures[key] += is_nested
        return hash((key, self.state.closures[key] * is_nested))


def known(frame: Frame, value: Value) -> Value:
    """The constant that an unknown has been assumed to be, or else the value itself."""
    return value.known(frame) if isinstance(value, Object) else value


def argument(args: Args, kwargs: Kwargs, position: int, name: str, default: Value = None) -> Value:
    return args[position] if position < len(args) else kwargs.get(name, default)


def is_unknown(value: Value) -> TypeGuard[Object]:
    return isinstance(value, Object) and value.is_unknown


def name_of(value: object) -> str:
    return value.name if isinstance(value, Object) else ""


def attributes_of(value: Value) -> dict[str, Value]:
    return (value.attributes or {}) if isinstance(value, Object) else {}


def key_of(value: Value, depth: int = 3) -> int:
    """A number that values which were computed alike share. Others may too: every dict has 0."""
    if type(value) in SCALARS:
        return hash(value) if value != -1 else hash("-1")  # Python gives -1 the hash of -2
    if isinstance(value, Object):
        return value.key
    if type(value) is slice:
        value = ("slice", value.start, value.stop, value.step)
    if depth and isinstance(value, (tuple, list)):
        return hash(tuple([key_of(item, depth - 1) for item in value]))
    return 0
