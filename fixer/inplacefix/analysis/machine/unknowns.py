"""Values that the source does not fix. They keep their identity, so that two tests of one value agree."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING

from inplacefix.analysis.machine import operators, protocol
from inplacefix.analysis.machine.library import only_reads
from inplacefix.analysis.machine.values import MISSING, MUST, SCALARS, Args, Kwargs, Thing, Value, key_of, known

if TYPE_CHECKING:
    from inplacefix.analysis.machine.run import Frame


class _Answer(Enum):
    GIVEN = auto()


GIVEN: Value = _Answer.GIVEN  # the forced answer for an optional argument that is passed
_OTHER_THAN = "other than "  # makes a string that equals no option


class Unknown(Thing):
    """Something that is not a tensor: a number, a string, an array, a logger."""

    label: str | None = None  # what the user calls it: "config.hidden_act"
    origin = ""  # the dotted name of the library function that it comes from
    pattern = ""  # of a string that is partly known: "Conv*d"
    likely: bool | None = None
    base: Unknown | None = None  # it equals `base + offset`
    offset = 0

    def __init__(self, key: int) -> None:
        self.key = key

    def known(self, frame: Frame) -> Value:
        if self.base is not None:
            base = self.base.known(frame)
            return base + self.offset if type(base) is int else self
        decisions = frame.run.decisions
        value = decisions.pins.get(self.key, MISSING)
        if value is MISSING and decisions.forced:
            value = decisions.forced_answer(~self.key)
            if value is not MISSING:
                decisions.pins[self.key] = value
                if self.label:
                    decisions.conditions[~self.key] = _condition(self.label, value)
        return self if value is MISSING else value

    def truth(self, frame: Frame, hint: int) -> bool:
        value = self.known(frame)
        if value is not self:
            return bool(value)
        decisions = frame.run.decisions
        answer = decisions.answers.get(self.key)
        if answer is None:
            answer = decisions.forced_answer(self.key)
            if answer is MISSING:
                answer = hint >= 0 if self.likely is None or abs(hint) == MUST else self.likely
            elif self.label:
                decisions.conditions[self.key] = f"{self.label}={answer}"
            decisions.answers[self.key] = answer
            decisions.configured |= self.label is not None
        if abs(hint) != MUST:
            decisions.offer(self.key, not answer)
        return bool(answer)

    def is_among(self, frame: Frame, options: Sequence[Value], hint: int) -> bool:
        """Whether it equals one of these constants. Saying yes pins it."""
        decisions = frame.run.decisions
        value = self.known(frame)
        if value is self:
            denied = decisions.answers
            free = [option for option in options if hash((self.key, key_of(option))) not in denied]
            wanted = hint >= 0 if abs(hint) == MUST else hint >= 0 and None not in options
            decisions.configured |= self.label is not None
            if free and wanted and not (self.base or decisions.answers.get(self.key) is (not free[0])):
                value = decisions.pins[self.key] = free[0]
            elif free and wanted and self.base and type(free[0]) is int:
                value = free[0]
                decisions.pins[self.base.key] = value - self.offset
            else:
                denied.update((hash((self.key, key_of(option))), False) for option in options)
        found = value is not self and value in options
        if not found and abs(hint) != MUST and self.base is None and self.may_be(options[0]):
            decisions.offer(~self.key, options[0])
        elif found and abs(hint) != MUST and type(value) is int and self.base is None:
            decisions.offer(~self.key, value + 1)
        elif found and abs(hint) != MUST and type(value) is str and self.label:
            decisions.offer(~self.key, _OTHER_THAN + value)
        return found

    def may_be(self, constant: Value) -> bool:
        return constant is not None or self.label is not None

    def choose(self, frame: Frame, options: Sequence[Value]) -> Value:
        """Take it to be one of the keys of a table."""
        self.is_among(frame, options, MUST)
        value = self.known(frame)
        for option in options[:8]:
            if option != value:
                frame.run.decisions.offer(~self.key, option)
        return value

    def get(self, frame: Frame, name: str) -> Value:
        value = self.known(frame)
        return self.derive(name, None, False) if value is self else protocol.get_attribute(frame, value, name)

    def item(self, frame: Frame, index: Value) -> Value:
        return self.derive("item", known(frame, index), False)

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        if only_reads(self.origin):
            frame.run.observe(self.key, args, kwargs)
        else:
            frame.run.call_unread(frame, (self.key, args, kwargs))
        result = self.derive("call", args, False)
        for given in (*args, kwargs.get("dtype")) if self.origin else ():
            if str(getattr(given, "name", given)).endswith("float32"):
                result.origin = "numpy.float32"
        return result

    def binary(self, frame: Frame, operator: str, other: Value, reflected: bool) -> Value:
        value = self.known(frame)
        if value is not self:
            return operators.binary(frame, operator, *((other, value) if reflected else (value, other)))
        other = known(frame, other)
        if isinstance(other, Thing) and type(other) not in (Unknown, Membership):
            return NotImplemented
        if operator == "mul" and isinstance(other, (list, tuple)):
            return other * frame.run.count(self)
        if operator == "add" and isinstance(other, (list, tuple)):
            items: Value = type(other)(self.items(frame, None))
            return other + items if reflected else items + other
        if type(other) in SCALARS:
            if other == 0 and operator in ("eq", "ne", "lt" if reflected else "gt"):
                return Truth(self, negated=operator == "eq")
            if operator in ("eq", "ne"):
                return Membership(self, (other,), negated=operator == "ne")
        if operator == "ne":
            return Truth(self.derive("eq", other, False), negated=True)
        result = self.derive(operator, other, reflected and operator != "eq")
        if type(other) is int and (operator == "add" or (operator == "sub" and not reflected)):
            result.base, result.offset = self.base or self, self.offset + (other if operator == "add" else -other)
        return result

    def augment(self, frame: Frame, operator: str, other: Value) -> Value:
        frame.run.observe("it may be an array, which is written in place")
        return NotImplemented

    def derive(self, operator: str, other: Value, reflected: bool) -> Unknown:
        result = Unknown(hash((self.key, operator, key_of(other), reflected)))
        if self.origin or isinstance(other, Unknown):
            result.origin = self.origin or other.origin
        return result

    def is_instance(self, frame: Frame, cls: Value) -> Value:
        value = self.known(frame)
        if value is not self:
            return protocol.is_instance(frame, value, cls)
        return question(getattr(cls, "name", "") in ("int", "float"), self.key, "isinstance", key_of(cls))


class Truth(Unknown):
    """`bool(subject)` or its negation, not asked yet."""

    def __init__(self, subject: Unknown, negated: bool) -> None:
        super().__init__(hash((subject.key, negated)))
        self._subject = subject
        self._negated = negated

    def truth(self, frame: Frame, hint: int) -> bool:
        return self._subject.truth(frame, -hint if self._negated else hint) != self._negated


class Membership(Unknown):
    """`subject in options` or its negation, not asked yet."""

    def __init__(self, subject: Unknown, options: Sequence[Value], negated: bool) -> None:
        super().__init__(hash((subject.key, key_of(options), negated)))
        self._subject = subject
        self._options = options
        self._negated = negated

    def truth(self, frame: Frame, hint: int) -> bool:
        return self._subject.is_among(frame, self._options, -hint if self._negated else hint) != self._negated


class Setting(Unknown):
    """A parameter that was left at its default. It acts as that, and notes which other value would turn a test."""

    def __init__(self, key: int, label: str, value: Value) -> None:
        super().__init__(key)
        self.label = label
        self.value = value

    def known(self, frame: Frame) -> Value:
        return self.value

    def truth(self, frame: Frame, hint: int) -> bool:
        if abs(hint) != MUST and (not self.value or self.value is True) and self.value != "":
            others = {bool: not self.value, int: 1, float: 0.5}
            self._offer(frame, others.get(type(self.value), GIVEN))
        return bool(self.value)

    def is_among(self, frame: Frame, options: Sequence[Value], hint: int) -> bool:
        found = self.value in options
        if abs(hint) != MUST:
            if found and type(self.value) is not str:
                self.truth(frame, hint)
            elif found:
                self._offer(frame, _OTHER_THAN + self.value)
            elif options[0] is not None:
                self._offer(frame, options[0])
        return found

    def choose(self, frame: Frame, options: Sequence[Value]) -> Value:
        for option in options[:8]:
            if option != self.value and type(option) is str:
                self._offer(frame, option)
        return self.value

    def _offer(self, frame: Frame, value: Value) -> None:
        frame.run.decisions.configured = True
        frame.run.decisions.offer(self.key, value)

    def get(self, frame: Frame, name: str) -> Value:
        if name == "lower" and type(self.value) is str and self.value.islower():
            return _Returning(self)
        return protocol.get_attribute(frame, self.value, name)

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        return protocol.call(frame, self.value, args, kwargs)

    def item(self, frame: Frame, index: Value) -> Value:
        return protocol.get_item(frame, self.value, index)

    def items(self, frame: Frame, count: int | None) -> Sequence[Value]:
        return protocol.iterate(frame, self.value, count)

    def length(self, frame: Frame) -> Value:
        return protocol.length(frame, self.value)

    def contains(self, frame: Frame, value: Value) -> Value:
        return operators.contains(frame, self.value, value)

    def unary(self, frame: Frame, operator: str) -> Value:
        return operators.unary(frame, operator, self.value)

    def binary(self, frame: Frame, operator: str, other: Value, reflected: bool) -> Value:
        if type(other) in SCALARS:
            if operator in ("eq", "ne"):
                return Membership(self, (other,), negated=operator == "ne")
            if other == 0 == self.value and operator == ("lt" if reflected else "gt"):
                return Truth(self, negated=False)
        return super().binary(frame, operator, other, reflected)


class _Returning(Thing):
    def __init__(self, result: Value) -> None:
        self._result = result

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        return self._result


def is_placeholder(value: Value) -> bool:
    return type(value) is str and value.startswith(_OTHER_THAN)


def _condition(label: str, value: Value) -> str:
    return f"{label} is not {value.removeprefix(_OTHER_THAN)!r}" if is_placeholder(value) else f"{label}={value!r}"


def question(likely: bool, *parts: object) -> Unknown:
    """An unknown boolean with a more likely answer."""
    asked = Unknown(hash(parts))
    asked.likely = likely
    return asked


def setting(frame: Frame, label: str, default: Value) -> Value:
    """A default that a replay may vary. MISSING where this run passes an argument in place of None."""
    is_switch = default is None or type(default) in (bool, str) or (type(default) in (int, float) and default == 0)
    if not is_switch or "inplace" in label:
        return default
    decisions = frame.run.decisions
    key = hash(("setting", label))
    forced = decisions.forced.get(key, MISSING)
    if forced is MISSING:
        return Setting(key, label, default)
    if forced is GIVEN:
        decisions.conditions[key] = f"{label} is given"
        return MISSING
    decisions.conditions[key] = _condition(label, forced)
    return Setting(key, label, forced)
