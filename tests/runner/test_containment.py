"""A run sees its own changes, the user's files stay as they were, and nothing outlives it. No torch is needed."""

import ast
import functools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from inplacefix.errors import UsageError
from inplacefix.runner.process import Job
from inplacefix.runner.running import run_command
from tests.runner.forked import PYTHON

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX commands")

FILES = {"runs/a/last.pt": "weights", "runs/notes": "notes", "train.log": "history\n", "data/x": "x", "data/y": "y"}
WORDS = {"overlay": "overlay mount", "landlock": "Landlock", "guards": "no isolation"}

CHANGES = """
    import glob, os, pathlib, shutil, sqlite3, subprocess, sys, tarfile, tempfile

    def show(label):
        names = sorted(str(path) for path in pathlib.Path().rglob("*") if "main" not in path.name)
        walked = sorted(os.path.join(top, name) for top, _, files in os.walk(".") for name in files)
        print(label, names, walked, sorted(glob.glob("*/*")))

    def fails(action, *arguments):
        try:
            action(*arguments)
        except OSError as error:
            print(type(error).__name__, os.path.basename(error.filename))

    shutil.rmtree("runs")
    show("removed")
    os.makedirs("runs/a")
    show("made again")
    with open("train.log", "a") as log:
        log.write("more\\n")
        print(log.name)
    print(open("train.log").read(), os.path.getsize("train.log"))
    pathlib.Path("train.log").write_text("new")
    os.close(os.open("data/x", os.O_WRONLY | os.O_TRUNC))
    with tempfile.NamedTemporaryFile("w", dir="runs", delete=False) as draft:
        draft.write("draft")
    os.replace(draft.name, "runs/a/last.pt")
    os.rename("data", "moved")
    os.symlink("moved", "link")
    open("link/y", "w").write("through a link")
    os.link("moved/x", "hard")
    os.chmod("moved/y", 0o600)
    shutil.copytree("moved", "runs/code")
    shutil.move(tempfile.mkdtemp(), "runs/from-temp")
    with tarfile.open("runs/all.tar", "w") as archive:
        archive.add("moved")
    sqlite3.connect("runs/study.db").execute("create table trials (loss)")
    os.chdir("runs/code")
    print(os.path.basename(os.getcwd()), open("../../moved/y").read(), pathlib.Path("../a/last.pt").read_text())
    os.chdir("../..")
    os.remove("link")
    os.system("rm -rf runs/code; mkdir -p made/by/shell && cp train.log made && mv made/train.log made/old; touch new")
    subprocess.run([sys.executable, "-c", "import os; print(sorted(os.listdir('made'))); os.remove('new')"])
    for action, *arguments in [(os.mkdir, "runs"), (os.rmdir, "runs"), (os.remove, "data/x"), (open, "data/z", "w")]:
        fails(action, *arguments)
    fails(open, "train.log", "x")
    show("at the end")
"""


def snapshot(folder):
    return {path: (path.is_file() and path.read_bytes(), path.stat().st_mode) for path in folder.rglob("*")}


def contained(folder, *command, timeout=60, told=lambda text: None, **options):
    return run_command(Job(command or (PYTHON, "main.py"), folder, folder, **options), timeout, told)


@functools.cache
def is_available(level):
    heard = []
    contained(Path(__file__).parent, "true", told=heard.append)
    return WORDS[level] in heard[0]


@pytest.fixture(params=WORDS)
def isolation(request, monkeypatch):
    monkeypatch.setenv("INPLACEFIX_ISOLATION", request.param)
    if not is_available(request.param):
        pytest.skip(f"this system has no {request.param}")
    return request.param


def is_gone(process_id):
    try:
        return psutil.Process(process_id).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def test_the_program_behaves_as_on_real_files_and_changes_none(project, isolation):
    folder = project(FILES | {"main.py": CHANGES})
    before = snapshot(folder)
    run = contained(folder)
    assert snapshot(folder) == before
    real = subprocess.run([PYTHON, "main.py"], cwd=folder, capture_output=True, text=True, check=True)
    assert (run.status, run.errors, run.output) == (0, real.stderr, real.stdout)


def test_files_outside_the_project_are_safe_too(project, tmp_path, isolation):
    outside = tmp_path / "checkpoints"
    outside.mkdir()
    (outside / "best.pt").write_text("best")
    folder = project({"main.py": "import shutil; open('out/best.pt', 'w'); shutil.rmtree('../checkpoints')"})
    (folder / "out").symlink_to(outside)
    assert contained(folder).status == 0
    assert (outside / "best.pt").read_text() == "best"


