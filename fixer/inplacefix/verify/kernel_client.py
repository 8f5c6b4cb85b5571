"""A program: runs a notebook in a kernel, and prints what its cells print. The notebook's file is only read."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat.v4 import new_code_cell, new_notebook, new_raw_cell

_LONGEST_SOCKET_FOLDER = 90  # macOS allows 104 bytes for the whole path
_TAGS = ("skip-execution", "raises-exception")
_HAS_KERNEL = "import importlib.util as u; exit(not u.find_spec('ipykernel'))"


class _PrintingClient(NotebookClient):  # type: ignore[misc]
    def output(self, outs: object, message: Any, *ignored: object) -> None:
        content = message["content"]
        text = content.get("text") or content.get("data", {}).get("text/plain", "") + "\n" * ("data" in content)
        print(text, end="", file=sys.stderr if content.get("name") == "stderr" else sys.stdout, flush=True)


class _OneKernel(KernelSpecManager):  # type: ignore[misc]
    python = ""

    def get_kernel_spec(self, name: str) -> Any:
        return KernelSpec(argv=[self.python, "-m", "ipykernel_launcher", "-f", "{connection_file}"], language="python")


def main(path: Path, option: str, python: str) -> str | None:
    """With `--unless-named`, an installed kernel that the notebook names goes before `python`. Returns the error."""
    stored = json.loads(path.read_text("utf-8-sig"))
    name = ((stored.get("metadata") or {}).get("kernelspec") or {}).get("name") or "python3"
    notebook = new_notebook(cells=list(map(_cell, stored.pop("cells"))))
    kernels = KernelSpecManager()
    if option == "--python" or name == "python3" or name.lower() not in kernels.find_kernel_specs():
        if subprocess.run([python, "-c", _HAS_KERNEL]).returncode:
            return f"error: {python} has no ipykernel; install it there, or name another interpreter with --python"
        kernels = _OneKernel()
        kernels.python = python
    manager = AsyncKernelManager(kernel_name=name, kernel_spec_manager=kernels)
    if os.name == "posix" and len(tempfile.gettempdir()) < _LONGEST_SOCKET_FOLDER:
        manager.transport, manager.ip = "ipc", os.path.join(tempfile.gettempdir(), "kernel")  # no port is opened
    started: list[int] = []
    client = _PrintingClient(notebook, manager, timeout=None, startup_timeout=600)
    client.on_cell_start = lambda cell, cell_index: started.append(cell_index + 1)
    try:
        client.execute(cwd=path.resolve().parent, cleanup_kc=True)
    except CellExecutionError as error:
        return f"{error.ename}: {error.evalue.partition(chr(10))[0]} (in cell {started[-1]} of {path})"
    except DeadKernelError:
        return f"error: the kernel died in cell {started[-1]} of {path}"
    return None


def _cell(stored: dict[str, Any]) -> Any:
    """Without its outputs, and with only the tags that nbclient reads."""
    if stored["cell_type"] != "code":
        return new_raw_cell()
    tags = (stored.get("metadata") or {}).get("tags") or []
    return new_code_cell("".join(stored.get("source", "")), metadata={"tags": [tag for tag in _TAGS if tag in tags]})


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
