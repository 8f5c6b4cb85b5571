"""What decorators, which a pass does not run, may do with a function."""

from __future__ import annotations

import ast
import re

from inplacefix.analysis.interpreter.core import Frame
from inplacefix.analysis.interpreter.expressions import evaluate
from inplacefix.analysis.interpreter.functions import PROPERTIES, Function, decorator_name
from inplacefix.analysis.torch_model.formats import words

_KEEPS_NOTHING = re.compile(
    r"^(property|setter|script\w*|export|ignore|unused|compile|wraps|override|final)$"
    r"|method$|grad|inference_mode|autocast|custom_[fb]wd|fp(16|32)|regist|doc|deprecat|jit|can_return_tuple"
)
_CALLS_NOTHING = PROPERTIES | words(
    "staticmethod classmethod no_grad enable_grad set_grad_enabled inference_mode script"
)


def is_registered(function: Function) -> bool:
    """Whether a decorator may call it from anywhere."""
    return not function.decorators <= _CALLS_NOTHING


def is_wrapped(frame: Frame, function: Function) -> bool:
    """Whether a decorator gets to see its arguments and its result."""
    home = Frame(frame.state, function.namespace, {}, None)
    for node in getattr(function.node, "decorator_list", ()):
        name, named = decorator_name(node), node.func if isinstance(node, ast.Call) else node
        decorator = None if name in _CALLS_NOTHING | {"setter"} else evaluate(named, home)
        decorator = getattr(decorator, "function", decorator)
        own = decorator if isinstance(decorator, Function) and decorator.namespace.is_users else None
        if _wraps(own.node) if own else not _KEEPS_NOTHING.search(name):
            return True
    return False


def _wraps(decorator: ast.AST) -> bool:
    """One that only registers a function hands it back as it is."""
    nodes = list(ast.walk(decorator))
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
    returned = [node.value for node in nodes if isinstance(node, ast.Return)]
    is_called = any(getattr(node.func, "id", None) in parameters for node in nodes if isinstance(node, ast.Call))
    return is_called or not any(getattr(value, "id", None) in parameters for value in returned)
