import ctypes
import errno
import itertools
import multiprocessing
import os
import resource
import signal
import sys
from types import SimpleNamespace

import pytest

from inplacefix.errors import UsageError
from inplacefix.sources import writing
from inplacefix.sources.writing import recover, write_changes
from tests.sources.editing import repaired
from tests.sources.forms import BROKEN, REPAIRED, tree_of

NAMES = ("a.py", "b.py", "pkg/c.py")
OLD, NEW = (dict.fromkeys(NAMES, text.encode()) for text in (BROKEN, REPAIRED))
STEPS = {"open", "read", "write", "flush", "fsync", "flock", "mkdir", "chmod", "chown", "utime", "replace", "unlink"}
REFUSED = 3


def start_write(workspace, prepare):
    def write():
        prepare()
        try:
            write_changes(workspace)
        except UsageError:
            sys.exit(REFUSED)
        finally:
            sys.setprofile(None)

    child = multiprocessing.get_context("fork").Process(target=write)
    child.start()
    return child


def status_of_write(workspace, prepare):
    child = start_write(workspace, prepare)
    child.join()
    return child.exitcode


def step_name(event, function):
    return function.__name__ if event == "c_call" and not isinstance(function.__self__, str) else None


def at_step(number, action, steps=STEPS):
    """Run `action` just before the write's nth call to the operating system."""
    counter = itertools.count()

    def watch(frame, event, function):
        if step_name(event, function) in steps and next(counter) == number:
            action()

    return lambda: sys.setprofile(watch)


def sending(number):
    return lambda: os.kill(os.getpid(), number)


def visible(root):
    return {name: data for name, data in tree_of(root).items() if ".inplacefix-" not in name}


@pytest.fixture
def step_count(project):
    calls = []
    write_changes(repaired(project(OLD)))  # the very first write also makes the journal's folder
    workspace = repaired(project(OLD))
    sys.setprofile(lambda frame, event, function: calls.append(step_name(event, function)))
    write_changes(workspace)
    sys.setprofile(None)
    assert calls.count("replace") == len(NAMES)
    return sum(name in STEPS for name in calls)


def test_a_kill_at_any_step_leaves_whole_files_and_the_next_run_makes_them_agree(project, step_count):
    landed = set()
    for step in range(step_count):
        root = project(OLD)
        assert status_of_write(repaired(root), at_step(step, sending(signal.SIGKILL))) == -signal.SIGKILL
        files = visible(root)
        assert all(files[name] in (OLD[name], NEW[name]) for name in NAMES)
        landed.add(sum(files[name] == NEW[name] for name in NAMES))
        recover(root)
        assert tree_of(root) == (NEW if files == NEW else OLD)
    assert landed == {0, 1, 2, 3}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_polite_signal_at_any_step_waits_for_the_whole_repair(project, step_count, number):
    for step in range(step_count):
        root = project(OLD)
        assert status_of_write(repaired(root), at_step(step, sending(number))) == -number
        assert tree_of(root) in (OLD, NEW)


def test_a_failure_at_any_step_changes_all_files_or_none(project, step_count):
    def fail():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    statuses = set()
    for step in range(step_count):
        root = project(OLD)
        status = status_of_write(repaired(root), at_step(step, fail))
        assert (status, visible(root)) in ((0, NEW), (REFUSED, OLD))
        statuses.add(status)
        recover(root)
        assert tree_of(root) == visible(root)
    assert statuses == {0, REFUSED}


def test_a_write_that_is_cut_short_loses_nothing(project):
    root = project(OLD | {"pkg/c.py": BROKEN + "# padding\n" * 1000})
    before = tree_of(root)
    assert status_of_write(repaired(root), lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))) == REFUSED
    assert tree_of(root) == before


def test_recovery_survives_being_killed_itself(project):
    for step in itertools.count():
        root = project(OLD)
        status_of_write(repaired(root), at_step(2, sending(signal.SIGKILL), {"replace"}))
        prepare = at_step(step, sending(signal.SIGKILL))
        child = multiprocessing.get_context("fork").Process(target=lambda p, r: (p(), recover(r)), args=(prepare, root))
        child.start()
        child.join()
        recover(root)
        assert tree_of(root) == OLD
        if child.exitcode == 0:
            break
    assert step > 5


def test_recovery_keeps_what_the_user_has_written_since(project):
    root = project(OLD)
    status_of_write(repaired(root), at_step(2, sending(signal.SIGKILL), {"replace"}))
    (root / "a.py").write_text("mine = 1\n")
    assert recover(root) == [root / "b.py"]
    assert tree_of(root) == OLD | {"a.py": b"mine = 1\n"}


def test_recovery_leaves_a_running_write_alone(project):
    root = project(OLD)
    child = start_write(repaired(root), at_step(1, sending(signal.SIGSTOP), {"replace"}))
    os.waitpid(child.pid, os.WUNTRACED)
    restored = recover(root)
    os.kill(child.pid, signal.SIGCONT)
    child.join()
    assert (restored, tree_of(root)) == ([], NEW)


