"""Python 3.12 and later, on an older host."""

import ast

import pytest

from inplacefix.sources.limits import UnreadableSource
from inplacefix.sources.parsing import parse

FORMS = {
    "generic function": "def first[T: int, *Ts](xs: list[T]) -> T: return xs[0]",
    "parameters on their own lines": "def first[\n    T,\n](\n    xs,\n): return xs",
    "generic class": "class Box[T]: pass",
    "generic class with a base": "class Box[É](dict, metaclass=type): pass",
    "alias": "type Pair[T] = tuple[\n    T, T\n]",
    "same quotes": 'print(f"é {d["loss"]:.{digits}f} {kept!r}")',
    "nested strings": 'print(f"{f"{d["a"]}"}" "b" f"{(kept)}")',
    "backslash": 'print(f"{"\\n".join(kept)}")',
    "lines in a field": 'print(f"{\n    kept  # why\n}")',
    "template": 'print(t"{kept}")',
    "bare exceptions": "try: pass\nexcept KeyError, ValueError: pass",
    "bare exception groups": "try: pass\nexcept* (KeyError), ValueError: pass",
    "alias after a statement": "kept = 1; type Size = int",
    "like Python 2": 'print(f"{d["a"]} took 0755 <>")',
    "fields in a format": 'print(f"{a:{b:{kept["c"]}}}")',
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["LF", "CRLF"])
@pytest.mark.parametrize("code", FORMS.values(), ids=FORMS)
def test_every_name_keeps_its_place(code, newline):
    text = f"{code}; after = 'é'; total += 1\n".replace("\n", newline)
    lines = text.encode().splitlines()
    names = [node for node in ast.walk(parse(text, str)) if isinstance(node, ast.Name)]
    assert all(lines[node.lineno - 1][node.col_offset : node.end_col_offset] == node.id.encode() for node in names)
    assert {"total", *(word for word in ("kept", "digits") if word in code)} <= {node.id for node in names}


@pytest.mark.parametrize(
    "string", ['f"pre{d["k"]}"', 'f"{{\\t{d["k"]!r:>{d["w"]}}" "b"', 'rf"\\t{f"{d["k"]}x"}"', 'f"{d["k"]}", 1']
)
def test_a_string_keeps_its_text(string):
    names = {"d": {"k": "é", "w": 7}}
    exec(compile(parse(f"value = {string}", str), "", "exec"), names)
    older = string.replace('["k"]', "[k]").replace('["w"]', "[w]").replace('f"{d[k]}x"', "d[k] + x")
    assert names["value"] == eval(older, names | {"k": "k", "w": "w", "x": "x"})


@pytest.mark.parametrize("rest", ["x = (", "x = " + "[" * 5000 + "]" * 5000, "x = " + "+".join("1" * 20_000)])
def test_what_libcst_cannot_read_either_is_refused(rest):
    with pytest.raises(UnreadableSource):
        parse(f"def first[T](xs): pass\n{rest}\n", str)


def test_a_repair_changes_only_its_own_line(project, cli):
    model = """
        import torch
        from torch import nn

        class Net[T](nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(4, 4)

            def forward[S](self, x):
                h = torch.relu(self.fc(x))
                print(f"{ {"size": h.shape}["size"]}"); h += 1
                return h
    """
    root = project({"model.py": model})
    before = (root / "model.py").read_text()
    cli("apply", "--no-verify", ".", cwd=root)
    assert (root / "model.py").read_text() == before.replace("h += 1", "h = h + 1")
