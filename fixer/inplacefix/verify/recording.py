"""What to observe in a run, and what a run has told."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from inplacefix.probe.errors import harm_in
from inplacefix.runner.process import Message, Run
from inplacefix.sources.source_file import SourceFile
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.changes import deciding_branches, edited_statements
from inplacefix.verify.fingerprints import Fingerprint, norm_of

_EVENTS = ("output", "loss", "backward", "step", "end", "stopped")
_ERROR_LINE = re.compile(r"\b[\w.]*(Error|Exception|Exit)\b:? .*|\berror: .*")
_LONGEST_ERROR = 300


class Mode(Enum):
    TRACED = auto()  # under copy-on-write: the reference
    CORRECTED = auto()  # likewise, and backward also gets the saved value where a write was silent
    PLAIN = auto()  # with torch's own check on
    AS_IS = auto()  # likewise, with compilers on and no numbers taken


def observation(workspace: Workspace, mode: Mode, marks: Collection[tuple[Path, int]] = ()) -> dict[str, Any]:
    """The settings for the probe's `Observer`. It tells when the edited statements run, and those in `marks`."""
    overlay = {
        # A mark in compiled code would break its graph, and with it the fault.
        str(path.resolve()): {"text": file.text, "lines": [] if mode is Mode.AS_IS else _marked(file)}
        for path, file in workspace.changed.items()
    }
    unsaved = {
        str(path.resolve()): {"text": workspace.source(path).text, "lines": [n for home, n in marks if home == path]}
        for path in {*workspace.overlay, *(path for path, _ in marks)}
    }
    return {
        "roots": [str(workspace.root)],
        "trace": mode in (Mode.TRACED, Mode.CORRECTED),
        "correct_silent": mode is Mode.CORRECTED,
        "record": mode is not Mode.AS_IS,
        "compilers": mode is Mode.AS_IS,
        "overlay": unsaved | overlay,
    }


def _marked(file: SourceFile) -> list[int]:
    branches = deciding_branches(file)
    return sorted({*edited_statements(file), *branches, *branches.values()})


@dataclass(frozen=True)
class Recording:
    run: Run
    events: dict[str, list[Message]]  # by a name for the process that holds from run to run
    error: str | None
    in_place: bool  # the error is one of torch's in-place errors

    @classmethod
    def of(cls, run: Run) -> Recording:
        errors = _of_kind(run.messages, "error")
        text = next((each["text"] for each in errors if each["in_place"]), None)
        was_stopped = bool(_of_kind(run.messages, "stopped"))
        if text is None and run.status:
            text = _error_in(run.errors + run.output, in_place=True)
        if text is None and not was_stopped:  # once one rank has been stopped, the others lose their connection
            text = errors[0]["text"] if errors else run.problem
            if text is None and run.status:
                text = _error_in(run.output + run.errors) or f"it exited with status {run.status}"
        in_place = text is not None and harm_in(text) is not None
        return cls(run, _by_process(run.messages), text and _shortened(text), in_place)

    def said(self, kind: str) -> list[Message]:
        return _of_kind(self.run.messages, kind)

    @property
    def conflicts(self) -> list[Message]:
        return self.said("conflict")

    @property
    def assumptions(self) -> list[str]:
        return list(dict.fromkeys(each["text"] for each in self.said("assumption")))

    @property
    def ran(self) -> set[tuple[Path, int]]:
        return {(Path(each["path"]), each["line"]) for each in self.said("ran")}

    @property
    def was_cut(self) -> bool:
        """It did not come to its own end."""
        return self.error is not None or bool(self.said("stopped"))

    @property
    def untraceable_torch(self) -> str | None:
        return next((each["version"] for each in self.said("torch") if not each["traceable"]), None)

    @property
    def device(self) -> str:
        return next((each["device"] for each in self.said("loss") if each["device"] != "cpu"), "cpu")

    @property
    def steps(self) -> int:
        """Of the process that got furthest. Where no optimizer steps, each backward counts as one."""
        counts = [Counter(event["kind"] for event in events) for events in self.events.values()]
        return max((min(count["step"] or count["backward"], count["backward"]) for count in counts), default=0)

    @property
    def has_finite_gradients(self) -> bool:
        """In one backward pass at least. A loss scaler overflows on purpose in others."""
        passes = ([*each["gradients"].values(), *each["values"].values()] for each in self.said("backward"))
        return any(not any(Fingerprint(*values).not_finite for values in gradients) for gradients in passes)

    @property
    def has_idle_backward(self) -> bool:
        """Whether one reaches an optimizer's weights and never adds to their gradients, like a loss in its warm-up."""
        adds: defaultdict[object, bool] = defaultdict(bool)
        latest: dict[str, Any] = {}
        for event in self.said("backward"):
            for name, values in event["gradients"].items():
                if (optimizer := event["owners"].get(name)) is not None:
                    adds[str(event["line"]), optimizer] |= bool(norm_of(values)) and values != latest.get(name)
                latest[name] = values
        return not all(adds.values())

    @property
    def losses(self) -> tuple[float, ...]:
        """Those of the first process. Where several take turns, as in a GAN, the first of them."""
        events = _of_kind(next(iter(self.events.values()), []), "backward")
        scalars = [event for event in events if event["losses"] and all(size == 1 for size in event["losses"][0][0])]
        training = [event for event in scalars if event["owners"]] or scalars
        alike = [Fingerprint(*event["losses"][0]) for event in training if event["line"] == training[0]["line"]]
        return tuple(float("nan") if loss.not_finite else loss.total for loss in alike)


def _of_kind(messages: Iterable[Message], kind: str) -> list[Message]:
    return [message for message in messages if message.get("kind") == kind]


def _by_process(messages: list[Message]) -> dict[str, list[Message]]:
    names = {message["process"]: message["name"] for message in _of_kind(messages, "process")}
    numbered = defaultdict(list)
    for message in messages:
        if message.get("kind") in _EVENTS:
            numbered[message["process"]].append(message)
    seen: Counter[str] = Counter()
    named = {}
    for number, events in numbered.items():
        name = names.get(number, "")
        seen[name] += 1
        named[f"{name} #{seen[name]}"] = events
    return dict(sorted(named.items()))


def _error_in(output: str, in_place: bool = False) -> str | None:
    found = (_ERROR_LINE.search(line) for line in reversed(output.splitlines()))
    lines = [each[0] for each in found if each and "ChildFailedError" not in each[0]]
    return next((line for line in lines if not in_place or harm_in(line)), None)


def _shortened(text: str) -> str:
    text = text.partition(" Hint: ")[0]
    return text if len(text) <= _LONGEST_ERROR else text[:_LONGEST_ERROR] + "..."
