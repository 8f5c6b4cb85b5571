"""Tables that decorators fill. Decorators are not run, so they are run late, for the one key that is missed."""

from __future__ import annotations

import ast

from inplacefix.analysis.interpreter import protocol
from inplacefix.analysis.interpreter.core import Frame, Namespace, Value, attributes_of


def note_global(frame: Frame, value: Value) -> None:
    """Remember the empty dicts that a module-level value holds."""
    for held in (value, *attributes_of(value).values()):
        if isinstance(held, dict) and not held:
            frame.state.registries[id(held)] = held


def fill(frame: Frame, table: dict[Value, Value], key: Value) -> bool:
    """Whether `key` is in the table once the definitions that go by that name have been registered."""
    state = frame.state
    if type(key) is not str or state.registries.pop(id(table), None) is None:
        return False
    for namespace, definition in state.project.decorated(frame, key):
        run_decorators(frame, namespace, definition)
    state.registries[id(table)] = table
    return key in table


def run_decorators(frame: Frame, namespace: Namespace, definition: ast.ClassDef | ast.FunctionDef) -> None:
    inner = Frame(frame.state, namespace, {}, frame)
    for decorator in definition.decorator_list:
        protocol.call(inner, namespace.evaluate(decorator, inner), (namespace.get(frame, definition.name),), {})


def registered_class(frame: Frame, name: Value) -> Value:
    """What an unreadable registry would give for this name."""
    if type(name) is str:
        for namespace, definition in frame.state.project.decorated(frame, name):
            return namespace.get(frame, definition.name)
    return None
