"""Shell completion can be printed and installed, and one that the release installed goes on working."""

import os
import shlex
import shutil
import subprocess

import pytest

from tests.released.release import PYTHON, RELEASE, files

COMPLETE = """
read -ra words < <(complete -p inplacefix | sed 's/.*-F //')
for line in 'ap' 'apply --dry' 'rule IPF004' 'check --select IPF002'; do
    COMP_WORDS=(inplacefix $line) COMPREPLY=()
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    "${words[0]}" inplacefix
    echo "${COMPREPLY[@]}"
done
"""


@pytest.fixture
def shell(tmp_path):
    """Run a script under a shell's name, which is how the tool tells the user's shell, with an empty home."""
    (tools := tmp_path / "bin").mkdir()
    (home := tmp_path / "home").mkdir()
    (tools / "inplacefix").write_text(f"#!{PYTHON}\nfrom inplacefix.__main__ import main\nmain()\n")
    (tools / "inplacefix").chmod(0o755)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "ZDOTDIR"))}
    env |= {"HOME": str(home), "PATH": f"{tools}{os.pathsep}{env['PATH']}"}

    def run(name, script):
        (tools / name).symlink_to(shutil.which("bash"))
        return subprocess.check_output([tools / name, "-ec", f"{script}\ntrue"], cwd=home, env=env, text=True)

    return run


@pytest.mark.parametrize(
    "setup",
    [
        "inplacefix --install-completion >&2; . ~/.bashrc",
        pytest.param(
            f". {shlex.quote(str(RELEASE))}/completion/completion.bash",
            marks=pytest.mark.xfail(strict=True, reason="typer does not answer click's `bash_complete`"),
        ),
    ],
    ids=["installed now", "installed by the release"],
)
def test_bash_completes_commands_options_and_rule_codes(shell, setup):
    assert shell("bash", setup + COMPLETE).splitlines() == ["apply", "--dry-run", "IPF004", "IPF002"]


@pytest.mark.parametrize(("name", "start"), [("zsh", ".zshrc"), ("fish", ".config/fish/completions/inplacefix.fish")])
def test_it_is_installed_where_the_shell_looks(shell, tmp_path, name, start):
    shell(name, "inplacefix --install-completion")
    assert files(tmp_path / "home")[start].strip()


@pytest.mark.parametrize(
    ("name", "words"),
    [("bash", "COMPREPLY"), ("zsh", "compdef"), ("fish", "complete "), ("pwsh", "Register-ArgumentCompleter")],
)
def test_the_script_is_printed_and_not_installed(shell, tmp_path, name, words):
    assert words in shell(name, "inplacefix --show-completion")
    assert not files(tmp_path / "home")
