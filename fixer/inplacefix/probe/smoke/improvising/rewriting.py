"""Rewrites a file so that it carries on past what fails, and takes the branches that lead to a fault. No torch."""

from __future__ import annotations

import ast
import copy
from typing import Any, Collection, Iterator, Tuple

from ...syntax import dotted, new_statement
from ..routes import LOOPS

HELPER = "_improvised"
Site = Tuple[str, int, str]  # the file, the line, and the name that the source has there: "self.fc" for `self.fc(x)`
_OPERATORS = {
    "Add": "add",
    "Sub": "sub",
    "Mult": "mul",
    "MatMult": "matmul",
    "Div": "truediv",
    "FloorDiv": "floordiv",
    "Mod": "mod",
    "Pow": "pow",
    "LShift": "lshift",
    "RShift": "rshift",
    "BitOr": "or_",
    "BitXor": "xor",
    "BitAnd": "and_",
    "USub": "neg",
    "Invert": "invert",
    "Eq": "eq",
    "NotEq": "ne",
    "Lt": "lt",
    "LtE": "le",
    "Gt": "gt",
    "GtE": "ge",
}
_READ_THEIR_FRAME = ("super", "locals", "globals", "vars", "eval")
_JUMPS = (ast.Return, ast.Break, ast.Continue)
_DEEPEST_GUARD = 6  # Python nests no more than 20 blocks


class Steering:
    """The tests and loops of a file that decide whether given lines run, named so that no edit renames them."""

    def __init__(self, original: ast.Module, lines: Collection[int], loop_lines: Collection[int]) -> None:
        answers: dict[str, set[bool]] = {}
        self.loops: set[str] = set()
        for node, around in _walk(original, ()):
            if isinstance(node, LOOPS) and holds([node], loop_lines):
                self.loops.add(_key(node, around))
            elif isinstance(node, ast.If):
                wanted = {side for side in (True, False) if holds(node.body if side else node.orelse, lines)}
                answers.setdefault(_key(node, around), set()).update(wanted or _staying(node, around, lines))
        self.answers = {key: each.pop() for key, each in answers.items() if len(each) == 1}


def _walk(node: ast.AST, around: tuple[ast.AST, ...]) -> Iterator[tuple[ast.AST, tuple[ast.AST, ...]]]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child, around
            yield from _walk(child, (*around, child))


def _key(node: Any, around: Collection[ast.AST]) -> str:
    header = node.iter if isinstance(node, ast.For) else node.test
    return " ".join([*(getattr(each, "name", None) or "" for each in around), ast.dump(header)]).replace(" ", "")


def holds(block: list[Any], lines: Collection[int]) -> bool:
    numbers = [getattr(each, "lineno", 0) for statement in block for each in ast.walk(statement)]
    return bool(block) and any(block[0].lineno <= line <= max(numbers) for line in lines)


def _staying(branch: ast.If, around: tuple[ast.AST, ...], lines: Collection[int]) -> Iterator[bool]:
    """The answer that does not jump over one of the lines."""
    for side, block in ((False, branch.body), (True, branch.orelse)):
        if block and isinstance(block[-1], _JUMPS):
            kinds = (ast.FunctionDef,) if isinstance(block[-1], ast.Return) else LOOPS
            left = [each for each in around if isinstance(each, kinds)][-1:]
            if holds(left, [line for line in lines if line > branch.lineno]):
                yield side