def test_a_file_saved_while_the_others_are_staged_is_kept(project):
    root = project(OLD)
    saving = at_step(3, lambda: (root / "a.py").write_text("mine = 1\n"), {"fsync"})
    assert status_of_write(repaired(root), saving) == REFUSED
    assert tree_of(root) == OLD | {"a.py": b"mine = 1\n"}


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda path: path.chmod(0o444), "is read-only"),
        (lambda path: os.link(path, path.with_name("twin.txt")), "has other hard links"),
        (lambda path: path.write_text(BROKEN.replace("4", "5")), "has changed since it was read"),
        (lambda path: path.unlink(), "can no longer be read"),
        (lambda path: (path.unlink(), os.mkfifo(path)), "has changed since it was read"),
    ],
)
def test_a_file_that_must_not_be_written_is_refused_by_name(project, spoil, reason):
    root = project(OLD)
    workspace = repaired(root)
    spoil(root / "b.py")
    before = tree_of(root)
    with pytest.raises(UsageError, match=rf"b\.py {reason}"):
        write_changes(workspace)
    assert tree_of(root) == before


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_the_mode_is_kept(project, mode):
    path = project(OLD) / "a.py"
    path.chmod(mode)
    write_changes(repaired(path))
    assert (path.stat().st_mode & 0o7777, path.read_text()) == (mode, REPAIRED)


def test_an_attribute_that_cannot_be_set_does_not_cost_the_others(project, monkeypatch):
    kept = []

    def set_attribute(path, name, value):
        if name == "security.selinux":
            raise PermissionError
        kept.append(name)

    monkeypatch.setattr(os, "listxattr", lambda path: ["security.selinux", "system.posix_acl_access"])
    monkeypatch.setattr(os, "getxattr", lambda path, name: b"")
    monkeypatch.setattr(os, "setxattr", set_attribute)
    write_changes(repaired(project(OLD) / "a.py"))
    assert set(kept) == {"system.posix_acl_access"}


@pytest.mark.skipif(os.geteuid() != 0, reason="only the superuser can give a file away")
def test_the_owner_is_kept(project):
    path = project(OLD) / "a.py"
    os.chown(path, 1234, 5678)
    write_changes(repaired(path))
    assert (path.stat().st_uid, path.stat().st_gid, path.read_text()) == (1234, 5678, REPAIRED)


def test_links_stay_links_and_their_file_is_written_once(project):
    root = project({"real/net.py": BROKEN, "links/keep": "", "setup.py": ""})
    links = [root / "links/one.py", root / "links/two.py"]
    for link in links:
        link.symlink_to("../real/net.py")
    assert write_changes(repaired(root / "links")) == (links[0],)
    assert [(link.is_symlink(), link.read_text()) for link in links] == [(True, REPAIRED)] * 2


def test_a_link_out_of_the_project_is_not_written_through(project, tmp_path):
    root = project({"keep": ""})
    (tmp_path / "library.py").write_text(BROKEN)
    (root / "net.py").symlink_to(tmp_path / "library.py")
    with pytest.raises(UsageError, match=r"net\.py is a link to .*library\.py, outside the project"):
        write_changes(repaired(root))
    assert (tmp_path / "library.py").read_text() == BROKEN


def test_a_drive_that_cannot_sync_is_still_written(project, monkeypatch):
    def unsupported(descriptor):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", unsupported)
    root = project(OLD)
    write_changes(repaired(root))
    assert tree_of(root) == NEW


def test_the_write_needs_no_state_folder(project, monkeypatch):
    root = project(OLD)
    monkeypatch.setenv("XDG_STATE_HOME", str(root / "a.py"))
    write_changes(repaired(root))
    assert (recover(root), tree_of(root)) == ([], NEW)


def test_macos_is_asked_to_copy_attributes_and_access_lists(project, monkeypatch):
    """Imitated: there `os` has no `listxattr`, and copyfile(3) with COPYFILE_ACL | COPYFILE_XATTR does it."""
    path, copied = project(OLD) / "a.py", {}
    workspace = repaired(path)

    def copyfile(source, target, state, flags):
        copied[os.stat(target).st_ino] = (os.fsdecode(source), flags)

    monkeypatch.setattr(writing, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(ctypes, "CDLL", lambda name: SimpleNamespace(copyfile=copyfile))
    write_changes(workspace)
    assert copied[path.stat().st_ino] == (str(path), 0b101)


def test_windows_is_asked_to_copy_the_access_list(project, monkeypatch):
    """Imitated, from the signatures of GetFileSecurityW and SetFileSecurityW."""
    path = project(OLD) / "a.py"
    workspace, lists = repaired(path), {path.stat().st_ino: b"only me"}

    def get(name, kind, descriptor, room, size):
        descriptor.value = lists[os.stat(name).st_ino]
        return True

    def put(name, kind, descriptor):
        lists[os.stat(name).st_ino] = descriptor.value

    system = SimpleNamespace(advapi32=SimpleNamespace(GetFileSecurityW=get, SetFileSecurityW=put))
    monkeypatch.setattr(writing, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(ctypes, "windll", system, raising=False)
    write_changes(workspace)
    assert (lists[path.stat().st_ino], path.read_text()) == (b"only me", REPAIRED)
