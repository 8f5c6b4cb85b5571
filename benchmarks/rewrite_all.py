"""Runs `apply --all --no-verify` on copies of five libraries, and compares twenty timm models before and after."""

import argparse
import ast
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from benchmarks.wheels import WHEELS, unpacked

MODELS = [
    "resnet18", "res2net50_48w_2s", "resnest14d", "skresnet18", "dla34", "convit_tiny", "crossvit_tiny_240",
    "ghostnet_050", "hrnet_w18_small", "repghostnet_050", "legacy_seresnet18", "legacy_xception", "selecsls42",
    "tresnet_m", "vgg11_bn", "tiny_vit_5m_224", "swin_tiny_patch4_window7_224", "swinv2_tiny_window8_256",
    "visformer_tiny", "fastvit_t8",
]  # fmt: skip
# Run in the library's folder. It saves the output and gradients of each model, and which lines of timm ran.
RECORD = """
import sys, timm, torch

def trace(frame, event, _):
    if frame.f_code.co_filename.startswith(timm.__path__[0]):
        lines.add((frame.f_code.co_filename, frame.f_lineno))
        return trace

for name in sys.argv[2:]:
    torch.manual_seed(0)
    lines = set()
    sys.settrace(trace)
    model = timm.create_model(name, num_classes=10)
    output = model(torch.randn(2, *model.pretrained_cfg["input_size"]))
    sys.settrace(None)
    output.square().sum().backward()
    gradients = [each.grad for each in model.parameters() if each.grad is not None]
    torch.save(([output.detach(), *gradients], sorted(lines)), f"{sys.argv[1]}-{name}.pt")
"""


def rewrite(folder: Path) -> set[tuple[str, int]]:
    """Returns the lines that were edited, as they were numbered before."""
    started = time.perf_counter()
    command = [sys.executable, "-P", "-m", "inplacefix", "apply", "--all", "--no-verify", "--format", "json", "."]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE)
    if done.returncode not in (0, 1):
        raise SystemExit(f"{folder.name}: ended with status {done.returncode}")
    seconds, report = time.perf_counter() - started, json.loads(done.stdout)
    for file in folder.rglob("*.py"):
        ast.parse(file.read_bytes(), file)
    edited = [finding.get("flag_at") or finding for finding in report["findings"] if finding["applied"]]
    files = {place["path"] for place in edited}
    print(f"{folder.name}: {len(edited)} rewrites in {len(files)} files, {seconds:.0f} s; all files parse", flush=True)
    return {(str(folder / place["path"]), place["line"]) for place in edited}


def compare_models(folder: Path, python: Path) -> None:
    subprocess.run([python, "-c", RECORD, "before", *MODELS], cwd=folder, check=True)
    edited = rewrite(folder)
    subprocess.run([python, "-c", RECORD, "after", *MODELS], cwd=folder, check=True)
    for name in MODELS:
        (before, lines), (after, _) = (torch.load(folder / f"{when}-{name}.pt") for when in ("before", "after"))
        is_same = all(torch.equal(*pair) for pair in zip(before, after, strict=True))
        ran = len(edited.intersection(lines))
        print(f"  {name:30}{ran:3} edited lines ran; output and {len(before) - 1} gradients", end=" ")
        print("are the same, bit for bit" if is_same else "DIFFER")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("downloads", type=Path, help="a folder for the wheels")
    parser.add_argument("python", type=Path, help="an interpreter that has what timm imports")
    parser.add_argument("--only", nargs="+", choices=WHEELS, default=WHEELS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.only:
            folder = unpacked(name, options.downloads, Path(temporary).resolve())
            if name == "timm":
                compare_models(folder, options.python.absolute())
            else:
                rewrite(folder)
