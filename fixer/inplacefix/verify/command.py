"""Trials of the user's own training command."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from inplacefix.errors import UsageError
from inplacefix.findings import Conflict
from inplacefix.probe.wire.events import ProbeEntered
from inplacefix.probe.wire.settings import Observation
from inplacefix.runner.process import Job, Run
from inplacefix.runner.running import run_command
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.notebooks import notebooks_in, read_command
from inplacefix.verify.recorded import RecordedTrial
from inplacefix.verify.recording import Mode, Recording
from inplacefix.verify.trace_notes import early_stops
from inplacefix.verify.trial import Baseline, RunOptions

_TIMEOUT_S = 600.0
COMPILERS_OFF = {"PYTORCH_JIT": "0", "TORCHDYNAMO_DISABLE": "1"}  # compiled code shows the tracer no lines


class CommandTrial(RecordedTrial):
    """The command runs in `cwd`, by default the working directory. `echo` gets its output as it comes."""

    hint = "--run with a command that reaches this code, or more --steps"

    def __init__(
        self,
        workspace: Workspace,
        command: str | Sequence[str],
        options: RunOptions,
        *,
        cwd: Path | None = None,
        echo: Callable[[bytes], None] | None = None,
    ) -> None:
        super().__init__(workspace, options)
        self._command = read_command(command, workspace, options.python)
        self.notebooks = notebooks_in(self._command, workspace)
        self._cwd = cwd or Path.cwd()
        self._echo = echo
        self._takes_numbers = True

    @property
    def subject(self) -> str:
        return self._command.text

    @property
    def trained(self) -> bool:
        """The original got as far as a backward pass."""
        return self._record(self.workspace, Mode.TRACED).trained

    @property
    def early_stops(self) -> list[str]:
        """Of all the runs so far. Other runs are expected to fail, so only the trace's failure counts."""
        stops = list(early_stops(list(self._recordings.values())))
        traced = self._record(self.workspace, Mode.TRACED)
        if traced.error and not (traced.run.limit or traced.in_place):
            stops.append(f"The trace is incomplete: {traced.error}")
        return list(dict.fromkeys(stops))

    def trace(self) -> tuple[tuple[Conflict, ...], Recording]:
        """Only find the conflicts, which is quicker than preparing to judge edits."""
        self._takes_numbers = False
        return self.remaining(self.workspace), self._record(self.workspace, Mode.TRACED)

    def baseline(self) -> Baseline:
        baseline = super().baseline()
        device = self._record(self.workspace, Mode.TRACED).device
        if self.options.device == "cuda" != device and self.trained:
            note = f"--device cuda cannot move a command: `{self.subject}` chose to train on the {device}."
            baseline = replace(baseline, notes=(*baseline.notes, note))
        if baseline.failed or baseline.problem or self.trained:
            return baseline
        return replace(baseline, problem="the command runs no backward pass")

    def _execute(self, settings: Observation) -> Run:
        scripts = [*self._command.scripts(), *self.notebooks]
        outside = [str(script.parent) for script in scripts if not script.is_relative_to(self.workspace.root)]
        record = settings.record and self._takes_numbers
        settings = replace(settings, roots=settings.roots + outside, record=record, steps=self.options.steps)
        variables = self._command.variables | ({} if settings.compilers else COMPILERS_OFF)
        if self.options.device == "cpu":
            variables["CUDA_VISIBLE_DEVICES"] = "-1"  # on Windows an empty variable is none
        job = Job(self._command.words, self._cwd, self.workspace.root, settings, variables)
        run = run_command(
            job,
            self.options.timeout or _TIMEOUT_S,
            lambda containment: self._announce(settings, containment),
            None if self.runs else self._echo,
            self.options.announce,
        )
        if not run.problem and not run.said(ProbeEntered):
            raise UsageError(
                f"`{self.subject}` started no Python that the tracer could get into"
                + (f" (it said: {run.last_words})" if run.last_words else "")
                + ". It needs Python 3.7 or newer on this machine, without -I, -E or -S, and with PYTHONPATH handed on"
            )
        return run

    def _announce(self, settings: Observation, containment: str) -> None:
        is_edited = any(file.text != self.workspace.source(Path(path)).text for path, file in settings.overlay.items())
        edited = "with the edits" if is_edited else "unedited"
        how = "under the tracer" if settings.trace else "as it is" if settings.compilers else "for its numbers"
        text = f"Run {self.runs + 1}: `{self.subject}`, {edited}, {how}"
        self.options.announce(f"{text}." if self.runs else f"{text}; {containment}.")
