"""Turns a plan's expressions into objects."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import itertools
from typing import Any, Callable, Mapping

import torch

from ..overlay import Overlay
from ..wire.orders import SmokeSetup
from ..wire.plans import Plan
from . import vocabulary
from .excerpts import Excerpt
from .loading.loader import ProjectLoader
from .loading.surroundings import OnDemand
from .shapes import Shape, rewrite
from .tensors import random_tensor


class AnyConfig(dict):  # type: ignore[type-arg]
    """A configuration that has every attribute and key which is asked of it."""

    def __init__(self, scope: Scope, given: Mapping[Any, Any]) -> None:
        super().__init__(given)
        vars(self)["_scope"] = scope

    def __missing__(self, key: Any) -> Any:
        if not isinstance(key, str):
            raise KeyError(key)
        self[key] = value = self._scope.field(key)
        if isinstance(value, AnyConfig):
            value.update({name: each for name, each in self.items() if not isinstance(each, dict)})
        return value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def __bool__(self) -> bool:
        return True

    def __deepcopy__(self, memo: object) -> AnyConfig:
        return self.copy()

    def copy(self) -> AnyConfig:
        return AnyConfig(self._scope, self)

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self or key in self._scope.seen else default


class Scope:
    """A project's definitions, with the few names that expressions may use beside those of their file."""

    def __init__(self, setup: SmokeSetup, overlay: Overlay) -> None:
        self.project = ProjectLoader(setup.root, overlay, setup.texts, self._last_resort)
        self.project.install()
        self.device, self.seen = setup.device, setup.seen
        self.fields: dict[str, str] = {}  # what configurations have been asked for, with the answers
        self.route_functions: Any = None  # those of a piece, which are rewritten once
        self._file = ""
        self._helpers = {"torch": torch, "nn": torch.nn, "device": self.device, "AnyConfig": self._config}
        self._helpers.update(from_file=self.project.load, excerpt=functools.partial(Excerpt, self.project))
        self._helpers.update(configured=overlay.is_still_on)

    def enter(self, plan: Plan) -> None:
        self._file, self.fields = plan.file, dict(plan.fields)
        self.project.load(plan.file)
        if plan.imports_everything:
            self.project.import_everything()

    def evaluate(self, expression: str, tensor: Callable[[Shape, int], Any] | None = None) -> Any:
        """`tensor` supplies each tensor that the expression names, given its place among them."""
        places = itertools.count()
        code = rewrite(expression, lambda shape: f"_tensor(_shape({str(shape)!r}), {next(places)})")
        names = {"__builtins__": OnDemand(self._find), "_shape": Shape.parse, "_tensor": tensor or self._constant}
        value = eval(code, names)
        return value.to(self.device) if isinstance(value, torch.nn.Module) and self.device != "cpu" else value

    def field(self, name: str) -> Any:
        return self.evaluate(self.fields.setdefault(name, self.field_values(name)[0]))

    def field_values(self, name: str) -> list[str]:
        return vocabulary.setting_values(name, seen=self.seen.get(name, ()))

    def _constant(self, shape: Shape, place: int) -> Any:
        return random_tensor(shape.flagged("nograd"), f"constant {place}", self.device)

    def _find(self, name: str) -> Any:
        if name in self._helpers:
            return self._helpers[name]
        with contextlib.suppress(AttributeError):
            return getattr(self.project.load(self._file), name)
        if importlib.util.find_spec(name) is None:
            raise NameError(f"{self._file} defines no {name!r}")
        return importlib.import_module(name)

    def _config(self, *given: Mapping[Any, Any], **named: Any) -> AnyConfig:
        return AnyConfig(self, dict(*given, **named))

    def _last_resort(self, name: str) -> object:
        """For the globals that a script's `main()` sets."""
        if name.lower() == "device":
            return torch.device(self.device)
        if vocabulary.is_config_name(name):
            return self._config()
        raise KeyError(name)
