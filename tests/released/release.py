"""The first release's files, and a small program with its repair."""

import shlex
import sys

from tests.conftest import CORPUS

RELEASE = CORPUS / "released" / "1"
STORED_ROOT = "/home/me/net"  # stands for the project's folder in the stored files
PYTHON = shlex.quote(sys.executable)

BROKEN = (RELEASE / "interrupted/project/c.py").read_text()
REPAIRED = (RELEASE / "interrupted/project/a.py").read_text()


def found(result):
    return [f"{each['path']}:{each['line']} {each['code']}" for each in result.json["findings"]]


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
