import os
import re
import subprocess
import sys

import pytest

from inplacefix.cli.parsing import IS_KNOWN_TYPER
from inplacefix_rules.catalog import RULES
from tests.cli.terminal import finish, on_terminal
from tests.sources.forms import BROKEN, FORMS, REPAIRED, tree_of
from tests.sources.notebooks import notebook
from tests.sources.test_unreadable import UNREADABLE

JSON = ("--format", "json")


def codes(result):
    return [finding["code"] for finding in result.json["findings"]]


def test_check_reports_and_changes_nothing(project, cli):
    root = project({"net.py": BROKEN})
    result = cli("check", cwd=root)
    assert (result.returncode, result.stderr, tree_of(root)) == (1, "", {"net.py": BROKEN.encode()})
    assert re.findall(r"^net.py:\d+:\d+: \w+", result.stdout, re.M) == ["net.py:12:9: IPF001", "net.py:14:9: IPF004"]
    assert result.stdout.endswith("`inplacefix apply .`\n")


def test_healthy_code_exits_with_zero(project, cli):
    result = cli("check", "net.py", cwd=project({"net.py": REPAIRED}))
    assert result.returncode == 0
    assert result.stdout.startswith("No harmful in-place write found in 1 file.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check nothing.py", "nothing.py: no such file or directory"),
        ("check --select E501", "unknown rule code 'E501'"),
        ("check --output missing/report.json", "the folder missing does not exist"),
        ("check --output net.py", "would overwrite net.py"),
        ("check - net.py", "stdin cannot be combined with other paths"),
        ("apply", "Missing argument"),
        ("apply . --python nowhere", "--python nowhere: no such interpreter"),
        ("apply . --no-verify --require-verified", "--no-verify cannot be combined with --require-verified"),
        ("apply . --run x --model y", "--run cannot be combined with --model"),
        ("check --format xml", "'xml' is not one of text, json, sarif, github"),
        ("apply . --device tpu", "'tpu' is not one of"),
        ("apply . --steps 0", "--steps"),
        ("apply . --timeout 0", "seconds above 0"),
        ("rule IPF01", "did you mean 'IPF0"),
    ],
)
def test_a_wrong_call_gets_one_message(project, cli, arguments, message):
    root = project({"net.py": BROKEN})
    result = cli(*arguments.split(), cwd=root)
    assert (result.returncode, result.stdout, tree_of(root)) == (2, "", {"net.py": BROKEN.encode()})
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_unreadable_files_are_named_and_the_rest_is_repaired(project, cli):
    unreadable = {name: data for name, (data, _) in UNREADABLE.items()}
    root = project(unreadable | {"net.py": BROKEN})
    os.mkfifo(root / "pipe.py")
    (root / "loop.py").symlink_to("loop.py")
    result = cli("apply", ".", "--no-verify", *JSON, cwd=root)
    reasons = {skipped["path"]: skipped["reason"] for skipped in result.json["skipped"]}
    assert (result.returncode, set(reasons)) == (1, {*unreadable, "pipe.py", "loop.py"})
    assert all(re.search(reason, reasons[name]) for name, (_, reason) in UNREADABLE.items())
    assert tree_of(root) == unreadable | {"net.py": REPAIRED.encode()}


def test_a_refused_file_is_named_and_does_not_hold_up_the_others(project, cli):
    root = project(dict.fromkeys(["free.py", "locked.py", "linked.py"], BROKEN))
    (root / "locked.py").chmod(0o444)
    os.link(root / "linked.py", root.parent / "twin.py")
    result = cli("apply", ".", "--no-verify", cwd=root)
    assert result.returncode == 1
    assert "locked.py is read-only" in result.stdout
    assert "linked.py has other hard links" in result.stdout
    assert tree_of(root) == {"free.py": REPAIRED.encode(), "locked.py": BROKEN.encode(), "linked.py": BROKEN.encode()}


@pytest.mark.parametrize(
    ("settings", "flags", "expected"),
    [
        ("select = ['IPF004']", "", ["IPF004"]),
        ("ignore = ['IPF004']", "", ["IPF001"]),
        ("ignore = ['IPF004']", "--select IPF004", ["IPF004"]),
        ("ignore = ['IPF004']", "--ignore ipf001", []),
        ("exclude = ['net.py']", "", []),
        ("python = 'absent/bin/python'", "", ["IPF001", "IPF004"]),
    ],
)
def test_flags_win_over_settings(project, cli, settings, flags, expected):
    root = project({"net.py": BROKEN, "pyproject.toml": f"[tool.inplacefix]\n{settings}"})
    assert codes(cli("check", *flags.split(), *JSON, cwd=root)) == expected


def test_check_never_starts_the_interpreter_that_the_settings_name(project, cli):
    settings = "[tool.inplacefix]\npython = 'env/bin/python'"
    root = project({"net.py": BROKEN, "pyproject.toml": settings, "env/bin/python": "#!/bin/sh\ntouch $0.ran\n"})
    (root / "env/bin/python").chmod(0o755)
    assert cli("check", cwd=root).returncode == 1
    assert not (root / "env/bin/python.ran").exists()


def test_a_suppressed_write_is_neither_reported_nor_changed(project, cli):
    def suppressed(code):
        return code.replace("out = out + x", "out += x").replace("+= x", "+= x  # inplacefix: ignore[IPF001]")

    root = project({"net.py": suppressed(BROKEN)})
    assert codes(cli("apply", ".", "--no-verify", *JSON, cwd=root)) == ["IPF004"]
    assert (root / "net.py").read_text() == suppressed(REPAIRED)


