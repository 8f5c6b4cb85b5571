"""The values that a project sets by name: argparse defaults, and the entries of its configuration files."""

from __future__ import annotations

import ast
import configparser
import contextlib
import json
import math
import re
import tomllib
from collections import ChainMap
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from inplacefix.index.project import Index
from inplacefix.index.syntax import Nodes, constant, last_name, tree_of
from inplacefix.sources.source_file import UnreadableSource

_Entries = Iterator[tuple[str, object]]
_FOLDERS = ("", "conf*/", "cfg*/", "option*/", "conf*/*/")
_NAMES_A_CONFIG = re.compile(r"conf|cfg|opt|param|setting|^args|default")
_WORD = re.compile(r"[\w.-]+")
_SPELLED = {
    "true": True,
    "false": False,
    "yes": True,
    "no": False,
    "on": True,
    "off": False,
    "null": None,
    "none": None,
    "~": None,
    "": None,
}
_MOST_FILES = 40
_LARGEST_FILE = 100_000


def configured_values(index: Index) -> dict[str, list[str]]:
    """By name, as Python: argparse defaults first. Only numbers, lists of them, switches and single words count."""
    options = (_option_defaults(tree) for _, tree in index.trees("add_argument"))
    found: dict[str, dict[str, None]] = {}
    for name, value in chain(*islice(options, _MOST_FILES), *islice(_configurations(index), _MOST_FILES)):
        if _is_simple(value):
            found.setdefault(name.replace("-", "_"), {})[repr(value)] = None
    return {name: list(values) for name, values in found.items()}


class Scalar(NamedTuple):
    """A value in a YAML file."""

    value: object
    place: str  # "conf/model.yaml:9"


def yaml_tree(text: str, name: str) -> object:
    """Dicts and lists of `Scalar`s; None if the text is no YAML, or too large."""
    import yaml

    class Loader(yaml.BaseLoader):
        def construct_scalar(self, node: yaml.ScalarNode) -> Any:
            value = super().construct_scalar(node)
            return Scalar(value if node.style else _typed(value), f"{name}:{node.start_mark.line + 1}")

        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
            pairs: dict[Any, Any] = super().construct_mapping(node, deep)
            table = {key.value: value for key, value in pairs.items()}
            merged = table.pop("<<", [])
            bases = [each for each in (merged if type(merged) is list else [merged]) if isinstance(each, dict)]
            return dict(ChainMap(table, *bases))

    try:
        return next(yaml.load_all(text, Loader), None) if len(text) < _LARGEST_FILE else None
    except (yaml.YAMLError, TypeError):
        return None


def load(path: Path) -> object:
    """A configuration file's content; None if it cannot be read. All the scalars of YAML and INI are strings."""
    with contextlib.suppress(OSError, ValueError, RecursionError, configparser.Error):
        if path.suffix in _PARSERS and path.is_file() and path.stat().st_size < _LARGEST_FILE:
            return _PARSERS[path.suffix](path.read_text("utf-8-sig", "replace"))
    return None


def literal(node: ast.expr) -> object:
    """The value of a literal; `...` for anything else."""
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return ...


def _yaml(text: str) -> object:
    import yaml

    try:  # this loader builds no objects and passes over tags, which each framework defines for itself
        return next(yaml.load_all(text, yaml.BaseLoader), None)
    except yaml.YAMLError:
        return None


def _ini(text: str) -> object:
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#", ";"))
    parser.read_string(text)
    return [dict(section) for section in parser.values()]


_PARSERS: dict[str, Callable[[str], object]] = {
    ".json": json.loads, ".toml": tomllib.loads, ".yaml": _yaml, ".yml": _yaml, ".ini": _ini, ".cfg": _ini,
}  # fmt: skip


def _option_defaults(tree: ast.Module) -> _Entries:
    calls = (call for call in Nodes(tree).of(ast.Call) if last_name(call) == "add_argument")
    for call in sorted(calls, key=lambda call: call.lineno):
        given = {each.arg: literal(each.value) for each in call.keywords}
        implied = {"store_true": False, "store_false": True}.get(str(given.get("action")))
        flags = [flag[2:] for flag in map(constant, call.args) if isinstance(flag, str) and flag.startswith("--")]
        yield from ((flag, given.get("default", implied)) for flag in flags[:1])


def _configurations(index: Index) -> Iterator[_Entries]:
    for path in chain(*(sorted(index.workspace.root.glob(f"{folder}*")) for folder in _FOLDERS)):
        if content := load(path):
            yield _entries(content, path.suffix not in (".json", ".toml"), set())
    for path, source in index.sources.items():
        if _NAMES_A_CONFIG.search(path.stem) and "nn.Module" not in source.text and len(source.text) < _LARGEST_FILE:
            with contextlib.suppress(UnreadableSource):
                bindings = sorted(Nodes(tree_of(source)).bindings(), key=lambda each: each[1].lineno)
                yield ((name, literal(value)) for name, value in bindings if name)


def _entries(content: object, is_untyped: bool, seen: set[int]) -> _Entries:
    """At any depth. With YAML's aliases, one table can stand in very many places."""
    if isinstance(content, (dict, list)) and id(content) not in seen:
        seen.add(id(content))
        for name, value in content.items() if isinstance(content, dict) else (("", each) for each in content):
            yield from [(name, _typed(value) if is_untyped else value)] if name else ()
            yield from _entries(value, is_untyped, seen)


def _typed(value: object) -> object:
    """A number is read as Python does, because YAML's own rules make a string of `1e-4`."""
    if isinstance(value, list):
        return [_typed(each) if isinstance(each, str) else None for each in value]
    if not isinstance(value, str):
        return None
    for read in (json.loads, float):
        with contextlib.suppress(ValueError, RecursionError):
            return read(value)
    return _SPELLED.get(value.lower(), value)


def _is_simple(value: object) -> bool:
    if isinstance(value, str):
        return _WORD.fullmatch(value) is not None
    numbers = value if isinstance(value, list) else [value]
    return bool(numbers) and all(isinstance(each, (int, float)) and abs(each) < math.inf for each in numbers)
