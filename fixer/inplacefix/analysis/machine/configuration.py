"""JSON files that the code opens by name. They say how the project is run, and their switches are varied."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from inplacefix.analysis.machine.library import External, first_argument, provides
from inplacefix.analysis.machine.unknowns import setting
from inplacefix.analysis.machine.values import MAX_ITEMS, MISSING, Args, Kwargs, Native, Thing, Value, known

if TYPE_CHECKING:
    from inplacefix.analysis.machine.run import Frame


class _JsonFile(Thing):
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
    """An edit has to hold for any configuration, so a pass that judges one does not read the file."""
    run, file = frame.run, first_argument(frame, args, kwargs)
    is_read = isinstance(file, _JsonFile) and not (run.ledger or run.loading)
    try:
        value = json.loads(run.project.text_of(run, file.name) or "") if is_read else None
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        return External("json.load").call(frame, args, kwargs)
    run.decisions.configured = True
    return _settings(frame, value, "")


def _settings(frame: Frame, value: Value, label: str) -> Value:
    if isinstance(value, dict):
        return {key: _settings(frame, item, f"{label}.{key}" if label else key) for key, item in value.items()}
    if isinstance(value, list):
        return value[:MAX_ITEMS]
    given = setting(frame, label, value)
    return frame.run.opaque("configured", label) if given is MISSING else given
