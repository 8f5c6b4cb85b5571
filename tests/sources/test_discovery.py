import os
import subprocess

import pytest

from inplacefix.errors import UsageError
from inplacefix.sources.workspace import Workspace


def found(root, *paths, **options):
    workspace = Workspace.discover([root / path for path in paths or ["."]], **options)
    return {path.relative_to(root).as_posix() for path in workspace.files}


def git(root, *arguments):
    subprocess.run(["git", *arguments], cwd=root, check=True, capture_output=True)


def test_environments_and_copies_are_left_out_but_code_of_the_same_name_is_not(project):
    wanted = {"a.py", "gui.pyw", "b.ipynb", "env/maze.py", "build/backbone.py", "dist/sampler.py", "odd.py/c.py"}
    others = [".venv/a.py", "venv/a.py", "py311/pyvenv.cfg", "py311/a.py", "conda/conda-meta/x", "conda/a.py"]
    others += [".ipynb_checkpoints/b.ipynb", "build/lib/a.py", "wandb/run-1/a.py", "x/site-packages/a.py", "._a.py"]
    assert found(project(dict.fromkeys([*wanted, *others, "a.txt", "a.pyi"], ""))) == wanted


def test_gitignore_is_read_as_git_reads_it(project):
    names = ["a.py", "x_old.py", "keep_old.py", "runs/a.py", "src/runs/a.py", "src/top.py", "top.py", "src/gen.py"]
    names += ["gen.py", "local.py", "deep/a/b/tmp.py", "my file.py", "src/y_old.py"]
    ignores = "\ufeff# note\r\n*_old.py\r\n!keep_old.py\r\nruns/\r\n/top.py\r\ndeep/**/tmp.py\r\nmy file.py\r\n!\r\n"
    root = project(dict.fromkeys(names, "") | {".gitignore": ignores.encode(), "src/.gitignore": "gen.py\n!y_old.py"})
    git(root, "init")
    (root / ".git/info").mkdir(exist_ok=True)
    (root / ".git/info/exclude").write_text("local.py\n")
    listed = subprocess.check_output(["git", "ls-files", "-oz", "--exclude-standard", "*.py"], cwd=root, text=True)
    assert (
        found(root) == set(listed.split("\0")) - {""} == {"a.py", "keep_old.py", "src/top.py", "gen.py", "src/y_old.py"}
    )
    assert found(root, "src") == {"src/top.py", "src/y_old.py"}


PATTERNS = r"""
data/*,!data/keep.py|data/**,!data/keep.py|data/,!data/keep.py|*,!*/,!*.py|/*,!/src|/*,!/src/|data/**,!data/**/,!keep.py
*.py,!src/|*.py,!src|**/deep|src/*/|data/**/|*/|data/*,!data/sub/|*,!src/,!src/**|*,!src/|data/*.py,!data
[[:alpha:]].py|x\[1\].py|a.py  | a.py|src/**/c.py|**|[!a].py"""


@pytest.mark.parametrize("lines", PATTERNS.strip().replace("\n", "|").split("|"))
def test_rare_patterns_mean_what_git_says_in_a_repository_and_outside(project, lines):
    names = "a.py src/b.py src/deep/c.py data/d.py data/keep.py data/sub/keep.py out/e.py x[1].py :(top).py"
    root = project(dict.fromkeys(names.split(), "") | {".gitignore": lines.replace(",", "\n").encode()})
    outside = found(root)
    git(root, "init")
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard", "*.py"], cwd=root, text=True)
    assert found(root) == outside == set(listed.split())


def test_without_git_the_usual_patterns_still_count(project, monkeypatch):
    root = project({".gitignore": "runs/\n*_old.py", "runs/a.py": "", "a/.gitignore": "!b_old.py", "a/b_old.py": ""})
    monkeypatch.setenv("PATH", "")
    assert found(root) == {"a/b_old.py"}


