"""Makes a class from its `class` statement."""

from __future__ import annotations

import ast
from typing import Any

from inplacefix.analysis.interpreter import expressions
from inplacefix.analysis.interpreter.assignments import bound_names
from inplacefix.analysis.interpreter.classes import Class
from inplacefix.analysis.interpreter.core import Frame, Object, name_of
from inplacefix.analysis.interpreter.expressions import private_name
from inplacefix.analysis.interpreter.functions import Function, decorator_names

_INERT_BASES = ("object", "ABC", "Generic", "Protocol", "NamedTuple", "Enum", "Dataset")
_CONTAINERS: tuple[type[Any], ...] = (dict, list, tuple)


def define_class(node: ast.ClassDef, frame: Frame, closure: Frame | None) -> Class:
    given = [expressions.evaluate(base, frame) for base in node.bases]
    bases = [base for base in given if isinstance(base, Class)]
    others = [base for base in given if not isinstance(base, Class)]
    names = [name_of(base) for base in others]
    methods = [member for member in node.body if isinstance(member, ast.FunctionDef)]
    kinds = [base.python_type for base in others if isinstance(base, Object)]
    container = next((kind for kind in _CONTAINERS if kind in kinds), None)
    unread = not container and not all(name.endswith(_INERT_BASES) for name in names)
    if unread:
        likely = frame.state.likely_bases(names, [method.name for method in methods])
        bases += [base for base in likely if isinstance(base, Class)]
    cls = Class(node.name, bases)
    cls.node, cls.namespace, cls.closure, cls.shared = node, frame.namespace, closure, closure is None
    cls.key = frame.identity(node.name, is_nested=closure is not None)
    if cls.shared:
        frame.namespace.classes.append(cls)
    cls.unread_base |= unread
    cls.library_bases = (*cls.library_bases, *(name for name in names if unread and "." in name))
    has_metaclass = any("ABCMeta" not in ast.dump(keyword) for keyword in node.keywords)
    cls.is_registered = cls.unread_base or has_metaclass or bool(decorator_names(node) - {"dataclass"})
    cls.is_registered |= any(base.is_registered or "__init_subclass__" in base.members for base in bases)
    cls.container = cls.container or container
    if any(name.endswith("NamedTuple") for name in names):
        cls.is_record, cls.container = True, tuple
    cls.is_record |= not decorator_names(node).isdisjoint(("dataclass", "define"))
    for method in methods:
        function = Function(method, frame, closure, cls)
        name = private_name(method.name, node.name)
        if function.decorators.isdisjoint(("overload", "_overload_method", "deleter")):
            cls.members[f"{name}.setter" if "setter" in function.decorators else name] = function
    for member in node.body:
        if isinstance(member, ast.ClassDef):
            cls.variables.add(member.name)
        elif isinstance(member, (ast.Assign, ast.AnnAssign)) and member.value is not None:
            for target in member.targets if isinstance(member, ast.Assign) else [member.target]:
                cls.variables.update(bound_names(target))
    annotated = (member.target for member in node.body if isinstance(member, ast.AnnAssign))
    cls.own_fields = [target.id for target in annotated if isinstance(target, ast.Name)]
    return cls
