"""Counts the faults of corpus/ that are located, repaired and damaged, by inplacefix and by the usual alternatives."""

import ast
import re
import shutil
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

import torch

from tests.conftest import CORPUS
from tests.repair.repairing import repair_statically, sources
from tests.repair.running import Ran, run

_FRAME = re.compile(r'File "([^"]+)", line (\d+)')


class PlainRules(ast.NodeTransformer):
    """Everywhere: `x += y` becomes `x = x + y`, `inplace=True` becomes False, and `.relu_()` becomes `.relu()`."""

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        return ast.Assign([node.target], ast.BinOp(node.target, node.op, node.value), lineno=node.lineno)

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        return ast.keyword("inplace", ast.Constant(False)) if node.arg == "inplace" else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Attribute) and re.fullmatch(r"[a-z]\w*[a-z]_", node.func.attr):
            plain = node.func.attr[:-1]
            node.func.attr = plain if callable(getattr(torch.Tensor, plain, None)) else node.func.attr
        return self.generic_visit(node)


def with_inplacefix(folder: Path) -> tuple[set[str], Ran]:
    findings = repair_statically(folder).findings
    return {f"{found.write.at.path.relative_to(folder)}:{found.write.at.line}" for found in findings}, run(folder)


def with_anomaly_mode(folder: Path) -> tuple[set[str], Ran]:
    """It is credited with every line of the project that either of its tracebacks shows."""
    ran = run(folder, torch.autograd.detect_anomaly)
    frames = _FRAME.findall(ran.errors)
    return {f"{Path(path).relative_to(folder)}:{line}" for path, line in frames if path.startswith(str(folder))}, ran


def with_allow_mutation(folder: Path) -> tuple[set[str], Ran]:
    return set(), run(folder, _allow_mutation)


def _allow_mutation() -> object:
    return torch.autograd.graph.allow_mutation_on_saved_tensors()


def with_plain_rules(folder: Path) -> tuple[set[str], Ran]:
    for name, content in sources(folder).items():
        if name.suffix == ".py":
            (folder / name).write_text(ast.unparse(PlainRules().visit(ast.parse(content))))
    return set(), run(folder)


METHODS = {
    "inplacefix, running nothing": with_inplacefix,
    "anomaly mode": with_anomaly_mode,
    "allow_mutation_on_saved_tensors": with_allow_mutation,
    "the three plain rules": with_plain_rules,
}


def main() -> None:
    cases = [path.parent for path in sorted(CORPUS.glob("*/*/case.toml")) if path.parts[-3] != "older-torch"]
    labels = {case: tomllib.loads((case / "case.toml").read_text()) for case in cases}
    kinds = Counter(label["expect"] for label in labels.values())
    print(f"corpus: {kinds['fix']} to repair, {kinds['advise']} that need advice, {kinds['keep']} healthy")
    for title, method in METHODS.items():
        tally: Counter[str] = Counter()
        for case, label in labels.items():
            with tempfile.TemporaryDirectory() as scratch:
                named, ran = method(Path(shutil.copytree(case / "project", Path(scratch).resolve() / "project")))
            expected = case / "expected.txt"
            is_right = ran.status == 0 and (not expected.exists() or ran.prints(expected.read_text()))
            tally["located"] += label["expect"] != "keep" and set(label["culprit"]) <= named
            tally["repaired"] += label["expect"] == "fix" and is_right
            tally["damaged"] += not is_right and (label["expect"] == "keep" or not ran.fails_in_place)
        print(f"  {title:34}", ", ".join(f"{count:2} {outcome}" for outcome, count in tally.items()), flush=True)


if __name__ == "__main__":
    main()
