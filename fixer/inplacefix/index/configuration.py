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
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from inplacefix.index.project import Index
from inplacefix.index.syntax import Nodes, constant, last_name, tree_of
from inplacefix.sources import json_spans
from inplacefix.sources.source_file import CONFIGURATION_SUFFIXES, SourceFile, UnreadableSource

Table = dict[str, object]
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
    """A value in a YAML or JSON file. An alias of one has the place of the alias."""

    value: object
    text: str  # without quotes
    start: int  # in the file's text, after any anchor
    end: int
    file: Path


def table_of(source: SourceFile) -> Table:
    """A YAML or JSON file as dicts and lists of `Scalar`s, which no caller may change. Empty if it is no table."""
    return _table(source.path, source.text) if len(source.text) < _LARGEST_FILE else {}


def load(path: Path) -> object:
    """A configuration file's content; None if it cannot be read."""
    with contextlib.suppress(UnreadableSource, ValueError, RecursionError, configparser.Error):
        if path.suffix in CONFIGURATION_SUFFIXES:
            return table_of(SourceFile.read(path))
        if path.suffix in _PARSERS and len(text := SourceFile.read(path).text) < _LARGEST_FILE:
            return _PARSERS[path.suffix](text)
    return None


def literal(node: ast.expr) -> object:
    """The value of a literal; `...` for anything else."""
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return ...


@lru_cache(256)
def _table(path: Path, text: str) -> Table:
    content = None
    with contextlib.suppress(ValueError, RecursionError):
        if path.suffix != ".json":
            content = _yaml(path, text)
        elif isinstance(json.loads(text), dict):
            content = _json(path, text, range(text.index("{"), len(text)))
    return content if isinstance(content, dict) else {}


def _json(path: Path, text: str, span: range) -> object:
    if text[span.start] == "{":
        return {key: _json(path, text, each) for key, each in json_spans.members(text, span.start).items()}
    if text[span.start] == "[":
        return [_json(path, text, each) for each in json_spans.elements(text, span.start)]
    spelling = text[span.start : span.stop]
    return Scalar(json.loads(spelling), spelling.strip('"'), span.start, span.stop, path)


def _yaml(path: Path, text: str) -> object:
    import yaml

    class Loader(yaml.BaseLoader):
        """It builds no objects and passes over tags, which each framework defines for itself."""

        def compose_node(self, parent: Any, index: Any) -> Any:
            event = self.peek_event()  # type: ignore[no-untyped-call]
            start, end = event.start_mark.index, event.end_mark.index
            node = super().compose_node(parent, index)
            if not isinstance(node, yaml.ScalarNode):
                return node
            if isinstance(event, yaml.AliasEvent):
                scalar = node.value._replace(start=start, end=end)
            else:
                is_string = node.style or (event.tag or "").endswith(":str")
                start = end - len(node.value) - 2 * bool(node.style)  # right for all that is on one line
                scalar = Scalar(node.value if is_string else _typed(node.value), node.value, start, end, path)
                node.value = scalar
            return yaml.ScalarNode(node.tag, scalar)

        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
            pairs: dict[Any, Any] = super().construct_mapping(node, deep)
            table = {key.text: value for key, value in pairs.items()}
            merged = table.pop("<<", [])
            bases = [each for each in (merged if type(merged) is list else [merged]) if isinstance(each, dict)]
            return dict(ChainMap(table, *bases))

    with contextlib.suppress(yaml.YAMLError, TypeError):
        return next(yaml.load_all(text, Loader), None)
    return None


def _ini(text: str) -> object:
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#", ";"))
    parser.read_string(text)
    return [{name: _typed(value) for name, value in section.items()} for section in parser.values()]


_PARSERS: dict[str, Callable[[str], object]] = {".toml": tomllib.loads, ".ini": _ini, ".cfg": _ini}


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
            yield _entries(content, set())
    for path, source in index.sources.items():
        if _NAMES_A_CONFIG.search(path.stem) and "nn.Module" not in source.text and len(source.text) < _LARGEST_FILE:
            with contextlib.suppress(UnreadableSource):
                bindings = sorted(Nodes(tree_of(source)).bindings(), key=lambda each: each[1].lineno)
                yield ((name, literal(value)) for name, value in bindings if name)


def _entries(content: object, seen: set[int]) -> _Entries:
    """At any depth. With YAML's aliases, one table can stand in very many places."""
    if isinstance(content, (dict, list)) and id(content) not in seen:
        seen.add(id(content))
        for name, value in content.items() if isinstance(content, dict) else (("", each) for each in content):
            yield from [(name, list(map(_plain, value)) if isinstance(value, list) else _plain(value))] if name else ()
            yield from _entries(value, seen)


def _plain(value: object) -> object:
    return value.value if isinstance(value, Scalar) else value


def _typed(value: str) -> object:
    """A number is read as Python does, because YAML's own rules make a string of `1e-4`."""
    for read in (json.loads, float):
        with contextlib.suppress(ValueError, RecursionError):
            return read(value)
    return _SPELLED.get(value.lower(), value)


def _is_simple(value: object) -> bool:
    if isinstance(value, str):
        return _WORD.fullmatch(value) is not None
    numbers = value if isinstance(value, list) else [value]
    return bool(numbers) and all(isinstance(each, (int, float)) and abs(each) < math.inf for each in numbers)
