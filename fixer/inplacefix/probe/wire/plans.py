"""One way to call a piece of the project, written as the expressions that `--model` and `--input` take."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from .codec import Message

VARARGS = "*"  # keys that start with it hold positional arguments


@dataclass(frozen=True)
class Waypoint(Message):
    """A statement or a call on the way to a save or a write."""

    path: str
    first: int
    last: int
    callee: str | None = None  # as the source has it: "self.fc"


@dataclass(frozen=True)
class Piece(Message):
    """The code between a save and a write, to be run with stand-ins for whatever it lacks."""

    write: list[Waypoint]  # outermost first
    saves: list[list[Waypoint]]
    save_op: str = ""
    saves_output: bool = False
    flag: Waypoint | None = None
    arguments: dict[str, str] = field(default_factory=dict)  # those that the analysis knows, by parameter
    answers: dict[str, str] = field(default_factory=dict)  # what each stand-in is


@dataclass(frozen=True)
class Plan(Message):
    file: str  # its names are in scope in every expression
    callee: str
    settings: dict[str, str] | None = None  # the arguments that build the model; None where `callee` is the model
    member: str = ""  # what is called on the model: ".update", ".blocks[0]"; nothing for the model itself
    inputs: dict[str, str] = field(default_factory=dict)
    fields: dict[str, str] = field(default_factory=dict)  # what `AnyConfig()` objects answer
    calls: int = 1  # before each backward
    first_output_only: bool = False  # the other outputs stay out of the loss
    imports_everything: bool = False
    title: str = ""  # for lines lifted from a script, which no expression names
    piece: Piece | None = None  # it runs in place of the model; `callee` is then its class, if that is known

    @property
    def model(self) -> str:
        if self.settings is None:
            return self.callee
        return f"{self.callee}({', '.join(as_arguments(self.settings))})"

    def model_flag(self) -> str:
        fields = ", ".join(f"{name}={value}" for name, value in self.fields.items() if name.isidentifier())
        return self.model.replace("AnyConfig()", f"AnyConfig({fields})", 1) + self.member

    def __str__(self) -> str:
        inputs = f" on {', '.join(as_arguments(self.inputs))}" if self.inputs else ""
        return (self.title or self.model_flag()) + inputs + (f", called {self.calls} times" if self.calls > 1 else "")

    def with_inputs(self, changes: dict[str, str]) -> Plan:
        return replace(self, inputs={**self.inputs, **changes})

    def with_settings(self, changes: dict[str, str]) -> Plan:
        return replace(self, settings={**(self.settings or {}), **changes})

    def with_fields(self, changes: dict[str, str]) -> Plan:
        return replace(self, fields={**self.fields, **changes})


@dataclass(frozen=True)
class InputFacts(Message):
    """What the analysis knows of an input whose value has to be guessed."""

    dtype: str | None = None
    grad: bool | None = None  # None unless it is a tensor
    leaf: bool = False
    truthy: bool = False


@dataclass(frozen=True)
class Request(Message):
    """What is known of a subject. The search fills in the rest."""

    plan: Plan
    wanted_settings: tuple[str, ...] = ()  # optional, but the conflict needs them
    wanted_inputs: dict[str, InputFacts] = field(default_factory=dict)
    guards: tuple[str, ...] = ()  # names in the tests around the write: arguments worth changing first
    given_model: bool = False  # by the user, and so never changed
    given_inputs: bool = False


def as_arguments(values: dict[str, str]) -> list[str]:
    """Positional arguments first."""
    by_position = [text for name, text in values.items() if name.startswith(VARARGS)]
    return by_position + [f"{name}={text}" for name, text in values.items() if not name.startswith(VARARGS)]
