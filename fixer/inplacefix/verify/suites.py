"""Where the command runs tests: what became of each between the original and the edited code."""

from __future__ import annotations

from inplacefix.findings import SuiteResult
from inplacefix.probe.wire.events import SuiteTestEnded
from inplacefix.verify.comparison import compare
from inplacefix.verify.recording import Recording


def failing(recording: Recording) -> set[str]:
    return {name for name, test in recording.tests.items() if test.error}


def newly_failing(traced: Recording, before: Recording, after: Recording) -> str | None:
    """Says which test the edit breaks. The traced original shows what each does when nothing is overwritten."""
    earlier = traced.tests | before.tests  # with `-x`, the original does not get past its first failure
    for name in sorted(failing(after) & earlier.keys()):
        old, new = earlier[name], after.tests[name]
        is_excused = name in failing(traced) and not (traced.tests[name].conflicts and old.error is None)
        if not is_excused and (old.error is None or (old.in_place and not new.in_place)):
            return f"with the edit, {name} fails: {new.error}"
    return None


def suite_result(before: Recording, after: Recording) -> SuiteResult:
    met = [name for name, test in before.tests.items() if test.in_place]
    skipped = {each.test for each in after.run.said(SuiteTestEnded) if each.was_skipped}
    passing = after.tests.keys() - failing(after) - skipped
    return SuiteResult(
        repaired=tuple(name for name in met if name in passing),
        still_failing=tuple(name for name in met if name in failing(after)),
        unrelated=tuple(sorted(failing(before) & failing(after) - set(met))),
    )


def unrepeatable(first: Recording, second: Recording) -> set[str]:
    """The tests without a conflict whose numbers differ between two runs of the same code."""
    both = ((name, test, second.tests[name]) for name, test in first.tests.items() if name in second.tests)
    return {
        name
        for name, one, other in both
        if not one.conflicts and compare(one, other, second_reference=other).difference
    }
