"""What a run says about an edit that is meant to change the training."""

from __future__ import annotations

import math
from collections import defaultdict

from inplacefix.probe.wire.events import AfterStep
from inplacefix.verify.fingerprints import norm_of
from inplacefix.verify.recording import Recording


def untrained(reference: Recording, run: Recording) -> tuple[list[str], bool]:
    """The weights that no longer get any gradient, and whether those are all that some optimizer has."""
    before, after = _trained(reference), _trained(run)
    lost = {number: [name for at, name in before[number].items() if at not in after[number]] for number in after}
    return [name for names in lost.values() for name in names], any(lost[n] and not after[n] for n in lost)


def _trained(recording: Recording) -> defaultdict[int, dict[int, str]]:
    """For each optimizer that steps, its weights with a gradient, by their position."""
    found: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for step in recording.run.said(AfterStep):
        found[step.optimizer] |= {at: name for at, (name, values) in enumerate(step.consumed) if values and values.norm}
    return found


def changes_first_step(reference: Recording, run: Recording) -> bool:
    """Whether the optimizer that steps first takes other gradients in that step."""
    for old in reference.run.said(AfterStep)[:1]:
        for new in [step for step in run.run.said(AfterStep) if step.optimizer == old.optimizer][:1]:
            pairs = zip(old.consumed, new.consumed, strict=False)
            return not all(
                math.isclose(norm_of(was), norm_of(now), rel_tol=1e-2, abs_tol=1e-6) for (_, was), (_, now) in pairs
            )
    return False


def measured_effect(differs: bool) -> str:
    return f"its numbers {'differ from' if differs else 'match'} the original's with gradients at the forward's values"
