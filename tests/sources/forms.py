"""The ways in which people and their editors save a Python file. Each turns a program's text into bytes."""

import codecs
import subprocess

BROKEN = """\
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        out = torch.relu(self.fc(x))
        out += x
        gate = torch.sigmoid(out)
        gate[:, 0] = 0
        return gate
"""
REPAIRED = BROKEN.replace("out += x", "out = out + x").replace(
    "        gate[:, 0]", "        gate = gate.clone()\n        gate[:, 0]"
)


def commented(text, comment):
    """The comment stands before the edits and on an edited line."""
    return text.replace("nn.Linear(4, 4)", f"nn.Linear(4, 4)  # {comment}").replace(" x\n", f" x  # {comment}\n")


def declared(encoding, comment):
    return lambda text: f"# -*- coding: {encoding} -*-\n{commented(text, comment)}".encode(encoding)


def with_raw_comment(raw, header=b""):
    return lambda text: header + commented(text, "@").encode().replace(b"@", raw)


FORMS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "lone-cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed-newlines": lambda text: text.replace("\n", "\r\n", 5).replace("4)\n", "4)\r").encode(),
    "final-lone-cr": lambda text: text.encode()[:-1] + b"\r",
    "no-final-newline": lambda text: text.encode()[:-1],
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "bom-crlf-coding": lambda text: codecs.BOM_UTF8 + f"# coding: utf-8\n{text}".replace("\n", "\r\n").encode(),
    "latin-1": declared("latin-1", "déjà vu\x85\xa0"),
    "cp1252": declared("cp1252", "5 € „so“"),
    "gbk": declared("gbk", "残差连接"),
    "shift-jis": declared("shift_jis", "ソ表 残差"),  # second bytes that are backslashes
    "iso-2022-jp": declared("iso2022_jp", "残差"),
    "cp932-duplicates": with_raw_comment(b"\x87\x90\xee\xf9", b"# coding: cp932\n"),
    "big5-duplicates": with_raw_comment(b"\xa2\xcc\xa2\xce", b"# coding: big5\n"),
    "coding-on-second-line": with_raw_comment(b"\xe9", b"#!/usr/bin/python\n# vim: set fileencoding=latin-1 :\n"),
    "undeclared-gbk": with_raw_comment("残差连接".encode("gbk")),
    "undeclared-gbk-first-line": lambda text: "# 模型\n".encode("gbk") + text.encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "two-spaces": lambda text: text.replace("    ", "  ").encode(),
    "tabs-and-spaces": lambda text: text.replace("        ", "    \t").encode(),
    "form-feeds": lambda text: text.replace("\nclass", "\x0c\n\x0cclass").encode(),
    "line-separators": with_raw_comment("a\u2028b\x85c\x0bd\x1ce".encode()),
    "wide-characters": lambda text: commented(text, "é中😀").replace("self.fc", "self.层").encode(),
    "trailing-spaces": lambda text: text.replace(" x\n", " x \t\n").replace("\n\n", "\n  \n").encode(),
    "final-comment-with-backslash": lambda text: (text + "# C:\\").encode(),
    "space-before-colon": lambda text: (text + "try:\n  pass\nexcept KeyError :\n  pass\n").encode(),
    "bracketed-annotation": lambda text: (text + "(size): int = 1\n").encode(),
    "backslash-only-line": lambda text: (text + "size = 1 + \\\n\\\n  2\n").encode(),
    "lines-like-a-patch": lambda text: (text + '"""\n-- a/x\n++ b/x\n@@ -1 +1 @@\n\\\\ No newline\n"""\n').encode(),
}

NAMES = ["my model.py", "a dir/网络 😀.py", 'say "hi".py', "back\\slash.py", "tab\t.py", "new\nline.py", "caf\udce9.py"]
PATCH_TOOLS = {"git": ["git", "apply", "--whitespace=nowarn"], "patch": ["patch", "-p1", "--batch", "--fuzz=0"]}


def apply_patch(tool, patch, folder):
    done = subprocess.run(PATCH_TOOLS[tool], input=patch, cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def tree_of(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
