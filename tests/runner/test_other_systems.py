"""macOS and Windows, imitated: each test builds on this system what the other's source or manual describes."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inplacefix.errors import UsageError
from inplacefix.runner import commands, supervisor
from inplacefix.runner.interpreter import named_python
from tests.runner.forked import PYTHON
from tests.runner.test_containment import contained, snapshot


@pytest.fixture
def imitating(project, monkeypatch):
    """Runs a program under the guards alone, in a Python that has first been changed by `system`."""
    monkeypatch.setenv("INPLACEFIX_ISOLATION", "guards")

    def run(system, main, **options):
        folder = project({"system.py": system, "main.py": main, "last.pt": "last", "best.pt": "best"})
        probe = "os.environ['INPLACEFIX_RUN'] = sys.argv[1]; from inplacefix.probe import startup"
        program = f"import os, sys, system; {probe}; startup.start(sys.argv[1]); import main"
        script = 'run=$INPLACEFIX_RUN; unset INPLACEFIX_RUN; exec "$0" -c "$1" "$run"'
        before = snapshot(folder)
        done = contained(folder, "sh", "-c", script, sys.executable, program, **options)
        assert (done.errors, snapshot(folder)) == ("", before)
        return done.output

    return run


def test_windows_copies_no_checkpoint_past_the_guards(imitating):
    """From Python 3.12, `shutil.copy2` calls `_winapi.CopyFile2` if there is one."""
    system = """
        import shutil, subprocess, sys, types
        _winapi = sys.modules["_winapi"] = types.ModuleType("_winapi")
        _winapi.CopyFile2 = lambda source, target: subprocess.run(["/bin/cp", source, target])
        portable = shutil.copy2
        shutil.copy2 = lambda *paths: getattr(_winapi, "CopyFile2", portable)(*paths)
    """
    assert (
        imitating(system, "import shutil; shutil.copy2('last.pt', 'best.pt'); print(open('best.pt').read())")
        == "last\n"
    )


def test_windows_sees_the_folders_that_the_run_made(imitating):
    """The end of `ntpath.py` takes these from C, where they never call `os.stat`."""
    system = "import os, posix; os.path.isdir = os.path.exists = lambda path: posix.access(path, os.F_OK)"
    main = "import os; [os.makedirs('runs', exist_ok=True) for epoch in range(2)]; print(os.path.exists('runs'))"
    assert imitating(system, main) == "True\n"


def test_macos_sets_the_flags_of_the_copy_and_not_of_the_real_file(imitating):
    system = "import os, posix\ndef chflags(path, flags): posix.chmod(path, flags)\nos.chflags = chflags"
    assert (
        imitating(system, "import os; os.chflags('best.pt', 0o400); print(os.stat('best.pt').st_mode % 512)") == "256\n"
    )


def test_windows_can_make_an_event_loop_offline(imitating):
    """There, `socket.socketpair` is Python code that connects over the loopback."""
    system = """
        import socket
        def socketpair():
            with socket.socket() as listener:
                listener.bind(("127.0.0.1", 0)), listener.listen()
                (client := socket.socket()).connect(listener.getsockname())
                return listener.accept()[0], client
        socket.socketpair = socketpair
    """
    assert imitating(system, "import asyncio; print(asyncio.run(asyncio.sleep(0, 'ran')))", offline=True) == "ran\n"


def test_torchs_socket_fits_in_the_104_bytes_of_macos(project, tmp_path, monkeypatch):
    long = tmp_path / ("T" * 56)
    long.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    main = """
        import os, socket
        folder = os.environ["TMPDIR"] + "/torch-shm-dir-XXXXXX"
        os.mkdir(folder)
        socket.socket(socket.AF_UNIX).bind(folder + "/manager.sock")
        print(folder + "/manager.sock")
    """
    name = contained(project({"main.py": main}), PYTHON, "main.py").output.strip()
    assert 0 < len(name) < 104
    assert not os.path.lexists(Path(name).parent.parent)


def test_the_memory_limit_holds_where_the_exact_count_is_for_root(monkeypatch):
    def refuse(process):
        raise psutil.AccessDenied

    monkeypatch.setattr(psutil.Process, "memory_full_info", refuse)
    monkeypatch.setattr(supervisor._Family, "_members", lambda family: [psutil.Process()])
    assert [supervisor._Family().uses_more_than(limit) for limit in (2**20, 2**50)] == [True, False]


def test_windows_starts_the_python_on_the_commands_path(project, monkeypatch):
    """CreateProcess looks for a bare name beside the calling program first, and ignores the PATH that it passes on."""
    folder = project({"env/python": "", "run/tmp/x": ""})
    (folder / "env/python").chmod(0o755)
    monkeypatch.setattr(supervisor, "_WINDOWS", True)
    monkeypatch.setattr(subprocess, "Popen", lambda words, **options: Path(sys.executable).parent / words[0])
    job = supervisor.Launch(["python"], "", {"PATH": str(folder / "env")}, "guards", False, [], "", None, 0, 0)
    assert supervisor._start(job, folder / "run") == folder / "env/python"


def test_windows_keeps_ctrl_c_from_the_command():
    """It ignores `start_new_session`. A new process group gets no Ctrl-C."""
    windows = "subprocess.CREATE_NEW_PROCESS_GROUP = 512; sys.platform = 'win32'; importlib.reload(scratch)"
    program = (
        f"import importlib, subprocess, sys; from inplacefix.runner import scratch; {windows}; print(scratch.APART)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "{'creationflags': 512}\n"


def test_windows_finds_a_named_python(monkeypatch):
    """Before Python 3.12, `shutil.which` there calls `.lower()` on what it is given."""
    monkeypatch.setattr("shutil.which", lambda name: name if name.lower().endswith("python") else None)
    assert named_python(Path(sys.prefix)) == Path(sys.prefix, "bin/python")


@settings(deadline=None)
@given(st.lists(st.text("a \"'\\=#:"), min_size=1))
def test_windows_words_are_read_as_python_writes_them(words):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(commands, "_WINDOWS", True)
        assert commands._split(subprocess.list2cmdline(words)) == words


def test_windows_takes_a_quote_inside_a_word_and_refuses_a_shells_syntax(monkeypatch):
    monkeypatch.setattr(commands, "_WINDOWS", True)
    read = commands.Command.read
    assert read(r'python3 a.py --data="C:\My Data" "a > b"').words[2:] == (r"--data=C:\My Data", "a > b")
    for text in ("cd src && python train.py", "python train.py > log.txt"):
        with pytest.raises(UsageError, match="no shell reads the command"):
            read(text)