def test_what_git_tracks_is_never_ignored(project):
    root = project({".gitignore": "lib/", "lib/models/net.py": "", "lib/models/scratch.py": "", "train.py": ""})
    git(root, "init")
    git(root, "add", "--force", "lib/models/net.py")
    assert found(root) == {"lib/models/net.py", "train.py"}
    assert Workspace.discover([root / "lib/models/net.py"]).root == root


def test_ignored_code_that_is_imported_is_noticed(project):
    root = project({".gitignore": "lib/\nruns/", "lib/net.py": "", "runs/a.py": "", "train.py": "from lib import net"})
    assert Workspace.discover([root]).ignored_imports == [root / "lib"]
    assert found(root, ".", "lib") == {"lib/net.py", "train.py"}


def test_what_is_named_is_wanted_unless_excludes_are_forced(project):
    settings = '[tool.inplacefix]\nexclude = ["vendor/", "*_pb2.py"]'
    root = project({"pyproject.toml": settings, "a.py": "", "a_pb2.py": "", "vendor/b.py": "", "venv/c.py": ""})
    named = ["a.py", "a_pb2.py", "vendor/b.py", "venv/c.py"]
    assert found(root) == {"a.py"}
    assert found(root, *named) == set(named)
    assert found(root, "vendor") == {"vendor/b.py"}
    assert found(root, *named, force_exclude=True) == {"a.py"}
    assert found(root, "vendor", "a.py", force_exclude=True) == {"a.py"}
    assert root / "vendor/b.py" in Workspace.discover([root]).project_files


def test_fifos_and_loops_are_named_and_never_opened(project):
    root = project({"a.py": "import pipe"})
    for name in ("pipe.py", ".gitignore", "pyproject.toml"):
        os.mkfifo(root / name)
    for name, target in {"loop.py": "loop.py", "gone.py": "nothing", "again": ".", "same.py": "a.py"}.items():
        (root / name).symlink_to(target)
    workspace = Workspace.discover([root])
    assert workspace.files == (root / "a.py",)
    assert {skipped.path.name: skipped.reason for skipped in workspace.skipped} == {
        "gone.py": "it is a link to nothing",
        "loop.py": "it cannot be read (Too many levels of symbolic links)",
        "pipe.py": "it is not a regular file",
    }
    with pytest.raises(UsageError, match=r"loop\.py: too many levels"):
        Workspace.discover([root / "loop.py"])


def test_a_named_fifo_is_not_searched_for_imports(project, monkeypatch, cli):
    root = project({".git/HEAD": "", ".gitignore": "old.py", "old.py": ""})
    os.mkfifo(root / "pipe.py")
    for home in (root.parent, root):
        monkeypatch.setenv("HOME", str(home))
        assert "Skipped pipe.py: it is not a regular file" in cli("check", ".", "pipe.py", cwd=root).stdout


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"nothing\.py: no such file"):
        Workspace.discover([tmp_path / "nothing.py"])


@pytest.mark.parametrize(
    ("files", "home"),
    [
        ({"setup.py": "", "a/b/net.py": ""}, "."),
        ({"a/b/net.py": "from utils.ops import f", "utils/ops.py": ""}, "."),
        ({"a/b/net.py": "", "a/train.py": "from b.net import Net"}, "a"),
        ({"a/b/net.py": "", "a/b/__init__.py": "", "a/__init__.py": "", "other/x.py": ""}, "a"),
        ({"a/b/net.py": "import torch", "a/other/x.py": ""}, "a/b"),
    ],
)
def test_one_file_is_read_with_the_project_around_it(project, files, home):
    root = project(files)
    workspace = Workspace.discover([root / "a/b/net.py"])
    assert (workspace.root, workspace.files) == (root / home, (root / "a/b/net.py",))


def test_a_script_in_the_home_folder_brings_only_its_imports(project, monkeypatch):
    root = project({"train.py": "import net", "net.py": "import ops.a", "ops/a.py": "", "tax/b.py": "", "c.py": ""})
    monkeypatch.setenv("HOME", str(root))
    project_files = Workspace.discover([root / "train.py"]).project_files
    assert project_files == (root / "net.py", root / "ops/a.py", root / "train.py")
