"""Who imports whom, and who is registered as what."""

import pytest

from inplacefix.index.imports import exported_names, imported_names, importers
from inplacefix.index.project import Index
from inplacefix.sources.workspace import Workspace


@pytest.mark.parametrize(
    "code",
    [
        "import os, pkg.net as other",
        "from pkg import (  # (sorted\n    other,\n    net,\n)",
        "from pkg import other, \\\n    net",
        "def f():\r\n    from ..net import Net\r\n",
        '"""\nfrom here on (see below\n"""\nimport net',
        "import net\ndef half_typed(:",
    ],
)
def test_an_import_is_found_however_it_is_written(code):
    assert "net" in imported_names(code)


@pytest.mark.parametrize("code", ["import os  # net", "import other as net", "'''\nfrom the net we import x\n'''"])
def test_a_word_beside_an_import_is_none(code):
    assert "net" not in imported_names(code)


def test_direct_importers_come_first(project):
    files = {"a.py": "import train", "train.py": "from pkg import Net", "z.py": "import pkg.net", "other.py": ""}
    root = project(files | {"pkg/__init__.py": "from .net import Net", "pkg/net.py": "import pkg"})
    imported = {path: imported_names(path.read_text()) for path in Workspace.discover([root]).files}
    found = importers([root / "pkg/net.py"], imported)
    assert [path.name for path in found] == ["__init__.py", "z.py", "train.py", "a.py"]


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("__all__ = [\n  'a',  # first\n  'b',\n]", {"a", "b"}),
        ("__all__ = ['a']\n__all__ += ['b']", None),
        ("__all__ = ['a'] + more", None),
        ("__all__ = ['a', *more]", None),
        ("if old:\n    __all__ = ['a']", None),
        ("a = 1", None),
    ],
)
def test_exports_are_known_only_if_written_out(code, names):
    assert exported_names(code) == names


def test_a_definition_is_registered_under_its_name_and_its_decorators_strings(project):
    code = "@MODELS.register(\n    'tiny-net',\n)\n@other\nclass Net: ...\n@cache\ndef plain(): 'register'\n"
    index = Index(Workspace.discover([project({"a.py": code, "broken.py": "@register\nclass Net(:"})]))
    assert [[each.name for each in index.registered_as(key)] for key in ("NET", "tiny-net", "plain")] == [
        ["Net"],
        ["Net"],
        [],
    ]
