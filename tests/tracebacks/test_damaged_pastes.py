"""A damaged paste gives the same clues as the original, or fewer. It never gives wrong ones."""

import random
from dataclasses import replace

import pytest

from inplacefix.tracebacks.frames import in_library
from inplacefix.tracebacks.parsing import parse
from tests.tracebacks import damage
from tests.tracebacks.samples import RECORDED

ROUNDS = 60
LOSSLESS = [
    change
    for change in damage.OF_CONTENT + damage.OF_LINES + damage.OF_LAYOUT
    if change not in (damage.cut, damage.size_replaced)
]


def places(frames):
    return [(frame.path.rpartition("/")[2], frame.line) for frame in frames if frame.path and not in_library(frame)]


def is_subsequence(part, whole):
    remaining = iter(whole)
    return all(item in remaining for item in part)


def assert_nothing_wrong(got, original):
    for name, value in vars(replace(got.sentence, shape=None)).items():
        assert value in (None, getattr(original.sentence, name)), name
    if got.sentence.shape is not None:
        pairs = zip(got.sentence.shape, original.sentence.shape, strict=True)
        assert all(size in (None, true_size) for size, true_size in pairs)
    assert got.saver in (None, original.saver)
    assert got.compiled <= original.compiled
    assert is_subsequence(places(got.frames), places(original.frames))
    assert is_subsequence(places(got.forward_frames), places(original.forward_frames))


def damaged(text, rng):
    changes = [change for change in damage.OF_CONTENT if rng.random() < 0.25]
    changes += rng.sample(damage.OF_LINES, rng.randint(0, 1)) + rng.sample(damage.OF_LAYOUT, rng.randint(0, 1))
    for change in changes:
        text = change(text, rng)
    return text, changes


@pytest.mark.parametrize("name", RECORDED)
def test_several_kinds_of_damage_at_once_give_no_wrong_clue(name):
    original = parse(RECORDED[name])
    for seed in range(ROUNDS):
        text, changes = damaged(RECORDED[name], random.Random(f"{name}{seed}"))
        got = parse(text)
        if got is None:
            assert damage.cut in changes, text
        else:
            assert_nothing_wrong(got, original)


@pytest.mark.parametrize("change", LOSSLESS, ids=lambda change: change.__name__)
def test_damage_that_removes_nothing_loses_no_clue(change):
    for name, text in RECORDED.items():
        original, got = parse(text), parse(change(text, random.Random(name)))
        assert (got.sentence, got.saver) == (original.sentence, original.saver), name
        assert places(got.frames) == places(original.frames), name
        assert places(got.forward_frames) == places(original.forward_frames), name


@pytest.mark.parametrize("name", RECORDED)
def test_a_title_cut_at_any_character(name):
    title = RECORDED[name][RECORDED[name].rindex("RuntimeError") :][:420]
    original = parse(RECORDED[name])
    readings = [clues for end in range(len(title) + 1) if (clues := parse(title[:end]))]
    assert readings[-1].sentence.node == original.sentence.node
    for clues in readings:
        assert_nothing_wrong(clues, original)
