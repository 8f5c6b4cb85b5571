"""The real command on a pseudo-terminal."""

import io
import os
import sys

import pexpect


def on_terminal(*arguments, cwd, env=None, columns=80):
    """Everything that the terminal shows collects in `logfile_read`."""
    child = pexpect.spawn(
        sys.executable,
        ["-P", "-m", "inplacefix", *arguments],
        cwd=cwd,
        env=os.environ | {"TERM": "xterm"} | (env or {}),
        dimensions=(40, columns),
        encoding="utf-8",
        timeout=120,
    )
    child.logfile_read = io.StringIO()
    return child


def finish(child):
    """The exit status, and all that was shown."""
    child.expect(pexpect.EOF)
    child.close()
    return child.exitstatus, child.logfile_read.getvalue()