def test_a_shell_cannot_remove_or_truncate(project, isolation):
    script = f"rm -rf runs\nmkdir -p runs/b\necho gone > train.log\n{PYTHON} main.py | tee runs/notes\n"
    folder = project(FILES | {"train.sh": script, "main.py": "import os; os.system('echo > data/x'); print('ran')"})
    before = snapshot(folder)
    assert contained(folder, "sh", "train.sh").output == "ran\n"
    assert snapshot(folder) == before


TRUNCATING = {
    "a script by its path": "['./plain.sh']",
    "a script that a script starts": "['sh', '-c', 'cd . && bash plain.sh']",
    "a shell behind env": "['env', 'A=1', 'sh', 'plain.sh']",
    "a bash script that a script starts by its path": "['sh', '-c', './bash.sh']",
    "a list for a shell": "['echo gone > train.log'], shell=True",
}


@pytest.mark.parametrize("started_by", ["the tool", "python"])
@pytest.mark.parametrize("name", TRUNCATING)
def test_no_shell_truncates_a_file_however_it_is_started(project, isolation, name, started_by):
    body, arguments = "echo ran\necho gone > train.log\n", TRUNCATING[name]
    main = f"import subprocess; print('ran'); subprocess.run({arguments})"
    scripts = {"plain.sh": f"#!/bin/sh -e\n{body}", "bash.sh": f"#!{shutil.which('bash')}\n{body}"}
    folder = project(FILES | scripts | {"main.py": main})
    for script in scripts:
        (folder / script).chmod(0o755)
    command = () if started_by == "python" or "shell=" in arguments else ast.literal_eval(arguments)
    assert "ran" in contained(folder, *command).output
    assert (folder / "train.log").read_text() == FILES["train.log"]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """A folder with a checkpoint, outside the project, home and temporary folders."""
    for name in ("home", "temporary", "scratch"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    (tmp_path / "scratch/best.pt").write_text("best")
    return tmp_path / "scratch"


def test_a_shell_cannot_remove_what_no_mount_covers(project, scratch, isolation):
    contained(project({}), "sh", "-c", "rm -rf ../scratch")
    assert scratch.exists()


@pytest.mark.parametrize("set_by", ["the user", "a script"])
@pytest.mark.parametrize("name", ["TORCH_EXTENSIONS_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"])
def test_a_compilers_cache_works_and_opens_no_folder(project, scratch, monkeypatch, isolation, name, set_by):
    main = f"""
        import os, subprocess
        open("../scratch/best.pt", "w").close()
        build = os.path.join(os.environ["{name}"], "kernel")
        os.makedirs(build)
        open(os.path.join(build, "source"), "w").write("compiled")
        subprocess.run(["dd", "if=source", "of=binary"], cwd=build)
        print(open(os.path.join(build, "binary")).read())
    """
    if set_by == "the user":
        monkeypatch.setenv(name, str(scratch))
    before = snapshot(scratch)
    run = contained(project({"main.py": main}), "env", f"{name}={scratch}", PYTHON, "main.py")
    assert (run.output, snapshot(scratch)) == ("compiled\n", before)


@pytest.mark.parametrize("isolation", ["overlay"], indirect=True)
def test_what_was_compiled_before_is_used(project, scratch, isolation):
    folder = project({"main.py": "import os; print(os.listdir(os.environ['TRITON_CACHE_DIR']))"})
    assert contained(folder, variables={"TRITON_CACHE_DIR": str(scratch)}).output == "['best.pt']\n"


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """Has the supervisor meet an older kernel: one with that Landlock ABI, and perhaps without `mount_setattr`."""

    def pretend(landlock, freezes=True):
        site = tmp_path / "kernel"
        site.mkdir()
        (site / "sitecustomize.py").write_text(OLD_KERNEL.format(landlock=landlock, freezes=freezes))
        monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)

    return pretend


OLD_KERNEL = """
import os
if "INPLACEFIX_RUN" not in os.environ:
    from inplacefix.runner import isolation
    def call(*words, real=isolation._call):
        if (words[:2] == ("syscall", 444) and not {landlock}) or (words[:2] == ("syscall", 442) and not {freezes}):
            raise OSError(38, "Function not implemented")
        return {landlock} if words == ("syscall", 444, None, 0, 1) else real(*words)
    isolation._call = call
"""


@pytest.mark.parametrize(("isolation", "landlock"), [("overlay", 0), ("landlock", 1)], indirect=["isolation"])
def test_an_older_kernel_stops_a_shell_outside_the_project(project, scratch, kernel, isolation, landlock):
    kernel(landlock)
    script = "echo >> ../scratch/best.pt; echo > ../scratch/new; /bin/rm ../scratch/best.pt; mkdir a b; touch a/x"
    before = snapshot(scratch)
    run = contained(project({}), "sh", "-c", f"{script}; mv a/x b; {PYTHON} -c \"import os; print(os.listdir('b'))\"")
    assert (run.output, snapshot(scratch)) == ("['x']\n", before)


