import re
from pathlib import Path

import pytest

from inplacefix.errors import UsageError
from inplacefix.runner.commands import Command


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("docker run image python train.py", "in a container"),
        ("cd src && CUDA_VISIBLE_DEVICES=0 srun python train.py", "on another machine"),
        ("bash -c 'cd src; sbatch job.sh'", "on another machine"),
        ("cd src&&sbatch job.sh", "on another machine"),
        ("cd src\nsbatch job.sh", "on another machine"),
        ("(srun python train.py)", "on another machine"),
        ("timeout 10m nice -n 19 srun python train.py", "on another machine"),
        ("nice /usr/bin/sudo python train.py", "as another user"),
        ("python -I train.py", "leave out -I"),
        ("python3.11 -W ignore -uE train.py", "leave out -E"),
        ("env -i python train.py", "`env -i`"),
        ("no-such-launcher train.py", "no such program"),
        ("python 'train.py", "no closing quotation"),
        ("", "empty"),
    ],
)
def test_refuses_what_it_cannot_enter(text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        Command.read(text)


@pytest.mark.parametrize("text", ["python3 train.py -E 5 --backend ssh", "python3 -m pkg -I", "python3 -WError a.py"])
def test_the_programs_own_arguments_are_not_read(text):
    assert Command.read(text).words == tuple(text.split())


@pytest.mark.parametrize(
    "text", ["python3 a.py --end 'a;' ssh", """sh -c "python3 a.py 'b; ssh'" """, "command -v ssh; ls ssh"]
)
def test_a_quoted_separator_or_an_argument_starts_no_command(text):
    assert Command.read(text).text == text


def test_suggests_the_interpreter_for_a_bare_script(project, monkeypatch):
    monkeypatch.chdir(project({"train.py": ""}))
    with pytest.raises(UsageError, match=r"try: python train\.py --fast"):
        Command.read(["train.py", "--fast"])


def test_variables_the_interpreter_and_shell_syntax():
    command = Command.read("SEED=1 python train.py --name 'a > b'", Path("/env/bin/python"))
    assert command.words == ("/env/bin/python", "train.py", "--name", "a > b")
    assert command.variables["SEED"] == "1"
    assert command.variables["PATH"].startswith("/env/bin:")
    assert Command.read("cd src && python train.py").words == ("sh", "-c", "cd src && python train.py")
