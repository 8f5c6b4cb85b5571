"""JSON and YAML files that the code opens by name. They say how the project is run, and their switches are varied."""

from __future__ import annotations

import posixpath
import re
from pathlib import PurePosixPath

from inplacefix.analysis.interpreter import access
from inplacefix.analysis.interpreter.builtins import on_constants
from inplacefix.analysis.interpreter.constants import MAX_ITEMS, MISSING, Missing
from inplacefix.analysis.interpreter.core import Args, Body, Frame, Kwargs, Object, Value, argument, known, name_of
from inplacefix.analysis.interpreter.decisions import Answer
from inplacefix.analysis.interpreter.library import External, first_argument, provides
from inplacefix.analysis.interpreter.natives import Native
from inplacefix.analysis.interpreter.unknowns import Setting, Unknown, setting
from inplacefix.findings import Span
from inplacefix.index.configuration import Scalar, Table, table_of
from inplacefix.sources.source_file import CONFIGURATION_SUFFIXES, SourceFile

_REFERENCE = re.compile(r"\$\{([\w.]+)\}")
_MAX_DEPTH = 12


class FileFlag(Setting):
    """A key that is true or false."""

    def __init__(self, label: str, value: bool, scalar: Scalar, source: SourceFile, name: str) -> None:
        super().__init__(hash(("setting", label)), label, value)
        self.span = Span(source.path, *source.position(scalar.start), *source.position(scalar.end))
        self.file_name = name  # as the code spells it
        self.is_varied = True

    def _offer(self, frame: Frame, value: Answer) -> None:
        frame.state.decisions.configured = True
        if self.is_varied:
            super()._offer(frame, value)


class _OpenFile(Object):
    """The open file and its text alike."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.key = hash(name)

    def get(self, frame: Frame, name: str) -> Value:
        return Native(name, lambda frame, args, kwargs: self) if name == "read" else super().get(frame, name)


class _Path(Unknown):
    """A `pathlib.Path` whose parts are known."""

    def __init__(self, *parts: str) -> None:
        self.path = PurePosixPath(*parts)
        super().__init__(hash(self.path))
        self.origin = "pathlib.Path"

    def get(self, frame: Frame, name: str) -> Value:
        if name == "parent":
            return _Path(str(self.path.parent))
        if name in ("resolve", "absolute", "expanduser", "joinpath", "with_name"):
            start = str(self.path.parent if name == "with_name" else self.path)
            return Native(name, lambda frame, args, kwargs: _path(frame, (start, *args), {}))
        if name in ("open", "read_text", "read_bytes") and self.path.suffix in CONFIGURATION_SUFFIXES:
            return Native(name, lambda frame, args, kwargs: _OpenFile(str(self.path)))
        return super().get(frame, name)

    def binary(self, frame: Frame, operator: str, other: Value, reflected: bool) -> Value | Missing:
        if operator == "truediv":
            return _path(frame, (other, self) if reflected else (self, other), {})
        return super().binary(frame, operator, other, reflected)


@provides("pathlib.Path")
def _path(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    parts = [part for each in args if (part := _file_name(frame, each))]
    return _Path(*parts) if len(parts) == len(args) else External("pathlib.Path").call(frame, args, kwargs)


def _file_name(frame: Frame, value: Value) -> str:
    """Empty if it is not known."""
    value = known(frame, value)
    if isinstance(value, _Path | _OpenFile):
        return str(value.path) if isinstance(value, _Path) else value.name
    if name_of(value) == "undefined.__file__":
        return frame.namespace.path.as_posix()
    return value if type(value) is str else ""


provides("os.path.join")(on_constants("join", posixpath.join))


@provides("builtins.open")
def _open(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    if args and (path := _file_name(frame, args[0])).endswith(CONFIGURATION_SUFFIXES):
        return _OpenFile(path)
    return External("builtins.open").call(frame, args, kwargs)


def _loader(name: str) -> Body:
    def load(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        files = Files(frame)
        table = files.read(_file_name(frame, first_argument(frame, args, kwargs)))
        return files.as_settings(table) if table else External(name).call(frame, args, kwargs)

    return load


for _name in ("json.load", "json.loads", "yaml.load", "yaml.safe_load", "yaml.full_load", "omegaconf.OmegaConf.load"):
    provides(_name)(_loader(_name))


@provides("omegaconf.OmegaConf.update")
def _update(frame: Frame, args: Args, kwargs: Kwargs) -> None:
    table, (*outer, last) = argument(args, kwargs, 0, "cfg"), str(argument(args, kwargs, 1, "key")).split(".")
    for key in outer:
        table = access.item(frame, table, key)
    access.set_item(frame, table, last, argument(args, kwargs, 2, "value"))


class Files:
    """Those that make up one configuration."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self.sources: dict[str, SourceFile] = {}  # by the name that the code gives

    def read(self, name: str) -> Table:
        """Empty if it cannot be read, or if the pass is to hold under any configuration."""
        state = self._frame.state
        is_wanted = name.endswith(CONFIGURATION_SUFFIXES) and state.reads_configuration and not state.loading
        if not (is_wanted and (source := state.project.opened(self._frame, name))):
            return {}
        self.sources[name] = source
        return table_of(source)

    def as_settings(self, table: Table) -> Value:
        """With OmegaConf's references, such as `${model.width}`, resolved."""
        frame = self._frame
        frame.state.decisions.configured = True
        made: dict[int, Value] = {}  # with YAML's aliases, one table can stand in very many places

        def converted(item: object, label: str, depth: int, written: Scalar | None = None) -> Value:
            if isinstance(item, (dict, list)) and depth < _MAX_DEPTH:
                if id(item) not in made:
                    keys = item if isinstance(item, dict) else range(min(len(item), MAX_ITEMS))
                    parts = {key: converted(item[key], f"{label}.{key}".lstrip("."), depth + 1) for key in keys}
                    is_table = isinstance(item, dict)
                    made[id(item)] = parts if is_table else [known(frame, each) for each in parts.values()]
                return made[id(item)]
            if not isinstance(item, Scalar):
                return frame.state.opaque("configured", label)
            if isinstance(item.value, str) and "${" in item.value:
                reference = _REFERENCE.fullmatch(item.value) if depth < _MAX_DEPTH else None
                target: object = table if reference else None
                for key in reference[1].split(".") if reference else ():
                    target = target.get(key) if isinstance(target, dict) else None
                return converted(target, label, depth + 1, written or item)
            return self._setting(label, item.value, written or item)

        return converted(table, "", 0)

    def _setting(self, label: str, value: object, written: Scalar) -> Value:
        frame = self._frame
        given = setting(frame, label, value) if value is None or isinstance(value, (int, float, str)) else MISSING
        if given is MISSING:
            return frame.state.opaque("configured", label)
        if type(value) is not bool:
            return given
        name, source = next(each for each in self.sources.items() if each[1].path == written.file)
        shown = posixpath.basename(name) if posixpath.isabs(name) else posixpath.normpath(name)
        switch = FileFlag(label, bool(known(frame, given)), written, source, shown)
        switch.is_varied = isinstance(given, Setting) and not value  # what a file turns on stays on
        return switch
