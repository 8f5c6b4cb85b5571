"""Walks code that a pass does not run, down every arm at once, to learn what it may read, write and keep.

An expression gives all the values that it may have. A view counts as its base.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence

from inplacefix.analysis.equivalence.options import Either, Items, Options, distinct, elements, spread, tensors_among
from inplacefix.analysis.equivalence.untaken_calls import CallEffects
from inplacefix.analysis.interpreter.classes import Instance
from inplacefix.analysis.interpreter.core import Frame, Object, Value
from inplacefix.analysis.interpreter.expressions import private_name
from inplacefix.analysis.interpreter.functions import Function, function_of
from inplacefix.analysis.torch_model.dtypes import DType
from inplacefix.analysis.torch_model.opaque import is_sure_tensor, tensor_of
from inplacefix.analysis.torch_model.tensor import Tensor

_FACTS = frozenset({"shape", "size", "dim", "ndim", "numel", "device", "dtype", "is_cuda", "requires_grad"})


class WalkScope:
    """The variables that the walk has assigned, in front of those of a frame."""

    def __init__(self, frame: Frame, unbound: dict[str, Options]) -> None:
        self.frame = frame
        self.variables: dict[str, Options] = {}
        self.results: Options = []
        self.shared = set(frame.outer_names or ())  # declared `global` or `nonlocal`
        self.receiver: Options = [] if frame.receiver is None else [frame.receiver]
        self._unbound = unbound

    def outer(self, name: str) -> Options:
        frame: Frame | None = self.frame
        while frame is not None and name not in frame.variables:
            frame = frame.closure
        held = frame.variables if frame else self.frame.globals
        return [*([held[name]] if name in held else []), *self._unbound.get(name, ())]

    def get(self, name: str) -> Options:
        if name in self.variables:
            return self.variables[name]
        frame = self.frame
        return self.outer(name) or (
            [] if frame.namespace.assigns_later(frame, name) else [frame.namespace.look_up(frame, name)]
        )


class Walk(CallEffects):
    def enter(self, function: Function, variables: dict[str, Options], receiver: Options) -> Options:
        frame = Frame(self.frame.state, function.namespace, {}, None)
        frame.closure, frame.class_name, frame.function = function.closure, function.class_name, function
        scope = WalkScope(frame, {})
        scope.receiver = receiver
        for name in function.parameters.keys() - variables.keys():
            default = function.defaults.get(name)
            is_shared = default is None or isinstance(default, (ast.List, ast.Dict, ast.Set))
            variables[name] = self.evaluate(default, scope) if default and not is_shared else self.foreign()
        scope.variables = variables
        if isinstance(function.node, ast.Lambda):
            return self.evaluate(function.node.body, scope)
        self.block(function.node.body, scope)
        return distinct(scope.results)

    def block(self, nodes: Sequence[ast.AST], scope: WalkScope) -> bool:
        """False if what follows cannot run."""
        for node in nodes:
            self._statement(node, scope)
        return not (nodes and isinstance(nodes[-1], (ast.Return, ast.Raise)))

    def _arms(self, arms: Iterable[Sequence[ast.AST]], scope: WalkScope) -> None:
        before, ends = scope.variables, []
        for arm in arms:
            scope.variables = dict(before)
            ends += [scope.variables] if self.block(arm, scope) else []
        scope.variables = {
            name: distinct(option for end in ends for option in end.get(name) or scope.outer(name))
            for name in dict.fromkeys(name for end in ends for name in end)
        } or before

    def _statement(self, node: ast.AST, scope: WalkScope) -> None:
        match node:
            case ast.Assign(targets=targets, value=value):
                options = self.evaluate(value, scope)
                for target in targets:
                    self._assign(target, options, scope)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign(target, self.evaluate(value, scope), scope)
            case ast.AugAssign(target=target, value=value):
                current, other = self.evaluate(target, scope), self.evaluate(value, scope)
                lists = [each for each in current if isinstance(each, list)]
                self.store(lists, elements(other))
                self.write([each for each in current if not isinstance(each, list)])
                if not tensors_among(current) and not lists:  # a number, which is replaced
                    self._assign(target, self.new("add", other), scope)
            case ast.Return(value=ast.expr() as value):
                scope.results += self.evaluate(value, scope)
            case ast.If(test=test, body=body, orelse=orelse):
                self.evaluate(test, scope)
                self._arms((body, orelse), scope)
            case ast.For() | ast.AsyncFor() | ast.While():
                self.evaluate(node.test, scope) if isinstance(node, ast.While) else self._iterate(node, scope)
                for _ in range(2):  # the second round meets what the first one assigned
                    self._arms((node.body, ()), scope)
                self.block(node.orelse, scope)
            case ast.withitem(context_expr=manager, optional_vars=ast.expr() as target):
                self._assign(target, self.evaluate(manager, scope), scope)
            case ast.ExceptHandler() | ast.match_case():
                self._arms((list(ast.iter_child_nodes(node)), ()), scope)
            case ast.Match(subject=subject, cases=cases):
                self.kept += self.evaluate(subject, scope)
                self.block(cases, scope)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                scope.variables[node.name] = self._closure(node, scope)
            case ast.Global(names=names) | ast.Nonlocal(names=names):
                scope.shared.update(names)
            case ast.expr():
                self.evaluate(node, scope)
            case _:
                self.block(list(ast.iter_child_nodes(node)), scope)

    def _iterate(self, node: ast.For | ast.AsyncFor | ast.comprehension, scope: WalkScope) -> None:
        self._assign(node.target, self.items(self.evaluate(node.iter, scope)), scope)

    def _assign(self, target: ast.expr, options: Options, scope: WalkScope) -> None:
        match target:
            case ast.Name(id=name):
                scope.variables[name] = options
                self.kept += options if name in scope.shared else ()
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                rows = [each for each in options if type(each) is tuple and len(each) == len(parts)]
                rest = self.items([each for each in options if not any(each is row for row in rows)])
                for position, part in enumerate(parts):
                    self._assign(part, [*spread(row[position] for row in rows), *rest], scope)
            case ast.Starred(value=inner):
                self._assign(inner, [Items(options)], scope)
            case ast.Attribute(value=owner, attr=name):
                self.set_attribute(self._owner(owner, scope), private_name(name, scope.frame.class_name), options)
            case ast.Subscript(value=owner, slice=index):
                self.evaluate(index, scope)
                owners = self.evaluate(owner, scope)
                self.write([each for each in owners if tensor_of(each, is_sure=False)])
                self.store([each for each in owners if not _is_tensor(each)], options)

    def _closure(self, node: ast.AST, scope: WalkScope) -> Options:
        """It can be called at any time, with all that it mentions."""
        for part in ast.walk(node):
            if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load):
                self.kept += scope.variables.get(part.id) or scope.outer(part.id)
        return self.foreign()

    def _owner(self, node: ast.expr, scope: WalkScope) -> Options:
        """Taking an attribute of something does not read all of it."""
        return scope.get(node.id) if isinstance(node, ast.Name) else self.evaluate(node, scope)

    def _noted(self, options: Options) -> Options:
        held = [
            part
            for each in options
            if isinstance(each, Object) and not isinstance(each, Instance)
            for part in each.parts()
        ]
        tensors = tensors_among([*options, *held])  # a closure, a partial or a bound method reads what it holds
        self.read.update(self.ledger.value(each) for each in tensors if each not in self.made)
        return distinct(options)

    def evaluate(self, node: ast.expr, scope: WalkScope) -> Options:
        def each_of(nodes: Iterable[ast.AST | None]) -> Options:
            return [option for part in nodes if isinstance(part, ast.expr) for option in self.evaluate(part, scope)]

        match node:
            case ast.Constant(value=value):
                return [value]
            case ast.Name(id=name):
                return self._noted(scope.get(name))
            case ast.Attribute(value=owner, attr="dtype"):
                return [DType(None, self.ledger.dtype(each)) for each in tensors_among(self._owner(owner, scope))]
            case ast.Attribute(value=owner, attr=name):
                owners = self._owner(owner, scope)
                return (
                    []
                    if name in _FACTS
                    else self._noted(self.attribute(owners, private_name(name, scope.frame.class_name)))
                )
            case ast.Call():
                return self._evaluate_call(node, scope)
            case ast.Subscript(value=owner, slice=index):
                self.evaluate(index, scope)
                owners = self.evaluate(owner, scope)
                return owners if isinstance(index, ast.Slice) else self.items(owners)
            case ast.Tuple(elts=parts) if not any(isinstance(part, ast.Starred) for part in parts):
                return [tuple(Either.of(self.evaluate(part, scope)) for part in parts)]
            case ast.Tuple() | ast.List() | ast.Set() | ast.Dict():
                return [Items(each_of(ast.iter_child_nodes(node)))]
            case ast.Starred(value=inner):
                return self.items(self.evaluate(inner, scope))
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                if isinstance(node, ast.GeneratorExp) and node not in self._arguments:
                    self._closure(node, scope)  # it runs later
                outside, scope.variables = scope.variables, dict(scope.variables)
                for clause in node.generators:
                    self._iterate(clause, scope)
                    each_of(clause.ifs)
                items, scope.variables = Items(each_of(ast.iter_child_nodes(node))), outside
                return [items]
            case ast.IfExp(test=test, body=body, orelse=orelse):
                self.evaluate(test, scope)
                return each_of((body, orelse))
            case ast.BinOp() | ast.Compare() | ast.UnaryOp(op=ast.USub() | ast.Invert() | ast.Not()):
                operands = each_of(ast.iter_child_nodes(node))
                lists = [each for each in operands if isinstance(each, (list, tuple))]
                op = "eq" if isinstance(node, ast.Compare) else "pow" if _is_power(node) else "add"
                return [Items(elements(lists))] if lists else self.new(op, operands)
            case ast.NamedExpr(target=target, value=value):
                self._assign(target, options := self.evaluate(value, scope), scope)
                return options
            case ast.Lambda(body=ast.Name(id=name)) if name in [each.arg for each in node.args.args]:
                return [Function(node, scope.frame, None)]
            case ast.Lambda():
                return self._closure(node, scope)
            case ast.Yield() | ast.YieldFrom():
                self.kept += (options := each_of([node.value]))
                scope.results.append(Items(options))
                return []
            case ast.JoinedStr() | ast.Slice():
                each_of(ast.iter_child_nodes(node))
                return []
        return each_of(ast.iter_child_nodes(node))

    def _evaluate_call(self, node: ast.Call, scope: WalkScope) -> Options:
        self._arguments.update(node.args)
        args = [self.evaluate(part, scope) for part in node.args]
        kwargs = {part.arg or "**": self.evaluate(part.value, scope) for part in node.keywords}
        if any(isinstance(part, ast.Starred) for part in node.args):
            args, kwargs = [], kwargs | {"*": [option for options in args for option in options]}
        match node.func:
            case ast.Attribute(value=ast.Call(func=ast.Name(id="super")), attr=name):
                return self.inherited(scope.receiver, function_of(scope.frame), name, args, kwargs)
            case ast.Attribute(value=owner, attr=name):
                owners = self._owner(owner, scope)
                if name == "chunk" and (pieces := self._chunks(owners, args, scope)):
                    return [pieces]
                if name.endswith("_hook"):
                    self.ledger.trail.blind.add((scope.frame.namespace.path, node.lineno, ""))
                    self.kept += tensors_among(owners)
                if name not in _FACTS:
                    self._noted([each for each in owners if tensor_of(each, is_sure=False) or type(each) is list])
                return (
                    []
                    if name in _FACTS
                    else self.method(owners, private_name(name, scope.frame.class_name), args, kwargs)
                )
        return self.call(self.evaluate(node.func, scope), args, kwargs)

    def _chunks(self, owners: Options, args: list[Options], scope: WalkScope) -> tuple[Value, ...]:
        """Those of a new tensor that nothing else holds are as good as tensors of their own."""
        held = tensors_among([*self.kept, *scope.variables.values()])
        is_private = all(isinstance(each, Tensor) and self.made.get(each) and each not in held for each in owners)
        match args:
            case [[int(count)], *_] if owners and is_private:
                return tuple(Either.of(self.new("add", owners)) for _ in range(count))
        return ()


def _is_tensor(value: Value) -> bool:
    return value.storage.is_sure if isinstance(value, Tensor) else is_sure_tensor(value)


def _is_power(node: ast.expr) -> bool:
    return isinstance(getattr(node, "op", None), (ast.Pow, ast.MatMult))
