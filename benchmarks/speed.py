"""Times `check` on two large libraries beside `ast.parse` and other linters, and the small commands. Unix only."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from benchmarks.wheels import WHEELS, unpacked

ONE_FAULT = Path(__file__).parent.parent / "corpus/forward/residual-add-after-relu/project"
TOOL = str(Path(sys.executable).with_name("inplacefix"))
PARSE = "import ast, pathlib\nfor file in pathlib.Path().rglob('*.py'): ast.parse(file.read_bytes())"
_SAMPLE_EVERY_S = 0.5


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # of all its processes together; pages that they share count once


def measure(command: list[str], folder: Path, repeats: int) -> Cost:
    """The quickest of several runs."""
    return min(_once(command, folder) for _ in range(repeats))


def _once(command: list[str], folder: Path) -> Cost:
    before, started, peak = os.times(), time.perf_counter(), 0
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    ended, sampled = False, started
    while not ended:
        time.sleep(0.002)
        ended = process.poll() is not None
        if time.perf_counter() - sampled > _SAMPLE_EVERY_S:
            with suppress(psutil.Error):
                memory = [each.memory_full_info() for each in (process, *process.children(recursive=True))]
                peak = max(peak, sum(getattr(each, "pss", each.rss) for each in memory))
            sampled = time.perf_counter()
    wall, after = time.perf_counter() - started, os.times()
    if process.returncode not in (0, 1):
        raise SystemExit(f"{' '.join(command[:3])} ended with status {process.returncode}")
    return Cost(wall, sum(after[2:4]) - sum(before[2:4]), peak / 2**20)


def show(title: str, cost: Cost, base: Cost | None = None) -> None:
    ratios = f"{cost.wall / base.wall:7.2f}x wall {cost.cpu / base.cpu:7.2f}x CPU" if base else ""
    memory = f"{cost.megabytes:6.0f} MB" if cost.wall > 2 * _SAMPLE_EVERY_S else ""
    print(f"  {title:28}{cost.wall:8.2f} s {cost.cpu:8.2f} s CPU {ratios} {memory}", flush=True)


def _cold(folder: Path) -> Cost:
    shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)
    return _once([TOOL, "check"], folder)


def library(folder: Path, peers: Path, repeats: int, with_slow_peers: bool) -> None:
    print(f"{folder.name} {WHEELS[folder.name]}")
    show("ast.parse", base := measure([sys.executable, "-c", PARSE], folder, repeats))
    show("inplacefix check, cold", min(_cold(folder) for _ in range(repeats)), base)
    show("inplacefix check, warm", measure([TOOL, "check"], folder, 5), base)
    show("ruff check", measure([str(peers / "ruff"), "check", "--no-cache", "."], folder, repeats), base)
    if with_slow_peers:
        show("torchfix", measure([str(peers / "torchfix"), "."], folder, 1), base)
        files = [str(file) for file in folder.rglob("*.py")]
        show("pyupgrade", measure([str(peers / "pyupgrade"), *files], folder, 1), base)  # last, because it rewrites


def small_commands(folder: Path) -> None:
    print("one file with one fault")
    show("inplacefix --help", measure([TOOL, "--help"], folder, 7))
    show("inplacefix check, cold", measure([TOOL, "check", "--no-cache", "main.py"], folder, 7))
    show("import torch", base := measure([sys.executable, "-c", "import torch"], folder, 3))
    show("inplacefix apply --dry-run", measure([TOOL, "apply", "--dry-run", "--no-cache", "."], folder, 3), base)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("downloads", type=Path, help="a folder for the wheels")
    parser.add_argument("peers", type=Path, help="the folder that holds ruff, pyupgrade and torchfix")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
        small_commands(Path(shutil.copytree(ONE_FAULT, scratch / "one")))
        library(unpacked("timm", options.downloads, scratch), options.peers.absolute(), 3, with_slow_peers=True)
        library(
            unpacked("transformers", options.downloads, scratch), options.peers.absolute(), 1, with_slow_peers=False
        )
