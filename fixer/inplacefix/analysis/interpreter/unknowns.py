"""Values that the source does not fix. They keep their identity, so that two tests of one value agree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeGuard

from inplacefix.analysis.interpreter import access, operators, protocol
from inplacefix.analysis.interpreter.constants import MISSING, SURELY, Constant, Lean, Missing, is_constant
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Object, Value, key_of, known, name_of
from inplacefix.analysis.interpreter.decisions import Answer, Given
from inplacefix.analysis.interpreter.library import only_reads
from inplacefix.analysis.interpreter.natives import Native

_OTHER_THAN = "other than "  # makes a string that equals no option


class Unknown(Object):
    """Something that is not a tensor: a number, a string, an array, a logger."""

    is_unknown = True
    label: str | None = None  # what the user calls it: "config.hidden_act"
    holder: Object | None = None  # the object that has it as an attribute
    likely: bool | None = None
    base: Unknown | None = None  # it equals `base + offset`
    offset = 0

    def __init__(self, key: int) -> None:
        self.key = key

    def known(self, frame: Frame) -> Value:
        if self.base is not None:
            base = self.base.known(frame)
            return base + self.offset if type(base) is int else self
        decisions = frame.state.decisions
        if self.key not in decisions.assumed:
            answer = decisions.forced_answer(~self.key) if decisions.forced else MISSING
            if answer is MISSING or answer is Given.GIVEN:
                return self
            decisions.assumed[self.key] = answer
            if self.label:
                decisions.conditions[~self.key] = _condition(self.label, answer)
        return decisions.assumed[self.key]

    def assume(self, frame: Frame, number: int) -> None:
        frame.state.decisions.assumed[(self.base or self).key] = number - self.offset

    def truth(self, frame: Frame, lean: Lean) -> bool:
        value = self.known(frame)
        if value is not self:
            return bool(value)
        decisions = frame.state.decisions
        answer = decisions.answers.get(self.key)
        if answer is None:
            forced = decisions.forced_answer(self.key)
            usual = lean >= 0 if self.likely is None or abs(lean) == SURELY else self.likely
            answer = usual if forced is MISSING else bool(forced)
            if forced is not MISSING and self.label:
                decisions.conditions[self.key] = f"{self.label}={answer}"
            decisions.answers[self.key] = answer
            decisions.configured |= self.label is not None
        if abs(lean) != SURELY:
            decisions.offer(self.key, not answer)
        return answer

    def is_among(self, frame: Frame, options: Sequence[Constant], lean: Lean) -> bool:
        """Whether it equals one of these constants. A yes is assumed from then on."""
        decisions = frame.state.decisions
        value = self.known(frame)
        if value is self:
            denied = decisions.answers
            free = [option for option in options if hash((self.key, key_of(option))) not in denied]
            wanted = lean >= 0 if abs(lean) == SURELY else lean >= 0 and None not in options
            decisions.configured |= self.label is not None
            if free and wanted and not (self.base or decisions.answers.get(self.key) is (not free[0])):
                value = decisions.assumed[self.key] = free[0]
            elif free and wanted and self.base and type(free[0]) is int:
                value = free[0]
                decisions.assumed[self.base.key] = value - self.offset
            else:
                denied.update((hash((self.key, key_of(option))), False) for option in options)
        found = value is not self and value in options
        if not found and abs(lean) != SURELY and self.base is None and self.may_be(options[0]):
            decisions.offer(~self.key, options[0])
        elif found and abs(lean) != SURELY and type(value) is int and self.base is None:
            decisions.offer(~self.key, value + 1)
        elif found and abs(lean) != SURELY and type(value) is str and self.label:
            decisions.offer(~self.key, _OTHER_THAN + value)
        return found

    def may_be(self, constant: Constant) -> bool:
        return constant is not None or self.label is not None

    def choose(self, frame: Frame, options: Sequence[Constant]) -> Value:
        self.is_among(frame, options, SURELY)
        value = self.known(frame)
        for option in options[:8]:
            if option != value:
                frame.state.decisions.offer(~self.key, option)
        return value

    def get(self, frame: Frame, name: str) -> Value:
        value = self.known(frame)
        return self.derive(name, None, False) if value is self else access.attribute(frame, value, name)

    def item(self, frame: Frame, index: Value) -> Value:
        return self.derive("item", known(frame, index), False)

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        if only_reads(self.origin):
            frame.observer.used(self.key, args, kwargs)
        else:
            frame.observer.called_unread(frame, (self.key, args, kwargs))
        result = self.derive("call", args, False)
        for given in (*args, kwargs.get("dtype")) if self.origin else ():
            if str(getattr(given, "name", given)).endswith("float32"):
                result.origin = "numpy.float32"
        return result

    def binary(self, frame: Frame, operator: str, other: Value, reflected: bool) -> Value | Missing:
        value = self.known(frame)
        if value is not self:
            return operators.binary(frame, operator, *((other, value) if reflected else (value, other)))
        other = known(frame, other)
        if isinstance(other, Object) and type(other) not in (Unknown, Membership):
            return MISSING
        if operator == "mul" and isinstance(other, (list, tuple)):
            return other * frame.count(self)
        if operator == "add" and isinstance(other, (list, tuple)):
            items = self.items(frame, None)
            return type(other)([*other, *items] if reflected else [*items, *other])
        if is_constant(other):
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

    def augment(self, frame: Frame, operator: str, other: Value) -> Value | Missing:
        frame.observer.used("it may be an array, which is written in place")
        return MISSING

    def derive(self, operator: str, other: Value, reflected: bool) -> Unknown:
        result = Unknown(hash((self.key, operator, key_of(other), reflected)))
        result.origin = self.origin or (other.origin if isinstance(other, Unknown) else "")
        return result

    def is_instance(self, frame: Frame, cls: Value) -> Value:
        value = self.known(frame)
        if value is not self:
            return protocol.is_instance(frame, value, cls)
        return question(name_of(cls) in ("int", "float"), self.key, "isinstance", key_of(cls))


class Truth(Unknown):
    """`bool(subject)` or its negation, not asked yet."""

    def __init__(self, subject: Unknown, negated: bool) -> None:
        super().__init__(hash((subject.key, negated)))
        self._subject = subject
        self._negated = negated

    def truth(self, frame: Frame, lean: Lean) -> bool:
        return self._subject.truth(frame, -lean if self._negated else lean) != self._negated


class Membership(Unknown):
    """`subject in options` or its negation, not asked yet."""

    def __init__(self, subject: Unknown, options: Sequence[Constant], negated: bool) -> None:
        super().__init__(hash((subject.key, key_of(options), negated)))
        self._subject = subject
        self._options = options
        self._negated = negated

    def truth(self, frame: Frame, lean: Lean) -> bool:
        return self._subject.is_among(frame, self._options, -lean if self._negated else lean) != self._negated


class Setting(Unknown):
    """A parameter that was left at its default. It acts as that, and notes which other value would turn a test."""

    def __init__(self, key: int, label: str, value: Constant) -> None:
        super().__init__(key)
        self.label = label
        self.value = value

    def known(self, frame: Frame) -> Value:
        return self.value

    def truth(self, frame: Frame, lean: Lean) -> bool:
        if abs(lean) != SURELY and (not self.value or self.value is True) and self.value != "":
            others: dict[type, Answer] = {bool: not self.value, int: 1, float: 0.5}
            self._offer(frame, others.get(type(self.value), Given.GIVEN))
        return bool(self.value)

    def is_among(self, frame: Frame, options: Sequence[Constant], lean: Lean) -> bool:
        found = self.value in options
        if found:  # a check of the setting lists the others that it may have
            self.choose(frame, options)
        if abs(lean) != SURELY:
            if found and type(self.value) is str:
                self._offer(frame, _OTHER_THAN + self.value)
            elif found:
                self.truth(frame, lean)
            elif options[0] is not None:
                self._offer(frame, options[0])
        return found

    def choose(self, frame: Frame, options: Sequence[Constant]) -> Value:
        for option in options[:8]:
            if option != self.value and type(option) is str:
                self._offer(frame, option)
        return self.value

    def _offer(self, frame: Frame, value: Answer) -> None:
        frame.state.decisions.configured = True
        frame.state.decisions.offer(self.key, value)

    def get(self, frame: Frame, name: str) -> Value:
        if name == "lower" and type(self.value) is str and self.value.islower():
            return Native("lower", lambda frame, args, kwargs: self)
        return access.attribute(frame, self.value, name)

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        return protocol.call(frame, self.value, args, kwargs)

    def item(self, frame: Frame, index: Value) -> Value:
        return access.item(frame, self.value, index)

    def items(self, frame: Frame, count: int | None) -> Sequence[Value]:
        return protocol.iterate(frame, self.value, count)

    def length(self, frame: Frame) -> Value:
        return protocol.length(frame, self.value)

    def contains(self, frame: Frame, value: Value) -> Value:
        return contains(frame, self.value, value)

    def unary(self, frame: Frame, operator: str) -> Value:
        return operators.unary(frame, operator, self.value)

    def binary(self, frame: Frame, operator: str, other: Value, reflected: bool) -> Value | Missing:
        if is_constant(other):
            if operator in ("eq", "ne"):
                return Membership(self, (other,), negated=operator == "ne")
            if other == 0 == self.value and operator == ("lt" if reflected else "gt"):
                return Truth(self, negated=False)
        return super().binary(frame, operator, other, reflected)


def identical(frame: Frame, left: Value, right: Value, negated: bool) -> Value:
    if isinstance(right, Unknown):
        left, right = right, left
    if left is right or not isinstance(left, Unknown):
        return (left is right) != negated
    if right is None:
        return Membership(left, (None,), negated)
    if right is True or right is False:
        return Truth(left, negated == right)
    return (known(frame, left) is known(frame, right)) != negated


def contains(frame: Frame, container: Value, value: Value) -> Value:
    if isinstance(container, Object):
        return container.contains(frame, value)
    if isinstance(container, (tuple, list, set, frozenset, dict)):
        if isinstance(value, Unknown):
            options = [item for item in protocol.iterate(frame, container) if is_constant(item)]
            if options:
                return Membership(value, options, negated=False)
        value = known(frame, value)
        if isinstance(container, dict):
            return access.has_key(frame, container, value)
        return any(known(frame, item) == value for item in container)
    value = known(frame, value)
    if isinstance(container, (str, range)) and type(value) is (str if isinstance(container, str) else int):
        return value in container
    return frame.state.unknown("in", key_of(container), key_of(value))


def is_placeholder(value: object) -> TypeGuard[str]:
    return type(value) is str and value.startswith(_OTHER_THAN)


def _condition(label: str, value: Value) -> str:
    return f"{label} is not {value.removeprefix(_OTHER_THAN)!r}" if is_placeholder(value) else f"{label}={value!r}"


def question(likely: bool, *parts: object) -> Unknown:
    """An unknown boolean with a more likely answer."""
    asked = Unknown(hash(parts))
    asked.likely = likely
    return asked


def setting(frame: Frame, label: str, default: Value) -> Value | Missing:
    """A default that a replay may vary. MISSING where this pass gives an argument in place of None."""
    is_switch = default is None or type(default) in (bool, str) or (type(default) in (int, float) and default == 0)
    if not (is_switch and is_constant(default) and frame.state.is_varied(label)):
        return default
    decisions = frame.state.decisions
    key = hash(("setting", label))
    forced = decisions.forced.get(key, MISSING)
    if forced is MISSING:
        return Setting(key, label, default)
    if forced is Given.GIVEN:
        decisions.conditions[key] = f"{label} is given"
        return MISSING
    decisions.conditions[key] = _condition(label, forced)
    return Setting(key, label, forced)
