"""A module that runs its `def` and `class` statements at once, and an import or assignment only when it is needed.

Most training scripts have no `__main__` guard, so a file cannot simply be imported. Here nothing but a definition
asks for a name, and so the statements that load data and train are never reached.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any, Callable, Collection, Iterable, Iterator, Mapping

from . import statements
from .stand_ins import StandIn, StandInUsed
from .surroundings import Interruption, OnDemand, Surroundings, own_random_numbers

_UNBOUND = object()
_UNEVALUATED_ANNOTATIONS = ast.parse("from __future__ import annotations").body[0]


class DefinitionsModule(ModuleType):
    __slots__ = ("__definitions__",)
    __definitions__: Definitions

    def __getattr__(self, name: str) -> object:
        if name != "__definitions__" and hasattr(self, "__definitions__"):
            with contextlib.suppress(KeyError):
                return self.__definitions__.find(name)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")

    def __setattr__(self, name: str, value: object) -> None:
        # After `from .net import net`, the package's `net` is the function, whenever its file is loaded.
        is_submodule = isinstance(value, ModuleType) and value.__name__ == f"{self.__name__}.{name}"
        if not (is_submodule and self.__definitions__.defers(name)):
            super().__setattr__(name, value)


class Definitions:
    """The statements of one file, and which of them have run."""

    def __init__(self, names: dict[str, Any], path: str, surroundings: Surroundings) -> None:
        self.names, self._path, self._surroundings = names, path, surroundings
        self._outer: Callable[[str], object] | None = None
        self._deferred: dict[str, list[ast.stmt]] = {}  # those yet to run, by the names that they bind or fill
        self._withheld: dict[str, object] = {}  # values that a deferred statement is still to change
        self._star_imports: list[str] = []
        self._running: list[ast.stmt] = []
        self._searching: set[str] = set()
        self.names["__builtins__"] = OnDemand(self._find_global)

    def defers(self, name: str) -> bool:
        return name in self._deferred

    def find(self, name: str) -> object:
        """The value of a top-level name, running what defines it. Raises KeyError."""
        self._catch_up(name)
        value = self.names.get(name, _UNBOUND)
        if not self._running:
            self._withhold(self.names.keys() & self._deferred.keys())
        if value is not _UNBOUND:
            return value
        if name.startswith("__") or name in self._searching:
            raise KeyError(name)
        self._searching.add(name)
        try:
            return self.names.setdefault(name, self._find_elsewhere(name))
        finally:
            self._searching.discard(name)

    def resolve(self, names: Iterable[str]) -> list[str]:
        """Evaluate those of the names that have a definition, and list them."""
        found = []
        for name in names:
            with contextlib.suppress(KeyError):
                self.find(name)
                found.append(name)
        return found

    def for_function(self, arguments: Mapping[str, Callable[[], object]]) -> Definitions:
        """The local names of one of this file's functions."""
        inner = Definitions(
            {key: self.names[key] for key in ("__name__", "__package__")}, self._path, self._surroundings
        )
        inner._withhold([*arguments, *self.names, *self._deferred])
        inner._outer = lambda name: arguments[name]() if name in arguments else self.find(name)
        return inner

    def replay(self, body: list[ast.stmt], keeping: Collection[str] = ()) -> None:
        """Take the names to be as these statements leave them, whatever comes later in the file."""
        for each in self._backlog(self._deferred):
            if not isinstance(each, statements.IMPORTS):
                self._undefer(each)
        self.names.update(self._withheld)
        self._withheld.clear()
        for statement in body:
            names = statements.defined_names(statement)
            is_loaded = statements.holds_definition(statement) and all(name in self.names for name in names)
            if not is_loaded and names.isdisjoint(keeping):
                self.admit([statement])

    def execute(self, statement: ast.stmt) -> None:
        code = ast.Module([_UNEVALUATED_ANNOTATIONS, statement], type_ignores=[])
        exec(self._surroundings.compile(code, self._path), self.names)

    def run_imports(self) -> None:
        """Load everything that the file imports, for registries that are filled as a side effect."""
        for each in self._backlog(self._deferred):
            if isinstance(each, statements.IMPORTS):
                self._catch_up(min(statements.defined_names(each)))
        for module in self._star_imports:
            self._import(module)

    def admit(self, body: Iterable[ast.stmt], *, spare: bool = False) -> None:
        """`spare` statements would not run on import, and serve only for names that nothing else defines."""
        for statement in body:
            if isinstance(statement, statements.IMPORTS):
                for part in statements.one_name_each(statement):
                    self._admit_import(part, spare)
            elif isinstance(statement, ast.If) and statements.never_true_on_import(statement.test):
                self.admit(statement.orelse, spare=spare)
                self.admit(statement.body, spare=True)
            elif not spare and statements.holds_definition(statement):
                self._run(statement)
            else:
                self._defer(statement, spare)

    def _admit_import(self, statement: Any, spare: bool) -> None:
        module = statements.imported_module(statement)
        loaded = sys.modules.get(module)
        if statement.names[0].name == "*":
            self._star_imports += [] if spare else [module]
        elif module == "__future__":
            return
        elif loaded is not None and not spare and not isinstance(loaded, DefinitionsModule):
            self._run(statement)
        else:
            self._defer(statement, spare)

    def _defer(self, statement: ast.stmt, spare: bool) -> None:
        names = statements.defined_names(statement)
        if spare and isinstance(statement, (ast.Assign, ast.ImportFrom)) and any(map(self._is_defined, names)):
            return
        for name in names:
            self._deferred.setdefault(name, []).append(statement)
        self._withhold(names)

    def _undefer(self, statement: ast.stmt) -> None:
        for name in statements.defined_names(statement):
            self._deferred[name].remove(statement)
            if not self._deferred[name]:
                del self._deferred[name]

    def _backlog(self, names: Iterable[str]) -> list[ast.stmt]:
        """The deferred statements about these names, in the file's order."""
        about = dict.fromkeys(each for name in names for each in self._deferred.get(name, ()))
        return sorted(about, key=lambda each: each.lineno)

    def _is_defined(self, name: str) -> bool:
        return name in self.names or self.defers(name)

    def _withhold(self, names: Iterable[str]) -> None:
        for name in names:
            self.names["__builtins__"].pop(name, None)
            if name in self.names and not name.startswith("__"):
                self._withheld[name] = self.names.pop(name)

    def _catch_up(self, name: str) -> None:
        """Run the deferred statements about a name: for a statement of this file, those above it."""
        limit = self._running[-1].lineno if self._running else sys.maxsize
        while True:
            if name in self._withheld:
                self.names.setdefault(name, self._withheld.pop(name))
            about = self._backlog([name])
            if not about or (about[0].lineno > limit and name in self.names):
                return
            self._undefer(about[0])
            self._run(about[0])

    def _run(self, statement: ast.stmt) -> None:
        with self._at(statement):
            try:
                self._execute(statement)
            except Interruption:
                raise
            except BaseException as error:  # libraries derive their own from it
                self._stand_in(statement, error)

    @contextlib.contextmanager
    def _at(self, statement: ast.stmt) -> Iterator[None]:
        self._running.append(statement)
        try:
            with self._surroundings.while_running():
                yield
        finally:
            self._running.pop()

    def _execute(self, statement: ast.stmt) -> None:
        if isinstance(statement, ast.If):
            self.admit(statement.body if self._is_true(statement.test) else statement.orelse)
        elif isinstance(statement, ast.Try):
            self.admit([*self._attempt(statement), *statement.finalbody])
        else:
            for name in statements.defined_names(statement):
                self._supersede(name, statement)
            with own_random_numbers(statement):
                self.execute(statement)

    def _supersede(self, name: str, statement: ast.stmt) -> None:
        """Keep an earlier statement that is still deferred from overwriting what this one binds."""
        for each in self._backlog([name]):
            if each.lineno < statement.lineno and each in self._backlog([name]):
                self._undefer(each)
                if not isinstance(statement, statements.DEFINITIONS) or len(statements.defined_names(each)) > 1:
                    self._run(each)

    def _is_true(self, test: ast.expr) -> bool:
        try:
            return bool(self.evaluate(test))
        except Exception:
            return False

    def evaluate(self, expression: ast.expr) -> Any:
        return eval(compile(ast.Expression(expression), self._path, "eval"), self.names)

    def _attempt(self, block: ast.Try) -> list[ast.stmt]:
        """Run the body of a `try` for real, so that its fallback is taken as it would be. Gives what follows."""
        self._surroundings.inside_try += 1
        try:
            for statement in block.body:
                self._attempt_one(statement)
        except Interruption:
            raise
        except BaseException as error:
            for handler in block.handlers:
                if handler.type is None or isinstance(error, self.evaluate(handler.type)):
                    return handler.body
            raise
        finally:
            self._surroundings.inside_try -= 1
        return block.orelse

    def _attempt_one(self, statement: ast.stmt) -> None:
        with self._at(statement):
            if isinstance(statement, ast.If) and not statements.never_true_on_import(statement.test):
                for inner in statement.body if self.evaluate(statement.test) else statement.orelse:
                    self._attempt_one(inner)
            elif isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
                importlib.import_module(statements.imported_module(statement), self.names["__package__"])
                self.admit([statement])
            elif isinstance(statement, (ast.Raise, ast.Assert)) or statements.defined_names(statement):
                self._execute(statement)

    def _stand_in(self, statement: ast.stmt, error: BaseException) -> None:
        if isinstance(error, ModuleNotFoundError) and error.name:
            self._surroundings.stood_in_for.add(error.name)
            cause = f"{error.name} is not installed"
        elif isinstance(error, StandInUsed):
            cause = error.cause
        elif isinstance(error, NameError):
            cause = f"{os.path.basename(self._path)}:{statement.lineno} needs a value that only a real run has"
        else:
            cause = f"{os.path.basename(self._path)}:{statement.lineno} raises {type(error).__name__}: {error}"
        for name in statements.defined_names(statement) - {*self.names, *self._withheld}:
            is_import = isinstance(statement, statements.IMPORTS)
            self.names[name] = StandIn(name, cause) if is_import else self._invent(name, cause)

    def _invent(self, name: str, cause: str) -> object:
        try:
            return self._surroundings.last_resort(name)
        except KeyError:
            return StandIn(name, cause)

    def _find_global(self, name: str) -> object:
        try:
            return self.find(name)
        except KeyError:
            missing = [module for module in self._star_imports if self._import(module) is None]
            if missing:
                return StandIn(name, f"{missing[0]} cannot be imported")
            return getattr(builtins, name) if hasattr(builtins, name) else self._surroundings.last_resort(name)

    def _find_elsewhere(self, name: str) -> object:
        if self._outer is not None:
            return self._outer(name)
        if "__path__" in self.names and importlib.util.find_spec(f"{self.names['__name__']}.{name}"):
            return importlib.import_module(f"{self.names['__name__']}.{name}")
        for module in map(self._import, reversed(self._star_imports)):
            exported = getattr(module, "__all__", None)
            is_exported = name in exported if isinstance(exported, (list, tuple)) else not name.startswith("_")
            if is_exported and hasattr(module, name):
                return getattr(module, name)
        raise KeyError(name)

    def _import(self, module: str) -> ModuleType | None:
        try:
            with self._surroundings.while_running():
                return importlib.import_module(module, self.names["__package__"])
        except Exception:
            return None
