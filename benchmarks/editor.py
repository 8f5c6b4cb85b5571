"""Types into a model file through the real language server, and measures its latency and memory.

    python -m benchmarks.editor FOLDER/timm/models/FILE.py [--edits 1000]

Linux only. The file is not changed: its buffer gets a faulty class, which every edit repairs or breaks again.
"""

import argparse
import os
import statistics
import time
from pathlib import Path

from inplacefix.lsp.scheduler import DEBOUNCE_S
from tests.lsp.client import Editor

FAULTY_CLASS = """
class Typed(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        typed = self.fc(x).relu()
        typed += 0
        return typed
"""


def cpu_seconds(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def resident_megabytes(process: int) -> float:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def spread(seconds: list[float]) -> str:
    percentile = statistics.quantiles(seconds, n=100, method="inclusive")
    return f"median {percentile[49] * 1e3:.0f} ms, 95th {percentile[94] * 1e3:.0f} ms, most {max(seconds) * 1e3:.0f} ms"


def measure(file: Path, edits: int) -> None:
    original = file.read_text()
    print(f"{file.name}: {len(original.splitlines()):,} lines")
    with Editor(file.parent) as editor:
        process, started = editor.process.pid, time.perf_counter()
        # Above the file's own classes, so that each edit moves all of them.
        uri = editor.open(file, original.replace("\nclass ", f"{FAULTY_CLASS}\n\nclass ", 1))
        faulty = len(editor.published(uri, bool))
        print(f"opening: {(time.perf_counter() - started) * 1e3:.0f} ms")
        statement, waits, work, memory = "typed += 0", [], [], {}
        for edit in range(1, edits + 1):
            typed = f"typed = typed + {edit}" if edit % 2 else f"typed += {edit}"
            used, started = cpu_seconds(process), time.perf_counter()
            editor.type(uri, statement, typed)
            found = editor.published(uri)
            waits.append(time.perf_counter() - started - DEBOUNCE_S)
            work.append(cpu_seconds(process) - used)
            assert len(found) == faulty - edit % 2, found
            statement = typed
            if edit % max(edits // 10, 1) == 0:
                memory[edit] = resident_megabytes(process)
    print(f"from the debounce to the diagnostics: {spread(waits)}")
    print(f"the server's CPU time for each edit: {spread(work)}")
    print("resident memory in MB:", ", ".join(f"{size:.1f} at {edit:,}" for edit, size in memory.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--edits", type=int, default=1000)
    arguments = parser.parse_args()
    measure(arguments.file.resolve(), arguments.edits)
