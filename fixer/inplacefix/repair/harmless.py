"""`--all`: rewrites the writes that conflict with nothing, where the analysis shows that no value changes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from inplacefix.findings import Form, Write
from inplacefix.repair.proving import Prover
from inplacefix_rules.site import Candidate

_Rewrite = tuple[Write, Candidate]


def rewrite_harmless(prover: Prover, writes: Sequence[Write], context: Sequence[Candidate]) -> list[_Rewrite]:
    """`context` holds the repairs that are made anyway."""
    # What runs with gradients off is out of the way of every backward hook.
    wanted = sorted((write for write in writes if write.grad_enabled or write.form is Form.FLAG), key=lambda w: w.at)
    by_file = []
    for path, group in groupby(wanted, lambda write: write.at.path):
        nearby = [candidate for candidate in context if any(edit.path == path for edit in candidate.edits)]
        by_file.append(_rewrite_file(prover, list(group), nearby))
    return _safe_part(prover, [batch for batch in by_file if batch], context)


def _rewrite_file(prover: Prover, writes: list[Write], context: Sequence[Candidate]) -> list[_Rewrite]:
    options = {write: _options(prover, write) for write in writes}
    accepted: list[_Rewrite] = []
    for rank in range(max(map(len, options.values()))):
        done = {write for write, _ in accepted}
        pending = [(write, found[rank]) for write, found in options.items() if write not in done and found[rank:]]
        # A layer's input is the one argument that callers do not expect to be changed.
        for is_layer in (False, True):
            batches = [[rewrite] for rewrite in pending if (rewrite[0].form is Form.FLAG) is is_layer]
            accepted += _safe_part(prover, batches, [*context, *(found for _, found in accepted)], is_layer)
    return accepted


def _options(prover: Prover, write: Write) -> list[Candidate]:
    rungs = prover.proposer.rungs(write, None)
    return [rung for rung in rungs if isinstance(rung, Candidate) and not rung.is_guess]


def _safe_part(
    prover: Prover, batches: list[list[_Rewrite]], context: Sequence[Candidate], may_change_arguments: bool = True
) -> list[_Rewrite]:
    """All of them if they hold together, and otherwise what holds of each half."""
    rewrites = [rewrite for batch in batches for rewrite in batch]
    if not rewrites:
        return []
    candidates = [candidate for _, candidate in rewrites]
    found = prover.examine([*context, *candidates])
    if found.is_safe and (may_change_arguments or not found.changes_arguments):
        return rewrites
    if found.is_safe and prover.examine(context).changes_arguments:
        alone = prover.examine(candidates)
        if alone.is_safe and not alone.changes_arguments:
            return rewrites
    if len(batches) == 1:
        return []
    middle = len(batches) // 2
    first = _safe_part(prover, batches[:middle], context, may_change_arguments)
    return first + _safe_part(prover, batches[middle:], [*context, *(c for _, c in first)], may_change_arguments)
