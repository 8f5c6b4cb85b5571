"""What import-linter and mypy leave unchecked."""

import ast
from collections import Counter

from tests.conftest import REPOSITORY

TREES = {path: ast.parse(path.read_bytes()) for top in ("fixer", "rules") for path in (REPOSITORY / top).rglob("*.py")}


def test_no_two_classes_share_a_name():
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_name_stands_for_any():
    statements = ((path, node) for path, tree in TREES.items() for node in tree.body)
    assignments = ((path, node) for path, node in statements if isinstance(node, ast.Assign | ast.AnnAssign))
    assert [path for path, node in assignments if node.value and ast.unparse(node.value).strip("'") == "Any"] == []
