"""Compares the numbers that two runs print: some values reach nothing but a log line."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from inplacefix.verify.recording import Recording

_NUMBER = re.compile(r"(?<![\w.])-?\d+\.?\d*(?:e[-+]?\d{1,3})?")
# Clocks, rates, memory and paths, which the tracer or chance changes.
_VOLATILE = re.compile(
    r"\d:\d\d|\d ?(s|ms|us|sec|secs|seconds|min|[kmg]i?b)\b|/s\b|/it\b|inplacefix-|\b0x"
    r"|time|elapsed|took|\beta\b|speed|fps|throughput|per.sec|mem|\bpid\b|duration|latency",
    re.IGNORECASE,
)
_LONGEST_QUOTE = 80


def printed_differences(
    reference: Recording, other: Recording, second_reference: Recording | None, tolerance: float
) -> Iterator[str]:
    expected, found = _lines(reference), _lines(other)
    again = _lines(second_reference) if second_reference else expected
    in_order = len(reference.measurements) < 2  # several processes print in any order
    for pattern in (each for each in expected if each in found):  # in the order printed, so the earliest is named
        if _first_mismatch(expected[pattern], again.get(pattern, []), in_order, tolerance):
            continue
        if pair := _first_mismatch(expected[pattern], found[pattern], in_order, tolerance):
            yield f"it prints `{pair[1][:_LONGEST_QUOTE]}` instead of `{pair[0][:_LONGEST_QUOTE]}`"


def _lines(recording: Recording) -> dict[str, list[str]]:
    """By what is left of a line without its numbers. Text may change: a printed model shows its flags."""
    lines = defaultdict(list)
    for line in recording.run.output.splitlines():
        if not _VOLATILE.search(line):
            lines[re.sub(r"grad_fn=<\w+>|\s", "", _NUMBER.sub("#", line))].append(line.strip())
    return lines


def _first_mismatch(old: list[str], new: list[str], in_order: bool, tolerance: float) -> tuple[str, str] | None:
    if not in_order:
        if len(old) != len(new):
            return None
        old, new = (sorted(lines, key=_numbers) for lines in (old, new))
    return next((pair for pair in zip(old, new, strict=False) if not _agree(*pair, tolerance)), None)


def _numbers(line: str) -> list[Decimal]:
    return list(map(Decimal, _NUMBER.findall(line)))


def _agree(old: str, new: str, tolerance: float) -> bool:
    for expected, found in zip(_numbers(old), _numbers(new), strict=False):
        places = min(int(expected.as_tuple().exponent), int(found.as_tuple().exponent))
        last_digit = 10.0**places if places < 0 else 0.0
        if abs(float(expected - found)) > 10 * tolerance * abs(float(expected)) + 1.01 * last_digit + 1e-7:
            return False
    return True