class Forgiving(ast.NodeTransformer):
    """Sends each operation through the `Improviser` that the file knows as HELPER."""

    def __init__(self, path: str, steering: Steering) -> None:
        self._path, self._steering = path, steering
        self._around: list[ast.AST] = []

    def visit(self, node: Any) -> Any:
        if type(node).__name__.startswith("Match") and not isinstance(node, ast.stmt):
            return node  # a pattern is no expression
        if not isinstance(node, ast.stmt):
            return ast.copy_location(super().visit(node), node)
        names = _bound_by(node)
        self._around.append(node)
        new = ast.copy_location(super().visit(node), node)
        self._around.pop()
        if isinstance(new, (ast.Global, ast.Nonlocal, ast.Raise)) or getattr(new, "module", "") == "__future__":
            return new
        if hasattr(new, "body") and len(self._around) > _DEEPEST_GUARD:
            return new
        keep = "return " if isinstance(new, ast.Return) else "".join(f"{name} = " for name in names)
        guarded: Any = new_statement(f"try: pass\nexcept Exception: {keep}{HELPER}.failed()", node)
        guarded.body = [new]
        return guarded

    def _site(self, node: Any) -> Site:
        """Before its parts are rewritten."""
        return self._path, node.lineno, dotted(node.func if isinstance(node, ast.Call) else node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        site, callee = self._site(node), node.func
        self.generic_visit(node)
        if site[2] in _READ_THEIR_FRAME or site[2].startswith("__"):
            return ast.Call(callee, node.args, node.keywords)
        call = helper("call", site, node.func, *node.args)
        call.keywords = node.keywords
        return call

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        site, name = self._site(node), node.attr
        self.generic_visit(node)
        owners = [each.name for each in self._around if isinstance(each, ast.ClassDef)]
        if owners and name.startswith("__") and not name.endswith("__"):
            name = f"_{owners[-1].lstrip('_')}{name}"
        return helper("attribute", site, node.value, name) if isinstance(node.ctx, ast.Load) else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        site = self._site(node)
        self.generic_visit(node)
        return helper("operate", site, "getitem", node.value, _index(node)) if isinstance(node.ctx, ast.Load) else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return self._operation(node, node.op, node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return self._operation(node, node.op, node.operand)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        return self._operation(node, node.ops[0], node.left, *node.comparators) if len(node.ops) == 1 else node

    def _operation(self, node: ast.expr, sign: ast.AST, *operands: ast.expr) -> ast.expr:
        name = _OPERATORS.get(type(sign).__name__)
        return helper("operate", self._site(node), name, *operands) if name else node

    def visit_AugAssign(self, node: Any) -> ast.AST:
        old = type(node.target)(**{**dict(ast.iter_fields(node.target)), "ctx": ast.Load()})
        old = self.visit(ast.copy_location(copy.deepcopy(old), node.target))
        name = "i" + _OPERATORS[type(node.op).__name__].rstrip("_")
        value = ast.copy_location(helper("operate", self._site(node), name, old, self.visit(node.value)), node)
        return self._assignment(node, [self.visit(node.target)], value)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        pattern = _pattern(node.targets[0])
        return self._assignment(node, node.targets, helper("unpack", node.value, pattern) if pattern else node.value)

    def _assignment(self, node: ast.stmt, targets: list[ast.expr], value: ast.expr) -> ast.stmt:
        if len(targets) == 1 and isinstance(targets[0], ast.Subscript):
            return ast.Expr(helper("store", self._site(node), value, targets[0].value, _index(targets[0])))
        return ast.Assign(targets, value)

    def visit_If(self, node: Any) -> ast.AST:
        """Where nothing decides a chain of `==`, its first branch is taken, so that one of them builds the model."""
        answer = self._steering.answers.get(_key(node, self._around[:-1]))
        picks = bool(node.orelse) and isinstance(node.test, ast.Compare) and not isinstance(node.body[-1], ast.Raise)
        self.generic_visit(node)
        node.test = helper("test", node.test, picks) if answer is None else _constant(answer)
        return node  # type: ignore[no-any-return]

    def visit_For(self, node: ast.For) -> ast.AST:
        holds_fault = _key(node, self._around[:-1]) in self._steering.loops
        self.generic_visit(node)
        node.iter = helper("each", node.iter, _pattern(node.target), holds_fault)
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = helper("each", node.iter, _pattern(node.target), False)
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        holds_fault = _key(node, self._around[:-1]) in self._steering.loops
        self.generic_visit(node)
        text = f"for _pass in {HELPER}.each(range(99), None, {holds_fault}):\n if not {HELPER}.test(0, True): break"
        loop: Any = new_statement(text, node)
        loop.body[0].test.operand.args[0] = _constant(True) if holds_fault else node.test
        loop.body += node.body
        return loop  # type: ignore[no-any-return]

    def visit_Raise(self, node: ast.stmt) -> ast.AST:
        """Most complain of a made-up value. Those of the special methods are part of a protocol."""
        names = [each.name for each in self._around if isinstance(each, ast.FunctionDef)]
        return node if names[-1:] in (["__getattr__"], ["__next__"], ["__getitem__"]) else ast.Pass()

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return ast.Pass()


def _bound_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return [each.asname or each.name.partition(".")[0] for each in statement.names if each.name != "*"]
    targets = (each for target in getattr(statement, "targets", ()) for each in ast.walk(target))
    return [each.id for each in targets if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)]


def _pattern(target: ast.AST) -> Any:
    parts = getattr(target, "elts", None)
    return "*" if isinstance(target, ast.Starred) else None if parts is None else [*map(_pattern, parts)]


def _index(node: ast.Subscript) -> ast.expr:
    return ast.Subscript(helper("key").func, node.slice, ast.Load())


def helper(name: str, *arguments: object) -> ast.Call:
    callee = ast.Attribute(ast.Name(HELPER, ast.Load()), name, ast.Load())
    return ast.Call(callee, [each if isinstance(each, ast.expr) else _constant(each) for each in arguments], [])


def _constant(value: object) -> ast.expr:
    return ast.List(list(map(_constant, value)), ast.Load()) if isinstance(value, list) else ast.Constant(value)  # type: ignore[arg-type]