@pytest.mark.parametrize("isolation", ["overlay"], indirect=True)
def test_a_mount_alone_keeps_the_guards_and_admits_the_gap(project, scratch, kernel, isolation):
    kernel(landlock=0, freezes=False)
    heard = []
    contained(project({}), "sh", "-c", "rm -rf ../scratch", told=heard.append)
    assert scratch.exists()
    assert "can change real files" in heard[0]


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs /dev/shm")
def test_files_in_shared_memory_are_safe_and_processes_still_share_it(project, isolation):
    main = """
        import multiprocessing, os, sys
        from multiprocessing.shared_memory import SharedMemory
        def fill(name, value):
            memory = SharedMemory(name)
            memory.buf[0] = value.value = 7
        if __name__ == "__main__":
            os.chdir(sys.argv[1])
            open("best.pt", "a").write(" and worse")
            os.system("rm data")
            context, memory = multiprocessing.get_context("spawn"), SharedMemory(create=True, size=1)
            value = context.Value("i")
            child = context.Process(target=fill, args=(memory.name, value))
            child.start(), child.join(), memory.unlink()
            print(open("best.pt").read(), os.listdir(), memory.buf[0], value.value, file=open("/dev/stdout", "a"))
    """
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        for file in ("best.pt", "data"):
            Path(name, file).write_text("best")
        before, heard, folder = snapshot(Path(name)), [], project({"main.py": main})
        assert contained(folder, PYTHON, "main.py", name).output == "best and worse ['best.pt'] 7 7\n"
        assert snapshot(Path(name)) == before
        contained(folder, "sh", "-c", f"echo >> {name}/best.pt", told=heard.append)
        admitted = "except in /dev/shm" in heard[0] or "can change real files" in heard[0]
        assert (snapshot(Path(name)) != before) == admitted == (isolation != "overlay")


def test_a_cache_that_is_not_there_yet_serves_the_next_run_and_is_not_made(project, scratch, isolation):
    main = """
        import os
        cache = os.environ.get("TRITON_CACHE_DIR") or os.path.expanduser("~/.triton/cache")
        os.makedirs(cache, exist_ok=True)
        print(os.listdir(cache))
        os.system(f"dd if=main.py of={cache}/kernel")
    """
    folder = project({"main.py": main})
    assert [contained(folder).output for _ in range(2)] == ["[]\n", "['kernel']\n"]
    assert not list(Path.home().iterdir())


STAGED = """
    import os, shutil, subprocess, tempfile
    os.chdir(os.environ["TMPDIR"])
    print(open("best.pt").read(), subprocess.getoutput("cat data/x"), os.path.islink("data"))
    open("best.pt", "a").write("er"), open("data/y", "w").close()
    print(open("best.pt").read(), sorted(os.path.join(top, name) for top, _, names in os.walk(".") for name in names))
    shutil.rmtree("data"), os.rename("best.pt", "old.pt")
    print(os.listdir())
    os.mkdir("data")
    print(os.listdir("data"), subprocess.getstatusoutput(f"dd if=/dev/null of={tempfile.mkdtemp()}/native")[0])
"""


def test_a_job_that_stages_its_data_in_tmpdir_runs_as_it_does_alone(project, scratch, isolation):
    (scratch / "data").mkdir()
    (scratch / "data/x").write_text("x")
    before, folder, variables = snapshot(scratch), project({"main.py": STAGED}), {"TMPDIR": str(scratch)}
    run = contained(folder, variables=variables)
    assert snapshot(scratch) == before
    alone = subprocess.check_output([PYTHON, folder / "main.py"], env=os.environ | variables, text=True)
    assert (run.errors, run.output) == ("", alone)


@pytest.mark.parametrize("isolation", ["overlay"], indirect=True)
def test_data_staged_in_tmpdir_is_seen_and_kept(project, scratch, monkeypatch, isolation):
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", None)
    run = contained(project({}), "sh", "-c", 'cd "$TMPDIR" && echo er >> best.pt && cat best.pt && rm best.pt')
    assert (run.status, run.output, (scratch / "best.pt").read_text()) == (0, "bester\n", "best")


def test_bash_keeps_its_long_options_and_the_users_startup_file(project, isolation):
    folder = project(FILES | {"startup": "greeting=hello", "train.sh": "echo $greeting; echo gone > train.log"})
    run = contained(folder, "bash", "--norc", "train.sh", variables={"BASH_ENV": str(folder / "startup")})
    assert (run.output, (folder / "train.log").read_text()) == ("hello\n", FILES["train.log"])


