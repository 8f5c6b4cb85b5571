"""JSON files that the code opens by name. They say how the project is run, and their switches are varied."""

from __future__ import annotations

import json

from inplacefix.analysis.interpreter.constants import MAX_ITEMS, MISSING
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Object, Value, known, name_of
from inplacefix.analysis.interpreter.library import External, first_argument, provides
from inplacefix.analysis.interpreter.natives import Native
from inplacefix.analysis.interpreter.unknowns import setting


class _JsonFile(Object):
    """The open file and its text alike."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.key = hash(name)

    def get(self, frame: Frame, name: str) -> Value:
        return Native(name, lambda frame, args, kwargs: self) if name == "read" else super().get(frame, name)


@provides("builtins.open")
def _open(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    path = known(frame, args[0]) if args else None
    if type(path) is str and path.endswith(".json"):
        return _JsonFile(path)
    return External("builtins.open").call(frame, args, kwargs)


@provides("json.load", "json.loads")
def _load(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    state, file = frame.state, first_argument(frame, args, kwargs)
    is_read = isinstance(file, _JsonFile) and state.reads_configuration and not state.loading
    try:
        value = json.loads(state.project.text_of(frame, name_of(file)) or "") if is_read else None
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        return External("json.load").call(frame, args, kwargs)
    state.decisions.configured = True
    return _settings(frame, value, "")


def _settings(frame: Frame, value: Value, label: str) -> Value:
    if isinstance(value, dict):
        return {key: _settings(frame, item, f"{label}.{key}" if label else key) for key, item in value.items()}
    if isinstance(value, list):
        return value[:MAX_ITEMS]
    given = setting(frame, label, value)
    return frame.state.opaque("configured", label) if given is MISSING else given
