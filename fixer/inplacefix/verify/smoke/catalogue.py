"""The values that a project gives its models: at call sites, as argparse defaults and in configuration files."""

from __future__ import annotations

import ast
import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from inplacefix.probe.smoke.guessing.vocabulary import unique
from inplacefix.probe.smoke.loading.statements import dotted
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.smoke.outline import Outline

_LITERAL = r"""(-?\d[\d.e-]*|[Tt]rue|[Ff]alse|'[\w.-]+'|"[\w.-]+"|\[[\d., ]+\])"""
_OPTION = re.compile(rf"""add_argument\([^)]*?['"]--([\w-]+)['"][^)]*?default\s*=\s*{_LITERAL}""")
_SWITCH = re.compile(r"""add_argument\([^)]*?['"]--([\w-]+)['"][^)]*?store_(true|false)""")
_ENTRY = re.compile(rf"""(\w+)['"]?[ \t]*[:=][ \t]*(?:\w+ = )?{_LITERAL}[ \t]*(?=[,}})#\r\n]|\Z)""")
_BARE_WORD = re.compile(r"^[ \t]*(\w+):[ \t]+([A-Za-z_][\w-]*)[ \t]*\r?$", re.MULTILINE)
_CONFIG_FOLDERS = ("", "conf*/", "cfg*/", "option*/", "conf*/*/")
_CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".toml")
_NAMES_A_CONFIG = re.compile(r"conf|cfg|opt|param|setting|^args|default")
_MOST_FILES = 40
_LARGEST_CONFIG = 100_000


class Catalogue:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @cached_property
    def outline(self) -> Outline:
        return Outline(self._texts)

    @cached_property
    def values(self) -> dict[str, list[str]]:
        """By name: argparse defaults first, then the entries of configuration files."""
        found = defaultdict(list)
        for text in islice((each for each in self._texts.values() if "add_argument" in each), _MOST_FILES):
            switches = [(name, str(stored == "false")) for name, stored in _SWITCH.findall(text)]
            for name, value in (*_OPTION.findall(text), *switches):
                found[name.replace("-", "_")].append(value)
        for text in islice(self._configurations(), _MOST_FILES):
            words = [(name, repr(word)) for name, word in _BARE_WORD.findall(text) if word not in ("null", "None")]
            for name, value in (*_ENTRY.findall(text), *words):
                found[name].append(value)
        return {name: unique(filter(None, map(_as_python, values)))[:3] for name, values in found.items()}

    def settings_at_calls(self, path: Path, name: str) -> list[dict[str, str]]:
        """The arguments, by name, that each call of a class passes as literals or as options with a default."""
        parameters = self._parameters(path, name)
        found = []
        for call in self._calls(path, name):
            passed = [*zip(parameters, call.args, strict=False), *((each.arg, each.value) for each in call.keywords)]
            settings = {key: text for key, node in passed if key and (text := self._value_of(node))}
            if settings not in found:
                found.append(settings)
        return found

    @cached_property
    def _texts(self) -> dict[Path, str]:
        texts = {}
        for path in self._workspace.project_files:
            with contextlib.suppress(UnreadableSource):
                texts[path] = self._workspace.source(path).text
        return texts

    def _configurations(self) -> Iterator[str]:
        for folder in _CONFIG_FOLDERS:
            for path in sorted(self._workspace.root.glob(f"{folder}*")):
                with contextlib.suppress(OSError):
                    if path.suffix in _CONFIG_SUFFIXES and path.is_file() and path.stat().st_size < _LARGEST_CONFIG:
                        yield path.read_text("utf-8", "replace")
        for path, text in self._texts.items():
            if _NAMES_A_CONFIG.search(path.stem) and "nn.Module" not in text and len(text) < _LARGEST_CONFIG:
                yield text

    def _nodes(self, path: Path) -> Iterator[ast.AST]:
        with contextlib.suppress(UnreadableSource):
            yield from ast.walk(self._workspace.source(path).tree)

    def _calls(self, home: Path, name: str) -> Iterator[ast.Call]:
        call = re.compile(rf"(?<!class )\b{re.escape(name)}\(")
        namesake = re.compile(rf"^class {re.escape(name)}\b", re.MULTILINE)
        texts = ((path, text) for path, text in self._texts.items() if name in text and call.search(text))
        for path in islice((path for path, text in texts if path == home or not namesake.search(text)), 4):
            calls = (node for node in self._nodes(path) if isinstance(node, ast.Call))
            yield from (each for each in calls if dotted(each.func).rpartition(".")[2] == name)

    def _parameters(self, path: Path, name: str) -> list[str]:
        classes = (node for node in self._nodes(path) if isinstance(node, ast.ClassDef) and node.name == name)
        methods = (each for owner in classes for each in owner.body if isinstance(each, ast.FunctionDef))
        return next(
            ([each.arg for each in method.args.args[1:]] for method in methods if method.name == "__init__"), []
        )

    def _value_of(self, node: ast.expr) -> str | None:
        key = node.attr if isinstance(node, ast.Attribute) else getattr(getattr(node, "slice", None), "value", None)
        if isinstance(key, str) and not dotted(node).startswith("self."):
            return next(iter(self.values.get(key, ())), None)
        return _as_python(ast.unparse(node))


def _as_python(text: str) -> str | None:
    text = {"true": "True", "false": "False", "'true'": "True", "'false'": "False"}.get(text.lower(), text)
    try:
        return repr(ast.literal_eval(text))
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return None
