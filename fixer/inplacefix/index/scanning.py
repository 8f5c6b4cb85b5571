"""Reads one file for the names that it mentions, and for its ways to reach code without naming it."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from inplacefix.index.syntax import Nodes, constant, last_name, root_name
from inplacefix.sources.roots import is_package

_FINDS_DEFINITIONS = frozenset({
    "globals", "locals", "eval", "exec", "import_module", "__import__", "__subclasses__", "getmembers", "run_path",
    "run_module", "instantiate", "get_class", "get_method", "locate", "Fire", "LightningCLI",
    "attrgetter", "methodcaller",
})  # fmt: skip
_FINDS_LAYERS = frozenset({"children", "named_children", "modules", "named_modules", "_modules", "get_submodule"})
_USES_AS_MODEL = frozenset({"train", "eval", "parameters", "forward"})
HOOKS = frozenset(f"register_{scope}forward_{time}hook" for scope in ("", "module_") for time in ("", "pre_"))
_MAY_REACH = _FINDS_DEFINITIONS | _FINDS_LAYERS | {"getattr", "__dict__"}
WAY_SPELLINGS = (*_MAY_REACH, "vars(", "load(", "loads(")  # a file with none of these is not worth parsing
_MAY_MATTER = _MAY_REACH | HOOKS | {"vars", "load", "loads"}
_NAMING = frozenset({ast.Name, ast.Attribute, ast.Call, ast.alias})
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.Module)


class Use(Enum):
    CALL = auto()
    HOOK = auto()  # it is registered as one
    BASE = auto()  # a class derives from it; that one is the mention's `own_class`
    REPLACE = auto()  # something else is put in its place
    OTHER = auto()  # it is passed on, stored, indexed or iterated over


class Way(Enum):
    """How a line can get hold of code that it does not name."""

    DEFINITION = auto()  # by a computed name
    TARGET = auto()  # by a name in a configuration, which also holds its arguments
    LAYER = auto()  # among a model's attributes, and then calls it
    PICKLE = auto()  # it loads a whole model


class Mention(NamedTuple):
    path: Path
    line: int  # 0 in a file that cannot be parsed
    use: Use = Use.OTHER
    is_attribute: bool | None = None
    own_class: str | None = None  # it is an attribute of `self` that this class sets itself
    within: tuple[str | Path, ...] = ()  # the names that its top-level statement defines, and its file if that runs it
    is_quoted: bool = False  # it only hands on an object with this name, as a string

    def __str__(self) -> str:
        return f"{self.path.name}:{self.line}" if self.line else self.path.name


class HookSite(NamedTuple):
    at: Mention
    attribute: str  # of the layer that gets the hook, or "*"
    functions: list[ast.FunctionDef | ast.Lambda]  # what the hook may be; none if that does not show
    is_before: bool
    is_in_loop: bool = False  # which a pass may abridge


class ScannedFile:
    """What is worth keeping of a syntax tree."""

    def __init__(self, path: Path, tree: ast.Module, own_modules: frozenset[str]) -> None:
        self.names: dict[str, list[Mention]] = {}
        self.ways: list[tuple[Way, Mention]] = []
        self.hooks: list[HookSite] = []
        reader = _Reader(path, tree, own_modules)
        for statement in tree.body:
            within = _defined_by(statement, path)
            for node in ast.walk(statement):
                if type(node) in _NAMING and (named := reader.mention(node)):
                    self.names.setdefault(named[0], []).append(named[1]._replace(within=within))
                if type(node) is ast.Call:
                    for name in _patched_by(node):
                        patching = Mention(path, node.lineno, Use.REPLACE, True, within=within, is_quoted=True)
                        self.names.setdefault(name, []).append(patching)
                if type(node) in (ast.Call, ast.Attribute) and last_name(node) in _MAY_MATTER:
                    self.ways += ((way, at._replace(within=within)) for way, at in reader.ways(node))
                    self.hooks += (site._replace(at=site.at._replace(within=within)) for site in reader.hook(node))


def _patched_by(call: ast.Call) -> Iterator[str]:
    """The attributes that it may replace by name, as `setattr(F, "relu", spy)` or `patch("torch.relu")` does."""
    for owner, name in pairwise([None, *call.args] if last_name(call) not in ("getattr", "hasattr") else ()):
        if isinstance(text := constant(name), str):
            is_dotted = owner is None and last_name(call) == "patch"
            if is_dotted or (isinstance(owner, (ast.Name, ast.Attribute)) and getattr(owner, "id", "") != "self"):
                yield text.rpartition(".")[2]


class _Reader:
    def __init__(self, path: Path, tree: ast.Module, own_modules: frozenset[str]) -> None:
        self._path = path
        self.parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self._loads, self._names_bound_in = cache(_loads), cache(_names_bound_in)
        self._is_own_import = {
            alias.asname or alias.name.partition(".")[0]: bool(getattr(node, "level", 0))
            or (getattr(node, "module", None) or alias.name).partition(".")[0] in own_modules
            for node in self.parents
            if isinstance(node, (ast.Import, ast.ImportFrom))
            for alias in node.names
        }

    def mention(self, node: ast.AST) -> tuple[str, Mention] | None:
        match node:
            case ast.alias(name=name, asname=str()):
                return name, Mention(self._path, 0)
            case ast.Name(id=name) | ast.Attribute(attr=name) if node in getattr(self.parents[node], "bases", ()):
                return name, Mention(self._path, node.lineno, Use.BASE, own_class=last_name(self.parents[node]))
            case ast.Attribute(value=owner, attr=name, ctx=ast.Store()) if getattr(owner, "id", "") != "self":
                value = getattr(self.parents[node], "value", None)
                is_plain = isinstance(value, ast.Call) and root_name(value.func) in ("nn", "torch")
                is_plain = isinstance(value, ast.Constant) or (
                    is_plain and "Identity" not in ast.dump(self.parents[node])
                )
                return None if is_plain else (name, Mention(self._path, node.lineno, Use.REPLACE, is_attribute=True))
            case ast.Name(id=name, ctx=ast.Load()) if not self._is_local(node, name):
                own_class, is_attribute = None, False
            case ast.Attribute(value=owner, attr=name, ctx=ast.Load()):
                own_class, is_attribute = self._own_class(owner, name), True
            case ast.Call(func=ast.Name(id="getattr"), args=[owner, ast.Constant(value=str(name)), *_]):
                own_class, is_attribute = self._own_class(owner, name), True
            case _:
                return None
        use = self._use(node)
        return (name, Mention(self._path, node.lineno, use, is_attribute, own_class)) if use else None

    def _use(self, node: ast.AST) -> Use | None:
        match parent := self.parents[node]:
            case ast.Call(func=function) if function is node:
                return Use.CALL
            case ast.Call() if last_name(parent) in HOOKS:
                return Use.HOOK
            case ast.Call(func=ast.Name(id="super" | "isinstance" | "issubclass" | "len" | "print")):
                return None
            case ast.Attribute(attr=member) if member not in {"forward", "__call__", "apply", *_FINDS_LAYERS}:
                return None
            case ast.arg() | ast.Compare() | ast.If():
                return None
        return Use.OTHER

    def ways(self, node: ast.AST) -> Iterator[tuple[Way, Mention]]:
        name = last_name(node)
        subject: ast.expr | None = None
        match node:
            case ast.Call(func=ast.Name(id="getattr"), args=[subject, key, *_]) if not isinstance(key, ast.Constant):
                pass
            case ast.Call(func=ast.Name(id="vars"), args=[subject]) | ast.Attribute(value=subject, attr="__dict__"):
                pass
            case ast.Attribute(value=owner) if name in _FINDS_LAYERS:
                if self._is_used_as(node, frozenset()):
                    yield Way.LAYER, Mention(self._path, node.lineno, own_class=self._own_class(owner))
            case ast.Call(func=function) if name in _FINDS_DEFINITIONS:
                if name != "eval" or isinstance(function, ast.Name):
                    yield Way.TARGET if name == "instantiate" else Way.DEFINITION, Mention(self._path, node.lineno)
            case ast.Call(func=ast.Attribute(value=owner)) if name in ("load", "loads"):
                if last_name(owner) not in ("json", "yaml", "hub") and self._is_used_as(node, _USES_AS_MODEL):
                    yield Way.PICKLE, Mention(self._path, node.lineno)
        if subject is not None:
            at = Mention(self._path, subject.lineno, own_class=self._own_class(subject))
            is_own = self._is_own_import.get(root_name(subject))
            is_called = is_own is None and self._is_used_as(node, frozenset())
            if is_own or last_name(getattr(subject, "value", subject)) == "modules" or (is_called and not at.own_class):
                yield Way.DEFINITION, at
            if is_called and name == "getattr":
                yield Way.LAYER, at

    def _is_used_as(self, source: ast.AST, methods: frozenset[str]) -> bool:
        """Whether the value, or a variable that it flows into, is called or has one of these methods called."""
        scope = next(node for node in self._around(source) if isinstance(node, _SCOPES))
        loads = self._loads(self._class_of(source) or scope)
        flowing, names = {source}, set[tuple[str, str]]()
        for _ in range(3):
            for start in list(flowing):
                holder, top = self._receiver(start)
                parent = self.parents[top]
                if getattr(parent, "func", None) is top or (isinstance(parent, ast.Return) and not methods):
                    return True
                if any(getattr(part, "attr", "") in methods for part in ast.walk(top)):
                    return True
                stored = filter(_is_stored, ast.walk(holder) if holder else ())
                names |= {(last_name(part), ast.unparse(part)) for part in stored}
            flowing = {node for last, whole in names for node in loads.get(last, ()) if ast.unparse(node) == whole}
        return False

    def _receiver(self, node: ast.AST) -> tuple[ast.AST | None, ast.AST]:
        """The largest expression that still stands for the value or a part of it, and the target that gets that."""
        while True:
            parent = self.parents[node]
            match parent:
                case ast.Attribute() | ast.Starred() | ast.IfExp():
                    pass
                case ast.Subscript(value=value) if value is node:
                    pass
                case ast.Call(func=ast.Attribute(attr=name)) if parent.func is node and name != "forward":
                    pass
                case ast.Call(func=ast.Name(id="list" | "dict" | "enumerate" | "zip" | "reversed" | "next" | "iter")):
                    pass
                case ast.Assign(targets=[target, *_]) | ast.For(target=target) | ast.comprehension(target=target):
                    return target, node
                case _:
                    return None, node
            node = parent

    def hook(self, node: ast.AST) -> Iterator[HookSite]:
        if not isinstance(node, ast.Call) or (kind := last_name(node)) not in HOOKS:
            return
        layer = getattr(node.func, "value", None)
        while isinstance(layer, ast.Subscript):
            layer = layer.value
        is_global = "module" in kind
        attribute = layer.attr if isinstance(layer, ast.Attribute) and not is_global and layer.attr[0] != "_" else "*"
        if any(
            self._takes_any_layer(each) for each in self.parents if _is_stored(each) and last_name(each) == attribute
        ):
            attribute = "*"
        given = next(iter((*node.args, *(keyword.value for keyword in node.keywords))), None)
        defined = [each for each in self.parents if isinstance(each, ast.FunctionDef)]
        named = [each for each in defined if given and each.name == last_name(given)]
        functions: list[ast.FunctionDef | ast.Lambda]
        match given:
            case ast.Lambda():
                functions = [given]
            case ast.Call():  # a factory
                functions = [each for one in named for each in one.body if isinstance(each, ast.FunctionDef)]
            case ast.Subscript(value=ast.Name(id=table)):
                stores = (each for each in self.parents if _is_stored(each) and last_name(each) == table)
                listed = {last_name(part) for each in stores for part in ast.walk(self.parents[each])}
                functions = [each for each in defined if each.name in listed]
            case _:
                functions = [*named]
        is_in_loop = any(isinstance(each, (ast.For, ast.While, ast.ListComp)) for each in self._around(node))
        yield HookSite(Mention(self._path, node.lineno), attribute, functions, "pre" in kind, is_in_loop)

    def _takes_any_layer(self, target: ast.AST) -> bool:
        """Unless it is assigned a new one, which then has this name in its model."""
        value = getattr(self.parents[target], "value", None)
        return not (isinstance(value, ast.Call) and last_name(value)[:1].isupper())

    def _around(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def _class_of(self, node: ast.AST) -> ast.ClassDef | None:
        return next((each for each in self._around(node) if isinstance(each, ast.ClassDef)), None)

    def _own_class(self, owner: ast.expr, attribute: str | None = None) -> str | None:
        cls = self._class_of(owner) if getattr(owner, "id", "") == "self" else None
        return cls.name if cls and (attribute is None or f".{attribute}" in self._names_bound_in(cls)) else None

    def _is_local(self, node: ast.AST, name: str) -> bool:
        scopes = (each for each in self._around(node) if isinstance(each, _SCOPES[:-1]))
        return any(name in self._names_bound_in(scope) for scope in scopes)


def _names_bound_in(scope: ast.AST) -> set[str]:
    """Attributes and methods begin with a dot."""
    nodes = Nodes(scope)
    members = (*filter(_is_stored, nodes.of(ast.Attribute)), *nodes.of(ast.FunctionDef))
    variables = {each.id for each in nodes.of(ast.Name) if _is_stored(each)}
    return variables | {each.arg for each in nodes.of(ast.arg)} | {f".{last_name(each)}" for each in members}


def _loads(scope: ast.AST) -> dict[str, list[ast.AST]]:
    """The variables and attributes that it reads, by their last name."""
    nodes, found = Nodes(scope), defaultdict[str, list[ast.AST]](list)
    for node in filter(_is_loaded, (*nodes.of(ast.Name), *nodes.of(ast.Attribute))):
        found[last_name(node)].append(node)
    return found


def _defined_by(statement: ast.stmt, path: Path) -> tuple[str | Path, ...]:
    if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
        return (statement.name,)
    targets = [statement.target] if isinstance(statement, ast.AnnAssign) else getattr(statement, "targets", ())
    names = [target.id for target in targets if isinstance(target, ast.Name)]
    return (*names,) if names and is_package(path.parent) else (*names, path)


def _is_stored(node: ast.AST) -> bool:
    return isinstance(node, (ast.Name, ast.Attribute)) and isinstance(node.ctx, ast.Store)


def _is_loaded(node: ast.AST) -> bool:
    return isinstance(node, (ast.Name, ast.Attribute)) and isinstance(node.ctx, ast.Load)
