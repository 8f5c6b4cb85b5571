"""Tables that decorators fill. Decorators are not run, so they are run late, for the one key that is missed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from inplacefix.analysis.machine.values import MISSING, Value

if TYPE_CHECKING:
    from inplacefix.analysis.machine.run import Frame


def note_global(frame: Frame, value: Value) -> None:
    """Remember the empty dicts that a module-level value holds."""
    for held in (value, *(getattr(value, "attributes", None) or {}).values()):
        if isinstance(held, dict) and not held:
            frame.run.registries[id(held)] = held


def fill(frame: Frame, table: dict[Value, Value], key: Value) -> bool:
    """Whether `key` is in the table once the definitions that go by that name have been registered."""
    run = frame.run
    if type(key) is not str or run.registries.pop(id(table), None) is None:
        return False
    for namespace, definition in run.project.decorated(run, key):
        namespace.run_decorators(frame, definition)
    run.registries[id(table)] = table
    return key in table


def registered_class(frame: Frame, name: Value) -> Value:
    """What an unreadable registry would give for this name, or MISSING."""
    if type(name) is str:
        for namespace, definition in frame.run.project.decorated(frame.run, name):
            return namespace.get(frame, definition.name)
    return MISSING
