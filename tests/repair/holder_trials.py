"""Holds the repairs against torch on programs in which the written tensor has further holders.

python -m tests.repair.holder_trials FIRST LAST   # seeds from FIRST up to LAST: the bad ones, and a tally
python -m tests.repair.holder_trials --show SEED  # one program, its edit and its outcome
"""

import argparse
import contextlib
import dataclasses
import difflib
import functools
import re
import sys
import tempfile
import traceback
import types
from collections import Counter
from pathlib import Path

import torch
from torch.autograd.graph import saved_tensors_hooks

from inplacefix.pipeline import apply
from inplacefix.pipeline.options import Options
from inplacefix.sources.workspace import Workspace
from tests.repair.holder_programs import program

BAD = {"damaged", "internal error", "still fails at a reported write", "still fails at another write"}


@dataclasses.dataclass(frozen=True)
class Trial:
    outcome: str
    detail: str = ""
    repairs: tuple = ()  # for each harmful write that was reported: "out of place", "copy" or "left unwritten"
    edited: dict = dataclasses.field(default_factory=dict)


def trial(seed, folder):
    """The folder must hold nothing but what earlier trials left there."""
    drawn = program(seed)
    try:
        references = reference_runs(drawn.files)
    except Exception as error:
        return Trial("not valid", repr(error))
    try:
        report, edited = repaired(drawn.files, folder, rewrite_all=seed % 4 == 0)
    except Exception:
        return Trial("internal error", traceback.format_exc())
    if report.coverage.internal_errors:
        return Trial("internal error", report.coverage.internal_errors[0])
    harmful = [finding for finding in report.findings if finding.conflict]
    ended = functools.partial(Trial, repairs=tuple(map(repair_kind, harmful)), edited=edited)
    damage, failing = judged(edited, references, drawn.is_coarse) if edited != drawn.files else (None, references)
    if damage:
        return ended("damaged", damage)
    if not failing:
        return ended("repaired")
    if not harmful:
        return ended("missed")
    if not all(finding.accepted for finding in harmful):
        return ended("advised")
    reported = {(finding.write.at.path.name, finding.write.at.line) for finding in harmful}
    guilty = {place for index in failing for place in guilty_lines(drawn.files, edited, index)}
    where = ", ".join(f"{name}:{line}" for name, line in sorted(guilty))
    return ended(f"still fails at {'a reported' if guilty & reported else 'another'} write", where)


def repaired(files, folder, rewrite_all):
    for path in folder.glob("*.py"):
        path.unlink()
    for name, text in files.items():
        (folder / name).write_text(text)
    workspace = Workspace.discover([folder])
    report = apply.repair(workspace, Options(verify=False, cache=False, all=rewrite_all))
    patched = apply.patched(workspace, report.findings)
    return report, {name: patched.source(folder / name).text for name in files}


def repair_kind(finding):
    if not finding.accepted:
        return "left unwritten"
    return "copy" if any("clone" in edit.text for edit in finding.repair.edits) else "out of place"


# Running


@functools.lru_cache(maxsize=8)
def compiled(name, text):
    return compile(text, name, "exec")


@contextlib.contextmanager
def loaded(files):
    """The program's main module, with fresh globals. Pickle and `import` find its files meanwhile."""
    modules = {name: types.ModuleType(name.removesuffix(".py")) for name in files}
    with contextlib.ExitStack() as stack:
        for name, module in modules.items():
            if module.__name__ in sys.modules:
                stack.callback(sys.modules.__setitem__, module.__name__, sys.modules[module.__name__])
            else:
                stack.callback(sys.modules.pop, module.__name__)
            sys.modules[module.__name__] = module
            exec(compiled(name, files[name]), vars(module))
        yield modules["main.py"]


def uses(main):
    """A call for each setting. `train` counts as the last one."""
    calls = [functools.partial(main.run, setting) for setting in main.SETTINGS]
    return [*calls, main.train] if hasattr(main, "train") else calls


def run(files, index):
    """All that the program sees on one setting, by name."""
    torch.default_generator.manual_seed(0)
    with loaded(files) as main:
        return dict(leaves(uses(main)[index](), "seen"))


def run_with_copies(files, index):
    """As `run`, but backward gets each value as it was saved."""
    with saved_tensors_hooks(torch.clone, lambda saved: saved):
        return run(files, index)


def run_unless_refused(files, index):
    """As `run`, or None for the in-place error."""
    try:
        return run(files, index)
    except RuntimeError as error:
        if not re.search("modified by an in-?place operation", str(error)):
            raise
        return None