@pytest.mark.parametrize(
    ("name", "save"), [("net.py", FORMS["gbk"]), ("new.py", FORMS["bom-crlf-coding"]), ("a.ipynb", notebook)]
)
def test_apply_filters_stdin_to_stdout(project, cli, name, save):
    root = project({"net.py": "on_disk = 1\n"})
    result = cli("apply", "-", "--stdin-filename", name, cwd=root, stdin=save(BROKEN), text=False)
    assert (result.returncode, result.stdout, tree_of(root)) == (0, save(REPAIRED), {"net.py": b"on_disk = 1\n"})


@pytest.mark.parametrize(("code", "status"), [(REPAIRED, 0), ("print 'old'\n", 1)], ids=["healthy", "unreadable"])
def test_the_filter_passes_on_what_it_does_not_repair(project, cli, code, status):
    result = cli("apply", "-", cwd=project({}), stdin=code)
    assert (result.returncode, result.stdout) == (status, code)


def test_code_on_stdin_is_read_with_its_project(project, cli):
    root = project({"ops.py": "import torch\ndef act(x):\n    return torch.relu(x)\n"})
    code = "from ops import act\n" + BROKEN.replace("torch.relu", "act")
    finding = cli("check", "-", "--stdin-filename", "net.py", *JSON, cwd=root, stdin=code).json["findings"][0]
    assert (finding["path"], finding["saved_at"]["path"]) == ("net.py", "ops.py")


def test_the_report_can_go_to_a_file(project, cli):
    root = project({"net.py": BROKEN})
    result = cli("check", "--format", "github", "--output", "report.txt", cwd=root)
    assert (result.returncode, result.stdout) == (1, "")
    assert (root / "report.txt").read_text().count("::error ") == 2


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_a_terminal_gets_colour_unless_it_is_refused_and_lines_that_fit(project, env, coloured):
    status, shown = finish(on_terminal("check", cwd=project({"net.py": BROKEN}), env=env, columns=64))
    assert (status, bool(re.search(r"\x1b\[[\d;]*m", shown))) == (1, coloured)
    assert max(map(len, re.sub(r"\x1b\[[\d;]*[mK]", "", shown).splitlines())) <= 64


def test_an_ascii_console_gets_escapes(project, cli):
    result = cli("check", cwd=project({"net.py": FORMS["gbk"](BROKEN)}), env={"PYTHONIOENCODING": "ascii"})
    assert result.returncode == 1
    assert r"out += x  # \u6b8b" in result.stdout


def test_a_reader_that_leaves_early_causes_no_traceback(project):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "inplacefix", "check"]
    done = subprocess.run(command, cwd=project({"net.py": BROKEN}), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_rules_are_listed_and_explained(cli, tmp_path):
    assert [line.split()[0] for line in cli("rule", cwd=tmp_path).stdout.splitlines()] == list(RULES)
    assert cli("rule", "ipf001", cwd=tmp_path).stdout.strip() == RULES["IPF001"].page.strip()


@pytest.mark.parametrize(
    ("words", "expected"),
    [("ch", ["check"]), ("apply --dry", ["--dry-run"]), ("check --format s", ["sarif"]), ("rule IPF00", list(RULES))],
)
def test_bash_completes_commands_flags_and_codes(tmp_path, words, expected):
    script = f"""
        inplacefix --install-completion >&2 && source ~/.bashrc
        COMP_WORDS=(inplacefix {words}) COMP_CWORD={len(words.split())}
        _inplacefix_completion inplacefix
        echo "${{COMPREPLY[@]}}"
    """
    env = os.environ | {"PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}
    env |= {"HOME": str(tmp_path / "my home")}
    assert subprocess.check_output(["bash", "-c", script], cwd=tmp_path, env=env, text=True).split() == expected


def test_installing_completion_twice_adds_one_line_and_keeps_the_rest(tmp_path):
    own = "alias café=true\n# no final newline"
    (tmp_path / ".bashrc").write_text(own)
    install = f"{sys.executable} -m inplacefix --install-completion"
    subprocess.run(
        ["bash", "-c", f"{install} && {install} && true"], env=os.environ | {"HOME": str(tmp_path)}, check=True
    )
    assert (tmp_path / ".bashrc").read_text().rstrip() == f"{own}\nsource '{tmp_path}/.bash_completions/inplacefix.sh'"


@pytest.mark.parametrize(
    ("arguments", "code", "unwanted"),
    [
        ("--help", "", "torch libcst pygls rich pydantic inplacefix.pipeline inplacefix.findings"),
        ("check net.py --format json --select IPF", REPAIRED, "torch libcst pygls rich pydantic inplacefix.runner"),
        ("apply . --no-verify", BROKEN, "torch pygls pydantic"),
    ],
    ids=["help", "check", "no-verify"],
)
def test_a_command_imports_only_what_it_needs(project, cli, arguments, code, unwanted):
    result = cli(*arguments.split(), cwd=project({"net.py": code}), env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert (result.returncode, "typer" in imported) == (0, True)
    assert imported.intersection(unwanted.split()) <= (set() if IS_KNOWN_TYPER else {"pydantic"})
