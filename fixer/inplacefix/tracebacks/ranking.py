"""Orders the writes that could have raised an error, with the evidence for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile

from inplacefix.findings import Conflict, Evidence, Form, Harm, Save, Span, TensorFacts, Write
from inplacefix.sources.workspace import Workspace
from inplacefix.tracebacks import nearby, nodes
from inplacefix.tracebacks.causes import may_be_weight
from inplacefix.tracebacks.clues import Clues, ErrorKind
from inplacefix.tracebacks.places import MappedFrame, MappedStatement, map_frames
from inplacefix.tracebacks.signals import RULES_OUT, Signal, node_signal, sentence_signals

_VIEW_HARMS = (Harm.SPLIT_VIEW, Harm.FUNCTION_VIEW)
_HARMS = {
    ErrorKind.SAVED: (Harm.SAVED,),
    ErrorKind.LEAF: (Harm.LEAF,),
    ErrorKind.MOVED_LEAF: (Harm.LEAF,),
    ErrorKind.VIEW: _VIEW_HARMS,
    ErrorKind.STALE_VIEW: (*_VIEW_HARMS, Harm.NO_GRAD_VIEW),
    ErrorKind.NO_GRAD_VIEW: (Harm.NO_GRAD_VIEW,),
}
_PRIORS = {Evidence.TRACED: 2.0, Evidence.CERTAIN: 2.0, Evidence.ASSUMED: 0.0, Evidence.SUSPECTED: -2.0}
_CONFIDENT_SCORE = 3.5
_WORST_SUPPORT = -1.5
_MAX_GUESSES = 3


@dataclass(frozen=True)
class RankedConflict:
    conflict: Conflict  # with the save that fits best first
    signals: tuple[Signal, ...]
    analysed: bool = True  # False for one read from the traceback's lines alone

    @property
    def support(self) -> float:
        return sum(signal.weight for signal in self.signals)

    @property
    def score(self) -> float:
        return self.support + _PRIORS[self.conflict.evidence] - 0.5 * min(len(self.conflict.conditions), 2)

    @property
    def confident(self) -> bool:
        return self.score >= _CONFIDENT_SCORE

    @property
    def evidence(self) -> tuple[str, ...]:
        signals = sorted((signal for signal in self.signals if signal.weight), key=lambda signal: -signal.weight)
        return tuple(signal.text if signal.weight > 0 else f"against: {signal.text}" for signal in signals)


class Ranker:
    def __init__(self, clues: Clues, workspace: Workspace) -> None:
        self._clues = clues
        self._workspace = workspace
        self.frames = map_frames(clues.frames, workspace)
        self.forward_frames = map_frames(clues.forward_frames, workspace)

    @property
    def is_foreign(self) -> bool:
        """Whether the error names the user's files, and the project has none of them."""
        frames = self.frames + self.forward_frames
        return bool(frames) and not any(frame.places for frame in frames)

    def rank(self, conflicts: Sequence[Conflict]) -> list[RankedConflict]:
        """Those that fit, best first."""
        sentence = self._clues.sentence
        harms = (sentence.view_harm,) if sentence.view_harm else _HARMS[sentence.kind]
        conflicts = [conflict for conflict in conflicts if conflict.harm in harms]
        writes_by_save = defaultdict(list)
        for conflict in conflicts:
            for at in {save.at for save in conflict.saves}:
                writes_by_save[at].append(conflict.write)
        weighed = (self._weigh(conflict, writes_by_save) for conflict in conflicts)
        floor = 0 if self.is_foreign else _WORST_SUPPORT
        ranked = [each for each in weighed if each.support >= floor]
        if not any(each.confident for each in ranked):
            taken = {each.conflict.write.at for each in ranked}
            guesses = (guess for guess in self._guesses(harms[0]) if guess.conflict.write.at not in taken)
            ranked += islice((g for g in guesses if g.conflict.write.at.path in self._workspace.files), _MAX_GUESSES)
        return sorted(ranked, key=lambda each: -each.score)

    def _weigh(self, conflict: Conflict, writes_by_save: dict[Span, list[Write]]) -> RankedConflict:
        common = tuple(self._context_signals(conflict))
        if self._clues.sentence.kind is not ErrorKind.SAVED or not conflict.saves:
            return RankedConflict(conflict, common)
        options = (
            RankedConflict(
                replace(conflict, saves=(save, *(other for other in conflict.saves if other is not save))),
                (*self._save_signals(conflict, save, writes_by_save[save.at]), *common),
            )
            for save in conflict.saves
        )
        return max(options, key=lambda option: option.support)

    def _context_signals(self, conflict: Conflict) -> Iterator[Signal]:
        clues, last = self._clues, _innermost(self.frames)
        if self.is_foreign:
            yield Signal(-3, "none of the traceback's files is in this project")
        if conflict.only_compiled and clues.frames:
            yield Signal(
                2 if clues.compiled else RULES_OUT, "it fails under torch.compile alone, which the error shows"
            )
        if conflict.write.form is Form.BROADCAST and clues.recent_torch:
            yield Signal(RULES_OUT, "this torch is too recent for DDP's broadcast to raise")
        if clues.sentence.kind.raised_by_write and last:
            yield Signal(6 if last.holds(conflict.write.at) else RULES_OUT, "the traceback ends at this write")
        elif clues.sentence.kind is not ErrorKind.SAVED:
            yield Signal(2, "it raises this kind of error")
        elif conflict.backward_at and any(frame.holds(conflict.backward_at) for frame in self.frames):
            yield Signal(2, "it spoils the backward that the traceback shows")
        elif conflict.backward_at and last and not clues.compiled:
            yield Signal(-1, "the analysis saw it spoil another backward than the traceback's")

    def _save_signals(self, conflict: Conflict, save: Save, all_writes: Sequence[Write]) -> Iterator[Signal]:
        saver, last = self._clues.saver, _innermost(self.forward_frames)
        on_saving_line = last is not None and last.holds(save.at)
        if on_saving_line:
            yield Signal(6, "anomaly mode points at the line that saves this tensor")
            shared = sum(any(frame.holds(call) for frame in self.forward_frames) for call in save.callers)
            if shared:
                yield Signal(shared / len(save.callers), "the calls that lead there are those of the traceback")
        elif last and any(last.holds(call) for call in save.callers):
            yield Signal(3, "anomaly mode points at a call that leads to the save")
        elif any(frame.holds(save.at) for frame in self.forward_frames):
            yield Signal(3, "anomaly mode's traceback passes through the line that saves this tensor")
        elif last:
            yield Signal(-6, "anomaly mode points at another line")
        elif conflict.evidence is Evidence.SUSPECTED:
            yield Signal(RULES_OUT, "nothing ties the error to this save")
        if saver and nodes.comes_from(saver, save.op):
            yield Signal(1.5, f"anomaly mode blames {saver}, which {save.op} leaves")
        elif saver:
            yield Signal(-1.5, f"anomaly mode blames {saver}, which is not known to come from {save.op}")
        yield from sentence_signals(self._clues.sentence, conflict.tensor, save, conflict.write, all_writes)

    def _guesses(self, harm: Harm) -> Iterator[RankedConflict]:
        kind, last = self._clues.sentence.kind, _innermost(self.frames)
        if kind.raised_by_write and last:
            signal = Signal(6 if len(last.places) == 1 else 1, "the traceback ends at this write")
            for place in last.places:
                yield RankedConflict(Conflict(nearby.write_at(place), harm, Evidence.TRACED), (signal,), analysed=False)
        elif kind is ErrorKind.STALE_VIEW and last:
            signal = Signal(2, "it comes before the use of the view at which the traceback ends")
            for write in nearby.writes_before(last.places[0]):
                yield RankedConflict(Conflict(write, harm, Evidence.SUSPECTED), (signal,), analysed=False)
        elif kind is ErrorKind.SAVED:
            guesses = [*self._guesses_at_steps(), *self._guesses_after_save()]
            yield from sorted(guesses, key=lambda guess: -guess.score)

    def _guesses_at_steps(self) -> Iterator[RankedConflict]:
        if not may_be_weight(self._clues.sentence):
            return
        signals = (
            Signal(2, "it steps between an earlier backward and the one that the traceback shows"),
            Signal(2, "the error's tensor looks like a weight"),
        )
        for place in (frame.places[0] for frame in reversed(self.frames) if frame.places):
            for write in nearby.steps_before(place):
                conflict = Conflict(write, Harm.SAVED, Evidence.SUSPECTED, backward_at=_span_of(place))
                yield RankedConflict(conflict, signals, analysed=False)

    def _guesses_after_save(self) -> Iterator[RankedConflict]:
        sentence, saver = self._clues.sentence, self._clues.saver
        stack = [frame.places[0] for frame in takewhile(lambda frame: frame.places, self.forward_frames[::-1])][::-1]
        if not stack:
            return
        is_output = sentence.node == saver if saver and sentence.has_node is not None else None
        save = Save(_span_of(stack[-1]), nodes.as_operation(saver) if saver else "an operation", bool(is_output))
        writes = nearby.writes_after(stack, of_result=is_output is not False, of_operands=is_output is not True)
        for write in dict.fromkeys(writes):
            if write.form is Form.CALL:
                signal = Signal(2, "it receives a variable of the line that anomaly mode points at")
            else:
                signal = Signal(6, "it writes a variable of the line that anomaly mode points at")
            signals = [signal]
            if sentence.node and not is_output:
                signals.append(node_signal(sentence.node, TensorFacts(), save, write, [write]))
            yield RankedConflict(
                Conflict(write, Harm.SAVED, Evidence.SUSPECTED, (save,)), tuple(signals), analysed=False
            )


def _innermost(frames: Sequence[MappedFrame]) -> MappedFrame | None:
    """The user's innermost frame, if the project has it."""
    return frames[-1] if frames and frames[-1].places else None


def _span_of(place: MappedStatement) -> Span:
    return Span(place.path, place.line)