def test_a_database_named_by_a_uri_is_private_too(project, isolation):
    main = """
        import os, sqlite3
        for uri in ("file:my%20study.db?mode=rwc", f"file://{os.getcwd()}/other.db", "file:shared?mode=memory"):
            sqlite3.connect(uri, uri=True).execute("create table trials (loss)")
        print(sorted(os.listdir()))
    """
    folder = project({"main.py": main})
    assert contained(folder).output == "['main.py', 'my study.db', 'other.db']\n"
    assert os.listdir(folder) == ["main.py"]


def test_the_system_stops_what_python_cannot_see(project, isolation):
    if isolation == "guards":
        pytest.skip("needs the system's isolation")
    folder = project(FILES | {"main.py": "import ctypes; ctypes.CDLL(None).unlink(b'train.log')"})
    assert contained(folder).status == 0
    assert (folder / "train.log").exists()


def test_stdin_is_closed_and_trackers_are_off(project, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "online")
    run = contained(
        project({"main.py": "import os, sys; breakpoint(); print([sys.stdin.read(), os.environ['WANDB_MODE']])"})
    )
    assert run.output == "['', 'disabled']\n"


def test_the_users_own_sitecustomize_still_runs(project):
    folder = project(
        {"site/sitecustomize.py": "print('mine')", "main.py": "import sitecustomize as s; print(s.__file__)"}
    )
    run = contained(folder, variables={"PYTHONPATH": str(folder / "site")})
    assert run.output.split() == ["mine", str(folder / "site/sitecustomize.py")]


@pytest.mark.parametrize("offline", [True, False])
def test_only_an_offline_run_is_kept_from_a_server(project, isolation, offline):
    with socket.create_server(("127.0.0.1", 0)) as server:
        folder = project({"main.py": f"import socket; socket.socket().connect({server.getsockname()})"})
        run = contained(folder, offline=offline)
    assert (run.status, "off the network" in run.errors) == (int(offline), offline)


STUBBORN = """
    import os, signal, subprocess, sys, time
    signal.signal(signal.SIGTERM, signal.SIG_IGN), signal.signal(signal.SIGINT, signal.SIG_IGN)
    daemon = "import os, time; os.fork() and os._exit(0); print(os.getpid()); time.sleep(300)"
    started = subprocess.Popen([sys.executable, "-c", daemon], start_new_session=True, stdout=subprocess.PIPE)
    print("ids", os.getpid(), int(started.stdout.readline()), os.environ["INPLACEFIX_RUN"])
    time.sleep(float(sys.argv[1]))
"""
only_linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a daemon can escape between two looks")


@only_linux
def test_a_daemon_ends_with_the_run(project):
    run = contained(project({"main.py": STUBBORN}), PYTHON, "main.py", "0")
    _, *ids, folder = run.output.split()
    assert all(is_gone(int(each)) for each in ids)
    assert not os.path.exists(folder)


@only_linux
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_nothing_is_left_when_the_tool_is_stopped(project, stop):
    command = [sys.executable, "-P", "-m", "inplacefix", "trace", "--", PYTHON, "main.py", "300"]
    with subprocess.Popen(command, cwd=project({"main.py": STUBBORN}), stderr=subprocess.PIPE, text=True) as tool:
        _, *ids, folder = next(line for line in tool.stderr if line.startswith("ids")).split()
        tool.send_signal(stop)
        assert "Traceback" not in tool.stderr.read()
    if stop == signal.SIGINT:
        assert tool.returncode == 130
        assert all(is_gone(int(each)) for each in ids)
    wait_for(lambda: all(is_gone(int(each)) for each in ids) and not os.path.exists(folder))


def test_limits_on_time_and_memory(project, monkeypatch):
    folder = project({"main.py": "import time; kept = b'x' * 2**28; time.sleep(300)"})
    run = contained(folder, timeout=0.5)
    assert (run.timed_out, run.problem) == (True, "it was stopped after 0.5 s")
    monkeypatch.setenv("INPLACEFIX_MEMORY", "0.125")
    assert "more than 0.1 GiB of memory" in contained(folder).problem
    monkeypatch.setenv("INPLACEFIX_MEMORY", "8GB")
    with pytest.raises(UsageError, match="a number of GiB"):
        contained(folder)


def test_a_crash_names_its_signal(project):
    run = contained(project({"main.py": "import os, signal; os.kill(os.getpid(), signal.SIGKILL)"}))
    assert "Killed" in run.problem


def test_an_unknown_isolation_is_refused(project, monkeypatch):
    monkeypatch.setenv("INPLACEFIX_ISOLATION", "none")
    with pytest.raises(UsageError, match="overlay, landlock, guards"):
        contained(project({}))
