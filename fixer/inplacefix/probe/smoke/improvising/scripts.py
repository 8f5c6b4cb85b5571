"""Loads the project's files rewritten, and runs them from one entry."""

from __future__ import annotations

import ast
import builtins
import functools
import importlib.machinery
import importlib.util
import linecache
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, Collection

import torch

from ...observing import Instruments
from ...overlay import Overlay
from ...patching import Patches
from ...recording.seeding import make_repeatable, seed_the_unseeded
from ...syntax import dotted
from ...wire.channel import Send
from ...wire.events import Improvised
from ...wire.orders import ImproviseOrder
from ..loading.loader import ProjectLoader
from ..loading.surroundings import OnDemand
from .loops import LoopRun, computes, made_up_arguments
from .operations import GraphError
from .rewriting import HELPER, Forgiving, Steering, helper
from .values import FEW, MadeUp


def improvise(order: ImproviseOrder, send: Send) -> None:
    with Instruments(order.observation, send) as instruments, Patches() as patches:
        make_repeatable(0)
        seed_the_unseeded(0, instruments.user_code)
        project = _RewritingLoader(order, send)
        project.install()
        call = torch.nn.Module.__call__

        def fitted(*args: Any, **kwargs: Any) -> Any:
            return project.operations.layer(call, args[0], args[1:], kwargs)

        patches.replace(torch.nn.Module, "__call__", fitted)
        torch.distributions.Distribution.set_default_validate_args(False)
        project.operations.wire(order.wiring)
        try:
            _enter(project.load(order.file), order.entry, project.operations)
        except GraphError as fault:
            raise fault.__cause__ or fault from None


def _enter(module: ModuleType, entry: str, operations: LoopRun) -> None:
    """A script has run by now. A function or method is called on made-up arguments, as a loop would call it."""
    owner, _, name = entry.rpartition(".")
    if name:
        holder = _with_arguments(getattr(module, owner), operations)() if owner else module
        step = _with_arguments(getattr(holder, name), operations)
        for _ in range(FEW):
            if operations.passes < FEW:
                step()


def _with_arguments(callee: Any, operations: LoopRun) -> Any:
    return functools.partial(operations.call, ("", 0, ""), callee, **made_up_arguments(callee))


class _WithParts(Forgiving):
    """Within the class or function of `entry`, the names in `parts` mean stand-ins."""

    def __init__(self, path: str, steering: Steering, parts: Collection[str], entry: str) -> None:
        super().__init__(path, steering)
        self._parts, self._owner = parts, entry.partition(".")[0]

    def visit(self, node: Any) -> Any:
        is_read = isinstance(node, (ast.Name, ast.Attribute)) and isinstance(node.ctx, ast.Load)
        owners = (getattr(each, "name", None) for each in self._around)
        if is_read and dotted(node) in self._parts and next(filter(None, owners), "") == self._owner:
            return ast.copy_location(helper("part", dotted(node)), node)
        return super().visit(node)


class _RewritingLoader(ProjectLoader):
    def __init__(self, order: ImproviseOrder, send: Send) -> None:
        self._edited = Overlay(order.observation.overlay, send)
        super().__init__(order.setup.root, self._edited, order.setup.texts, MadeUp)
        self._order = order
        self._names: set[str] = set()
        self.operations = LoopRun(self._is_own, send)

    def load(self, file: str) -> ModuleType:
        try:
            return super().load(file)
        except ImportError:  # a library has the name of its folder
            return self._load_as(Path(file).stem, file)

    def create_module(self, spec: Any) -> Any:
        return None

    def exec_module(self, module: Any) -> None:
        path = module.__spec__.origin
        if path in self.loaded:
            sys.modules[module.__name__] = self.loaded[path]
            return
        self.loaded[path] = module
        self._names.add(module.__name__)
        text = self._text(path)
        linecache.cache[path] = (len(text), None, text.splitlines(True), path)
        tree, lines = ast.parse(text, path), self._order.lines.get(path, [])
        original = ast.parse(self._order.originals[path]) if lines else ast.parse("")
        self._edited.add_marks(tree, path)
        steering, is_entry = Steering(original, lines, self._order.loop_lines.get(path, [])), path == self._order.file
        tree = _WithParts(path, steering, self.operations.parts if is_entry else (), self._order.entry).visit(tree)
        module.__builtins__ = OnDemand(self._undefined)
        module.__builtins__.update({HELPER: self.operations, "__import__": self._import})
        exec(compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True), vars(module))

    def _is_own(self, module: str) -> bool:
        """Or the probe's, which wraps some of torch, and in whose frames a namedtuple is made."""
        return module in self._names or module.startswith(__name__.rsplit(".", 3)[0])

    def _undefined(self, name: str) -> MadeUp:
        self.operations.say(Improvised(mistake=f"NameError: name {name!r} is not defined"))
        return MadeUp(name)

    def _import(self, name: str, scope: Any = None, local: Any = None, wanted: Any = (), level: int = 0) -> Any:
        """Other libraries are not loaded, even where they are installed: they would only be slow to do nothing."""
        top = name.partition(".")[0]
        if level or self._is_at_hand(top):
            return builtins.__import__(name, scope, local, wanted, level)
        self.operations.say(Improvised(package=top))
        return MadeUp(top)

    def _is_at_hand(self, top: str) -> bool:
        if top in self._names or computes(top) or top in sys.builtin_module_names:
            return True
        spec = importlib.util.find_spec(top)
        if spec is None:
            return False
        place = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
        return not {"site-packages", "dist-packages"}.intersection(Path(place).parts)
