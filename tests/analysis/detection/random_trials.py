"""Holds the finder and the repairs against torch on random programs. As a script: a long round, with its rates."""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import torch

from inplacefix.pipeline import apply as pipeline
from inplacefix.pipeline.options import Options
from inplacefix.sources.workspace import Workspace
from tests.analysis.detection.random_programs import program, run

GOOD = {"not valid", "quiet", "repaired", "advised"}


def trial(seed, folder, rewrite_all=False):
    text = program(seed)
    before = run(text)
    reference = run(text, copy_on_write=True) if isinstance(before, str) else before
    if before is None or reference is None:
        return "not valid"
    path = folder / "main.py"
    path.write_text(text)
    workspace = Workspace.discover([path])
    report = pipeline.repair(workspace, Options(verify=False, cache=False, all=rewrite_all))
    if report.coverage.internal_errors:
        return "internal error"
    is_found = any(finding.conflict for finding in report.findings)
    if is_found != isinstance(before, str):
        return "false alarm" if is_found else "missed"
    accepted = [finding for finding in report.findings if finding.accepted]
    after = run(pipeline.patched(workspace, accepted).source(path).text)
    if isinstance(after, str):
        return "advised" if len(accepted) < len(report.findings) and is_found else "still fails"
    if after is None or (not isinstance(reference, str) and not torch.allclose(after, reference, 1e-4, 1e-5)):
        return "damaged"
    return "repaired" if is_found else "quiet"


if __name__ == "__main__":
    tally = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(int(sys.argv[1]), int(sys.argv[2])):
            outcome = trial(number, Path(scratch).resolve(), rewrite_all=number % 4 == 0)
            tally[outcome] += 1
            if outcome not in GOOD:
                print(number, outcome, flush=True)
    print(dict(tally))
