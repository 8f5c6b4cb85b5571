"""In a Jupyter kernel: runs each cell of a known notebook as it is after the edits, and reports its errors."""

from __future__ import annotations

import functools
import inspect
import sys
from types import ModuleType
from typing import Any, Callable, Sequence

from .. import errors
from ..patching import Patches, after_import
from ..wire.channel import Send
from ..wire.settings import NotebookCell
from .cells import RunningCell, place_cells


class EnoughSteps(BaseException):
    """Leaves the running cell. To end the process instead would look like a crash to the kernel's client."""


class KernelState:
    running: RunningCell | None = None
    is_stopped = False


def stop_running_cell() -> None:
    """Returns only if this is no kernel. The remaining cells are passed over."""
    if KernelState.running is not None:
        KernelState.is_stopped = True
        raise EnoughSteps


def follow_kernel(cells: Sequence[NotebookCell], mark: Callable[[Any, str], object], send: Send) -> None:
    """`mark` prepares a tree of the file at a path, as for any other edited code."""
    waiting = list(cells)

    def take(code: str) -> NotebookCell | None:
        """Of several cells with the same code, the next."""
        index = next((n for n, cell in enumerate(waiting) if cell.stored.strip() == code.strip()), None)
        if index is None:
            return None
        waiting[:] = waiting[index + 1 :] + waiting[: index + 1]
        return waiting[-1]

    def install(module: ModuleType) -> None:
        compiler = sys.modules["IPython.core.compilerop"].CachingCompiler
        place_cells(Patches(), compiler, lambda: KernelState.running, mark)
        execute = module.IPythonKernel.do_execute

        @functools.wraps(execute)  # the kernel reads its signature
        async def do_execute(kernel: Any, code: str, *args: Any, **kwargs: Any) -> Any:
            cell = take(code)
            if cell is not None:
                KernelState.running = RunningCell(cell.path, cell.first_line, cell.source)
                code = "" if KernelState.is_stopped else cell.source
                kernel.shell.set_custom_exc((EnoughSteps,), lambda *args, **kwargs: [])
            try:
                reply = execute(kernel, code, *args, **kwargs)
                reply = await reply if inspect.isawaitable(reply) else reply
            finally:
                KernelState.running = None
            if KernelState.is_stopped:
                return dict(reply, status="ok")
            error = getattr(kernel.shell.last_execution_result, "error_in_exec", None)
            if cell is not None and error is not None and errors.harm_in(str(error)):
                send(errors.describe(error))
            return reply

        module.IPythonKernel.do_execute = do_execute

    if cells:
        after_import("ipykernel.ipkernel", install)
