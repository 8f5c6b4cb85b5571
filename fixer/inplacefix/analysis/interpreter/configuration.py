"""JSON and YAML files that the code opens by name. They say how the project is run, and their switches are varied."""

from __future__ import annotations

import contextlib
import json
import posixpath
import re

from inplacefix.analysis.interpreter import access
from inplacefix.analysis.interpreter.builtins import on_constants
from inplacefix.analysis.interpreter.constants import MAX_ITEMS, MISSING
from inplacefix.analysis.interpreter.core import Args, Body, Frame, Kwargs, Object, Value, argument, known, name_of
from inplacefix.analysis.interpreter.library import External, first_argument, provides
from inplacefix.analysis.interpreter.natives import Native
from inplacefix.analysis.interpreter.unknowns import Setting, setting
from inplacefix.index.configuration import Scalar, yaml_tree

SUFFIXES = (".json", ".yaml", ".yml")
_REFERENCE = re.compile(r"\$\{([\w.]+)\}")
_MAX_DEPTH = 12


class _OpenFile(Object):
    """The open file and its text alike."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.key = hash(name)

    def get(self, frame: Frame, name: str) -> Value:
        return Native(name, lambda frame, args, kwargs: self) if name == "read" else super().get(frame, name)


provides("os.path.join")(on_constants("join", posixpath.join))


@provides("builtins.open")
def _open(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    path = known(frame, args[0]) if args else None
    if type(path) is str and path.endswith(SUFFIXES):
        return _OpenFile(path)
    return External("builtins.open").call(frame, args, kwargs)


def _loader(name: str) -> Body:
    def load(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        file = known(frame, first_argument(frame, args, kwargs))
        path = name_of(file) if isinstance(file, _OpenFile) else file
        table = read(frame, path) if type(path) is str and path.endswith(SUFFIXES) else None
        return as_settings(frame, table) if table else External(name).call(frame, args, kwargs)

    return load


for _name in ("json.load", "json.loads", "yaml.load", "yaml.safe_load", "yaml.full_load", "omegaconf.OmegaConf.load"):
    provides(_name)(_loader(_name))


@provides("omegaconf.OmegaConf.update")
def _update(frame: Frame, args: Args, kwargs: Kwargs) -> None:
    table, (*outer, last) = argument(args, kwargs, 0, "cfg"), str(argument(args, kwargs, 1, "key")).split(".")
    for key in outer:
        table = access.item(frame, table, key)
    access.set_item(frame, table, last, argument(args, kwargs, 2, "value"))


def read(frame: Frame, path: str) -> dict[str, object]:
    """Empty if it cannot be read, or if the pass is to hold under any configuration."""
    state, content = frame.state, None
    if state.reads_configuration and not state.loading and (text := state.project.text_of(frame, path)):
        with contextlib.suppress(ValueError, RecursionError):
            content = json.loads(text) if path.endswith(".json") else yaml_tree(text, posixpath.normpath(path))
    return content if isinstance(content, dict) else {}


def as_settings(frame: Frame, table: dict[str, object]) -> Value:
    """With OmegaConf's references, such as `${model.width}`, resolved."""
    frame.state.decisions.configured = True
    made: dict[int, Value] = {}  # with YAML's aliases, one table can stand in very many places

    def converted(item: object, label: str, depth: int) -> Value:
        if isinstance(item, (dict, list)) and depth < _MAX_DEPTH:
            if id(item) not in made:
                keys = item if isinstance(item, dict) else range(min(len(item), MAX_ITEMS))
                parts = {key: converted(item[key], f"{label}.{key}".lstrip("."), depth + 1) for key in keys}
                made[id(item)] = parts if isinstance(item, dict) else [known(frame, each) for each in parts.values()]
            return made[id(item)]
        value, place = item if isinstance(item, Scalar) else (item, "")
        if isinstance(value, str) and "${" in value:
            target: object = table if depth < _MAX_DEPTH and (reference := _REFERENCE.fullmatch(value)) else ...
            for key in reference[1].split(".") if target is table and reference else ():
                target = target.get(key, ...) if isinstance(target, dict) else ...
            return converted(target, label, depth + 1)
        given = setting(frame, label, value) if value is None or isinstance(value, (int, float, str)) else MISSING
        if given is True and place:  # a switch that is never varied, which a finding names with its line
            given = Setting(hash(("setting", label)), label, True)
            given.place = place
        return frame.state.opaque("configured", label) if given is MISSING else given

    return converted(table, "", 0)