def leaves(value, name):
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{name}[{key!r}]")
    else:
        yield name, value


def reference_runs(files):
    """What each setting should give. Raises unless the in-place error is the program's one fault."""
    with loaded(files) as main:
        settings = range(len(uses(main)))
    if all(run_unless_refused(files, index) for index in settings):
        raise ValueError("the write is harmless")
    references = {index: run_with_copies(files, index) for index in settings}
    if not all(value is None or value.isfinite().all() for seen in references.values() for value in seen.values()):
        raise ValueError("a value is not finite")
    return references


# Judging


def judged(files, references, is_coarse=False):
    """The first damage in words, or None; and the settings on which the in-place error remains."""
    failing = []
    for index, reference in references.items():
        try:
            seen = run_unless_refused(files, index)
            if seen is None:
                failing.append(index)
                seen = run_with_copies(files, index)
        except Exception as error:
            return f"setting {index}: {error!r}", failing
        if seen.keys() != reference.keys():
            return f"setting {index}: only one version has {min(seen.keys() ^ reference.keys())}", failing
        for name, expected in reference.items():
            if change := difference(seen[name], expected, is_coarse and "gradients" in name):
                return f"setting {index}: {name} {change}", failing
    return None, failing


def outline(tensor):
    if tensor is None:
        return None
    strides = tuple(stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1)
    return f"{tensor.dtype} {tuple(tensor.shape)} with strides {strides}"


def difference(actual, expected, is_coarse):
    if outline(actual) != outline(expected):
        return f"was {outline(expected)}, is {outline(actual)}"
    if expected is None or torch.equal(actual, expected):
        return None
    # An edit may change the order in which gradients are summed, and so their rounding.
    actual, expected = actual.detach().double(), expected.detach().double()
    error = (actual - expected).abs().max().item()
    allowed = (3e-2 if is_coarse else 1e-4) * max(expected.abs().max().item(), 1)
    return None if error <= allowed else f"is off by {error:.3g}"


class Witness(torch.overrides.TorchFunctionMode):
    """Notes the lines that overwrite a saved tensor which backward then asks for."""

    def __init__(self, files):
        super().__init__()
        self.files, self.saves, self.guilty = files, [], set()

    def pack(self, tensor):
        self.saves.append(types.SimpleNamespace(tensor=tensor.detach(), version=tensor._version, writes=set()))
        return self.saves[-1]

    def unpack(self, save):
        self.guilty |= save.writes
        return save.tensor

    def __torch_function__(self, function, kinds, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        for save in self.saves:
            if save.version != save.tensor._version:
                save.version = save.tensor._version
                places = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe()))
                save.writes.add(next(place for place in places if place[0] in self.files))
        return result


def guilty_lines(files, edited, index):
    """The harmful writes that remain in the edited program, as lines of the original."""
    with Witness(edited) as witness, saved_tensors_hooks(witness.pack, witness.unpack):
        run(edited, index)
    for name, line in witness.guilty:
        matcher = difflib.SequenceMatcher(None, files[name].splitlines(), edited[name].splitlines(), autojunk=False)
        for _, start, end, new_start, new_end in matcher.get_opcodes():
            if new_start < line <= new_end and end - start == new_end - new_start:
                yield name, line - new_start + start
            elif new_start < line <= new_end:
                yield from ((name, number + 1) for number in range(start, end))


# The script


def show(seed, folder):
    drawn, result = program(seed), trial(seed, folder)
    for name, text in drawn.files.items():
        print(f"# {name}\n{text}")
    for name, text in result.edited.items():
        sys.stdout.writelines(
            difflib.unified_diff(drawn.files[name].splitlines(True), text.splitlines(True), name, name)
        )
    print(f"\n{', '.join(drawn.traits)}\n{result.outcome} {result.detail}")


def long_round(seeds, folder):
    outcomes, repairs = Counter(), Counter()
    for seed in seeds:
        result = trial(seed, folder)
        outcomes[result.outcome] += 1
        repairs.update(result.repairs)
        if result.outcome in BAD:
            print(f"{seed} {result.outcome}: {result.detail}", flush=True)
    print("programs:", dict(outcomes.most_common()))
    print("repairs:", dict(repairs.most_common()))
    return int(not BAD.isdisjoint(outcomes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("last", type=int, nargs="?", default=200)
    parser.add_argument("--show", type=int, metavar="SEED")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        sys.exit(
            long_round(range(options.first, options.last), root) if options.show is None else show(options.show, root)
        )
