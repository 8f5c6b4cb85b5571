import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lsp.programs import run_main

ROOT = Path(__file__).parents[2]
CASE = "residual-add-after-relu"
SET_UP = ROOT / "editors/neovim/inplacefix.lua"


@pytest.mark.skipif(not (shutil.which("nvim") or os.environ.get("CI")), reason="needs Neovim 0.11 or newer")
def test_neovim_applies_the_quick_fix_and_the_saved_file_trains(corpus_case, tmp_path):
    folder = corpus_case(CASE)
    assert "modified by an inplace operation" in run_main(folder).stderr
    script = Path(__file__).with_name("quick_fix.lua")
    environment = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "HOME": str(tmp_path)}
    done = subprocess.run(
        ["nvim", "--headless", "-n", "-i", "NONE", "-u", SET_UP, "main.py", "-S", script],
        cwd=folder,
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [{"line": 29, "code": "IPF001", "source": "inplacefix"}]
    printed, expected = run_main(folder).stdout, (ROOT / "corpus/forward" / CASE / "expected.txt").read_text()
    assert [*map(float, printed.split()[1::2])] == pytest.approx([*map(float, expected.split()[1::2])], rel=1e-4)


@pytest.mark.parametrize("set_up", [SET_UP, ROOT / "editors/helix/languages.toml"], ids=lambda path: path.parent.name)
def test_the_docs_show_the_set_up_as_it_is_shipped(set_up):
    assert set_up.read_text() in (ROOT / "docs/editors.md").read_text()
