"""The values that a project gives its models: at call sites, as argparse defaults and in configuration files."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from inplacefix.index.configuration import configured_values, literal
from inplacefix.index.project import Index
from inplacefix.index.syntax import Nodes, last_name, root_name
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.smoke.outline import Outline

_MOST_CALLING_FILES = 4


class Catalogue:
    def __init__(self, workspace: Workspace) -> None:
        self._index = Index(workspace)
        self.outline = Outline(self._index)

    @cached_property
    def values(self) -> dict[str, list[str]]:
        """The first few for each name, as Python."""
        return {name: values[:3] for name, values in configured_values(self._index).items()}

    def settings_at_calls(self, path: Path, name: str) -> list[dict[str, str]]:
        """The arguments, by name, that each call of a class passes as literals or as options with a default."""
        parameters = next((each.parameters for each in self._index.classes_named(name) if each.path == path), ())
        found = []
        for call in self._calls(path, name):
            passed = [*zip(parameters, call.args, strict=False), *((each.arg, each.value) for each in call.keywords)]
            settings = {key: text for key, node in passed if key and (text := self._value_of(node))}
            if settings not in found:
                found.append(settings)
        return found

    def _calls(self, home: Path, name: str) -> Iterator[ast.Call]:
        namesakes = {each.path for each in self._index.classes_named(name)} - {home}
        trees = (tree for path, tree in self._index.trees(f"{name}(") if path not in namesakes)
        calls = ([each for each in Nodes(tree).of(ast.Call) if last_name(each) == name] for tree in trees)
        return chain.from_iterable(islice(filter(None, calls), _MOST_CALLING_FILES))

    def _value_of(self, node: ast.expr) -> str | None:
        key = node.attr if isinstance(node, ast.Attribute) else getattr(getattr(node, "slice", None), "value", None)
        if isinstance(key, str) and root_name(node) != "self":
            return next(iter(self.values.get(key, ())), None)
        return None if (value := literal(node)) is ... else repr(value)
