"""Other shapes for the inputs, read from a failure. Each comes with a cost: the lower, the likelier."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import re
from dataclasses import replace
from typing import Iterator, Tuple

from ..shapes import Shape
from ..sizing import BATCH, LENGTH, SIDE
from .failures import Failure

Proposals = Iterator[Tuple[float, Shape]]

_CHEAP_ELEMENTS, _MOST_ELEMENTS = 300_000, 6_000_000
_WRONG_RANK = (
    r"to unpack|Dimension out of range|index out of range|too many indices|number of (dim|subscripts|sizes)|ndim"
    r"|\d-?[dD]\b|dimensions?\b(?! \d)|dims|must be a matrix|rank|spatial|Wrong shape"
)
_TOO_SMALL = (
    r"too small|can't be greater|more than 1|Padding size|larger than|smaller than|at least|out of range|greater than 0"
)
_NO_MULTIPLE = r"divisible|multiple|invalid for input|Sizes of"
_MISMATCHES = [  # the groups give a size that was found and the one that was wanted, in either order
    r"tensor a \((\d+)\) must match the size of tensor b \((\d+)\)",
    r"\(\d+x(\d+) and (\d+)x\d+\)",
    r"to have (\d+) channels, but got (\d+)",
    r"contain (\d+) elements not (\d+)",
    r"[Ee]xpected size (\d+) but got size (\d+)",
    r"expanded size of the tensor \((\d+)\) must match the existing size \((\d+)\)",
    r"has size (\d+) for operand \d+ .* size (\d+)",
    r"batch_size \((\d+)\) to match target batch_size \((\d+)\)",
    r"[Ee]xpect\w+\D+(\d+)\D+got\D+(\d+)",
    r"\((\d+)\) doesn't match \D+\((\d+)\)",
]


def size_pairs(failure: Failure) -> list[tuple[float, int, int]]:
    """(cost, found, wanted): sizes that the failure may be complaining of."""
    sure = [tuple(map(int, found)) for pattern in _MISMATCHES for found in re.findall(pattern, failure.message)[:1]]
    sure += [*_view_sizes(failure), *_operand_sizes(failure)]
    beyond = re.search(r"index (\d+) is out of bounds for dimension \d+ with size (\d+)", failure.message)
    if beyond:
        largest = max([int(beyond[1]) + 1, *failure.written])
        sure += [(int(beyond[2]), largest), (int(beyond[2]), 2 * int(beyond[2]))]
    said = [int(each) for each in re.findall(r"(?<![\w.])\d+(?![\w.]\d)", failure.message)]
    nearby = [*said, *failure.numbers, *failure.written, *(size for shape in failure.shapes for size in shape)]
    costs: dict[tuple[int, ...], float] = {}
    for cost, pairs in (
        (0.0, [pair for each in sure for pair in (each, each[::-1])]),
        (2.0, list(itertools.permutations(list(dict.fromkeys(said))[:6], 2))),
        (3.5, list(itertools.permutations(list(dict.fromkeys(nearby))[:9], 2))),
    ):
        for pair in pairs:
            costs.setdefault(pair, cost)
    return [(cost, found, wanted) for (found, wanted), cost in costs.items() if 0 < found != wanted > 0]


def resized(shape: Shape, failure: Failure, pairs: list[tuple[float, int, int]]) -> Proposals:
    proposals = itertools.chain(
        _for_the_layer(shape, failure),
        _other_ranks(shape, failure),
        *(_with_size(shape, *pair) for pair in pairs),
        _larger(shape, failure, pairs),
        _other_values(shape, failure),
    )
    fitting = ((cost, each) for cost, each in proposals if each != shape and 0 < _count(each.sizes) <= _MOST_ELEMENTS)
    return ((cost + max(math.log2(_count(each.sizes) / _CHEAP_ELEMENTS), 0) / 2, each) for cost, each in fitting)


def like_neighbours(shape: Shape, failure: Failure) -> Proposals:
    """For a second input: the shapes of the tensors that it meets, whole or in part."""
    if len(shape.sizes) > 2 and failure.says("must match|broadcast|Sizes of"):  # one value for each channel
        yield 0.2, shape.sized(*shape.sizes[:2], *[1] * len(shape.sizes[2:]))
    for met in dict.fromkeys([*failure.operands, *failure.shapes]):
        parts = [met, met[:-1], (*met[:1], *met[2:]), (*met[:1], *met[-1:]), (*met[:1], 1, *met[2:]), met[-2:], met[:1]]
        for rank, sizes in enumerate(dict.fromkeys(parts)):
            if sizes and sizes != shape.sizes and 0 < _count(sizes) <= _MOST_ELEMENTS:
                yield 1.5 + rank / 2, shape.sized(*sizes)


def _count(sizes: tuple[int, ...] | list[int]) -> int:
    return functools.reduce(operator.mul, sizes, 1)


def _view_sizes(failure: Failure) -> list[tuple[int, ...]]:
    found = re.search(r"shape '\[([-\d, ]+)\]' is invalid for input of size (\d+)", failure.message)
    if not found:
        return []
    sizes, count = [int(each) for each in found[1].split(",")], int(found[2])
    wanted = abs(_count(sizes))
    return [(count, count * wanted // math.gcd(count, wanted) if -1 in sizes and count else wanted)]


def _operand_sizes(failure: Failure) -> list[tuple[int, ...]]:
    if failure.operation == "layer_norm" and failure.options:
        normalized = failure.options[0] if not isinstance(failure.options[0], int) else [failure.options[0]]
        return list(zip(failure.operands[0][::-1], normalized[::-1]))
    lists = [
        [int(size) for size in each.split(",")] for each in re.findall(r"[\[(](\d+(?:, \d+)+)[\])]", failure.message)
    ]
    return (
        list(zip(*lists[:2]))
        if len(lists) > 1 and len(lists[0]) == len(lists[1]) and "weight" not in failure.message
        else []
    )


def _layouts(rank: int, width: int, side: int) -> list[tuple[int, ...]]:
    if rank < 3:
        return [(BATCH, width)[:rank], *([(width,)] if rank == 1 else [])]
    first, last = (BATCH, width, *[side] * (rank - 2)), (BATCH, *[side] * (rank - 2), width)
    return [last, first] if rank == 3 else [first, last]


def _sides(shape: Shape, rank: int) -> int:
    """Keep the extent of an image that becomes one of another layout."""
    if rank == len(shape.sizes) > 2:
        return shape.sizes[2 if rank > 3 else 1]
    return {3: 16, 4: SIDE}.get(rank, 16)


def _for_the_layer(shape: Shape, failure: Failure) -> Proposals:
    """The layout and width that the failing layer's weight asks for, in case the input reaches it unchanged."""
    if len(failure.operands) < 2 or not shape.is_floating:
        return
    given, weight = failure.operands[:2]
    if re.fullmatch(r"conv(_transpose)?\dd", failure.operation):
        groups = failure.options[-1] if failure.options and isinstance(failure.options[-1], int) else 1
        width = weight[0] if "transpose" in failure.operation else weight[1] * groups
        rank, channels_last = len(weight), False
    elif failure.operation in ("linear", "layer_norm", "rms_norm"):
        width, rank, channels_last = weight[-1], len(shape.sizes), True
    elif failure.operation in ("batch_norm", "group_norm", "instance_norm"):
        width, rank, channels_last = weight[0], len(given), False
    else:
        return
    layouts = _layouts(rank, width, _sides(shape, rank))
    layouts.sort(key=lambda sizes: sizes[-1 if channels_last else min(1, rank - 1)] != width)
    is_reached = given == shape.sizes
    yield 0.2 if is_reached else 2.5, shape.sized(*layouts[0])
    yield 1.0 if is_reached else 2.0, shape.sized(*layouts[-1])
    if channels_last or len(given) != rank:
        yield from (
            (3.0, shape.sized(*sizes)) for each in (2, 3, 4) for sizes in _layouts(each, width, _sides(shape, each))
        )


