"""Imports the project's files as definitions only, from the text that is under test."""

from __future__ import annotations

import argparse
import ast
import contextlib
import importlib
import importlib.machinery
import importlib.util
import linecache
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Iterator, Mapping, NoReturn, Sequence

import torch

from ...overlay import Overlay
from ...patching import Patches
from . import statements, weights
from .definitions import Definitions, DefinitionsModule
from .surroundings import Surroundings

_PathFinder = importlib.machinery.PathFinder
_parse_known_args = argparse.ArgumentParser.parse_known_args


class ProjectLoader:
    """The finder and loader of everything under a root. Installed packages are imported as usual."""

    def __init__(
        self, root: str, overlay: Overlay, texts: Mapping[str, str], last_resort: Callable[[str], object]
    ) -> None:
        self.root = Path(root)
        self.loaded: dict[str, DefinitionsModule] = {}
        self.loading = 0
        self.surroundings = Surroundings(overlay.compile, self._while_loading, last_resort, set())
        self._overlay = overlay
        self._texts = texts
        self._installed = tuple(os.path.join(entry, "") for entry in sys.path if entry and entry != root)
        self._spare_folders = _SpareFolders(self)
        self._imports_everything = False

    def install(self) -> None:
        sys.meta_path.insert(sys.meta_path.index(_PathFinder), self)
        sys.meta_path.append(self._spare_folders)
        sys.argv[1:] = []
        argparse.ArgumentParser.parse_known_args = _parse_defaults  # type: ignore[method-assign,assignment]

    def load(self, file: str) -> ModuleType:
        """Load a file under the name by which its own imports work."""
        path = self.root / file
        if str(path) in self.loaded:
            return self.loaded[str(path)]
        top = _import_root(path, self.tree(file), self.root)
        if str(top) not in sys.path:
            sys.path.insert(0, str(top))
        self._spare_folders.add(path)
        parts = path.with_suffix("").relative_to(top).parts
        if not isinstance(sys.modules.get(parts[0]), (DefinitionsModule, type(None))) and len(parts) > 1:
            _forget(parts[0], top)
        if len(parts) > 1:
            importlib.import_module(".".join(parts[:-1]))
        return self.loaded.get(str(path)) or self._load_as(".".join(parts), str(path))

    def tree(self, file: str) -> ast.Module:
        path = str(self.root / file)
        return ast.parse(self._text(path), path)

    def import_everything(self) -> None:
        """From now on follow every import, used or not."""
        self._imports_everything = True
        for module in list(self.loaded.values()):
            module.__definitions__.run_imports()

    def owns(self, path: str) -> bool:
        if path.startswith(os.path.join(self.root, "")):
            return "site-packages" not in path[len(str(self.root)) :]
        return not path.startswith(self._installed) and "site-packages" not in path

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> Any:
        spec = _PathFinder.find_spec(name, path)
        if spec is None or not (spec.origin or "").endswith(".py") or not self.owns(os.path.abspath(spec.origin or "")):
            return None
        spec.origin, spec.loader = os.path.abspath(spec.origin or ""), self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: Any) -> ModuleType:
        return DefinitionsModule(spec.name)

    def exec_module(self, module: Any) -> None:
        path = module.__spec__.origin
        if path in self.loaded:  # one file under two names must not give two copies of its classes
            sys.modules[module.__name__] = self.loaded[path]
            return
        text = self._text(path)
        body = ast.parse(text, path).body
        if self.surroundings.inside_try:
            _require_imports(body)
        linecache.cache[path] = (len(text), None, text.splitlines(True), path)
        module.__definitions__ = Definitions(vars(module), path, self.surroundings)
        self.loaded[path] = module
        module.__definitions__.admit(body)
        if self._imports_everything:
            module.__definitions__.run_imports()

    def _load_as(self, name: str, path: str) -> ModuleType:
        spec = importlib.util.spec_from_file_location(name, path, loader=self)  # type: ignore[arg-type]
        assert spec is not None
        module = importlib.util.module_from_spec(spec)
        sys.modules.setdefault(name, module)
        self.exec_module(module)
        return module

    def _text(self, path: str) -> str:
        text = self._overlay.text(path) or self._texts.get(path)
        if text is not None:
            return text
        data = Path(path).read_bytes()
        try:
            return importlib.util.decode_source(data)
        except (SyntaxError, UnicodeDecodeError):  # Python accepts stray bytes in comments
            return data.decode("utf-8", "replace")

    @contextlib.contextmanager
    def _while_loading(self) -> Iterator[None]:
        self.loading += 1
        try:
            if self.loading > 1:
                yield
            else:
                with Patches() as patches, torch.enable_grad():
                    patches.replace(torch.autograd, "backward", _refuse_training)
                    yield
        finally:
            self.loading -= 1
            weights.skip_downloads_of_libraries()


class _SpareFolders:
    """Finds what a script would find through its own folder or a `PYTHONPATH`, after every other finder failed."""

    def __init__(self, project: ProjectLoader) -> None:
        self._project = project
        self._folders = [str(project.root), str(project.root / "src"), str(project.root / "lib")]

    def add(self, file: Path) -> None:
        inside = [folder for folder in file.parents if self._project.root in folder.parents]
        self._folders[:0] = map(str, inside)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> Any:
        if path is not None:
            return None
        spec = self._project.find_spec(name, self._folders) or _PathFinder.find_spec(name, self._folders)
        if spec is not None and spec.loader is None:  # a namespace package looks for itself on sys.path again
            spec.submodule_search_locations = list(spec.submodule_search_locations or ())
        return spec


def _import_root(path: Path, tree: ast.Module, root: Path) -> Path:
    """The folder from which most of a file's imports resolve; on a tie, the one just above its package."""
    imports = [node for node in tree.body if isinstance(node, statements.IMPORTS)]
    modules = [statements.imported_module(node) for node in imports]
    depth = max((len(module) - len(module.lstrip(".")) for module in modules), default=0)
    folders = list(path.parents)[depth:]
    above_package = next((folder for folder in folders if not (folder / "__init__.py").exists()), folders[-1])

    def resolved(folder: Path) -> int:
        places = (folder.joinpath(*module.split(".")) for module in modules if not module.startswith("."))
        return sum(place.is_dir() or place.with_suffix(".py").is_file() for place in places)

    return max([above_package, *(folder for folder in folders if root in (folder, *folder.parents))], key=resolved)


def _forget(package: str, top: Path) -> None:
    """Let a folder of the project take a name that a library holds, such as `code`."""
    if str(top / package) not in getattr(sys.modules[package], "__path__", ()):
        spec = _PathFinder.find_spec(package, [str(top)])
        del sys.modules[package]
        if spec is not None and spec.loader is None:  # with no __init__.py, it would lose to the library
            sys.modules[package] = ModuleType(package)
            sys.modules[package].__path__ = [str(top / package)]


def _require_imports(body: list[ast.stmt]) -> None:
    """Fail as the real import would, so that the `except` around it is taken."""
    for statement in body:
        if isinstance(statement, statements.IMPORTS):
            package = statements.imported_module(statement).partition(".")[0]
            if package and package not in sys.modules and importlib.util.find_spec(package) is None:
                raise ModuleNotFoundError(f"No module named {package!r}", name=package)


def _refuse_training(*args: object, **kwargs: object) -> NoReturn:
    raise RuntimeError("a statement that trains is no definition")


def _parse_defaults(parser: argparse.ArgumentParser, *args: Any, **kwargs: Any) -> Any:
    """A model may read the global `args`, and there is no command line to parse."""
    for action in parser._actions:
        action.required = False
    return _parse_known_args(parser, *args, **kwargs)