def _other_ranks(shape: Shape, failure: Failure) -> Proposals:
    sizes = shape.sizes
    named = re.findall(
        r"expected (\d)\b|(\d)-?[dD]\b|subscripts in the equation \((\d)|len\(dims\) = (\d)", failure.message
    )
    ranks = {int("".join(each)) for each in named}
    base = 1.0 if failure.says(_WRONG_RANK) else 6.0
    widths = dict.fromkeys([sizes[1], sizes[-1]] if len(sizes) > 3 else [sizes[-1], *sizes[1:2]])
    for rank in (4, 3, 2, 5, 1):
        cost = base + (0 if rank in ranks else 1 + abs(rank - len(sizes)) / 2) + (rank == len(sizes))
        for order, width in enumerate(widths):
            for place, layout in enumerate(_layouts(rank, width, _sides(shape, rank))):
                yield cost + 2 * order + place / 2, shape.sized(*layout)
    for order, other in enumerate([(*sizes, 1), (*sizes[:1], 1, *sizes[1:]), sizes[:-1], sizes[1:], (*sizes, 1, 1)]):
        if other:
            yield base + 2 + order / 2, shape.sized(*other)


def _axis_groups(sizes: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Axes that change together: the channels, the extent of an image, or all of one size."""
    rank = len(sizes)
    groups = [
        (1,),
        tuple(range(2, rank)),
        (rank - 1,),
        tuple(range(1, rank - 1)),
        *((axis,) for axis in range(2, rank)),
    ]
    groups += [tuple(axis for axis in range(1, rank) if sizes[axis] == size) for size in sizes[1:]]
    valid = (each for each in [*groups, (0,)] if each and each[-1] < rank)
    return [each for each in dict.fromkeys(valid) if len({sizes[axis] for axis in each}) == 1]


def _set(shape: Shape, axes: tuple[int, ...], size: int) -> Shape:
    return shape.sized(*(size if axis in axes else old for axis, old in enumerate(shape.sizes)))


def _with_size(shape: Shape, cost: float, found: int, wanted: int) -> Proposals:
    for order, axes in enumerate(_axis_groups(shape.sizes)):
        size, penalty = shape.sizes[axes[0]], cost + order / 4 + (axes == (0,))
        if size == found:
            yield penalty, _set(shape, axes, wanted)
            continue
        if cost > 2:
            scalings = [(3.0, (wanted / found) ** (1 / len(axes)))] if size ** len(axes) == found else []
        else:
            scalings = [(1.0, (wanted / found) ** (1 / len(axes))), (1.2, wanted / found)]
            scalings += [
                (1.5, ((wanted - extra) / (found - extra)) ** (1 / len(axes)))
                for extra in (1, 2)
                if min(found, wanted) > extra
            ]
        for extra_cost, scale in scalings:
            if abs(size * scale - round(size * scale)) < 1e-6:
                yield penalty + extra_cost + cost, _set(shape, axes, round(size * scale))
        if not cost and size + wanted - found > 0:
            yield penalty + 4, _set(shape, axes, size + wanted - found)


def _larger(shape: Shape, failure: Failure, pairs: list[tuple[float, int, int]]) -> Proposals:
    """Pooling and windows need an extent that is large enough, and often a multiple of something."""
    sizes = shape.sizes
    extents = [axes for axes in _axis_groups(sizes) if len(axes) == len(sizes) - 2 and axes != (0,)]
    base = 0.5 if failure.says(_TOO_SMALL) else 2.5 if failure.says(_NO_MULTIPLE) else 5.0
    divisors = sorted({wanted for _, _, wanted in pairs if 2 < wanted <= 64})[:4] if base < 5 else []
    for order, axes in enumerate(extents):
        side = sizes[axes[0]]
        usual = [2 * side, 224, 4 * side, 256, 96, 56] if len(axes) < 3 else [2 * side, 64, 96]
        multiples = [-(-side // each) * each for each in divisors] + [side * each for each in divisors if each % 2]
        for place, size in enumerate([*usual[:2], *multiples, *usual[2:]]):
            yield base + order + place / 2, _set(shape, axes, size)
    if len(sizes) == 3:
        yield base + 1, _set(shape, (1,), 64 if sizes[1] != LENGTH else 16)


def _other_values(shape: Shape, failure: Failure) -> Proposals:
    sizes = shape.sizes
    indices = [Shape(each, "int64") for each in (sizes, sizes[:-1]) if each]
    fewer_classes = [] if shape.is_floating else [replace(shape, bounds=(0, 2)), replace(shape, bounds=(0, 1))]
    bounded = [replace(shape, bounds=(0, 1)), replace(shape, bounds=(1, 2))] if shape.is_floating else []
    changes = {
        r"\bLong|\bInt\b|int64|indices|integer|index tensor": indices,
        r"[Bb]ool|bitwise|`~`": [Shape(sizes, "bool")],
        r"Float|floating|same dtype": [Shape(sizes)],
        r"[Cc]omplex": [Shape(sizes, "complex64")],
        r"Double": [Shape(sizes, "float64")],
        r"out of (range|bounds)|[Cc]lass values": fewer_classes,
        r"between 0|NotFinite|constraint|negative|positive|range": bounded,
        r"requires? grad|differentiable|derivative|numpy|leaf": [shape.flagged("nograd")],
        r"NothingToTrain|does not require grad": [Shape(sizes)],
    }
    for pattern in filter(failure.says, changes):
        yield from ((0.3 + order, each) for order, each in enumerate(changes[pattern]))
