"""A message arrives as it was sent, or not at all."""

import math

import pytest

from inplacefix.probe.wire.channel import post, posted
from inplacefix.probe.wire.codec import Message, decode, encode
from inplacefix.probe.wire.events import AfterStep, ErrorRaised, Fingerprint, ProbeEntered
from inplacefix.probe.wire.plans import InputFacts, Plan, Request

PRINT = Fingerprint([2, 3], "float32", 0, math.inf, 0.1 + 0.2, -0.0, 1e-300)
MESSAGES = [
    AfterStep(0, [("weight", PRINT), ("bias", None)], {"model.weight": PRINT}),
    Request(Plan("net.py", "Net", {}), ("width",), {"x": InputFacts("int64", grad=False)}),
    Plan("net.py", "Net", {"tuple": "1"}, inputs={"dict": "2"}, fields={"Plan": "3", "self": "4"}),
    ErrorRaised("two\nlines, and a byte that is no text: \udcff"),
]


@pytest.mark.parametrize("message", MESSAGES)
def test_a_message_is_one_line_and_comes_back_equal(message):
    [line] = encode(message).splitlines()
    assert decode(line, Message) == message


def test_a_line_that_is_cut_short_or_of_another_kind_is_refused():
    with pytest.raises(ValueError):
        decode(encode(MESSAGES[0])[:-3], Message)
    with pytest.raises(ValueError, match="expected a Plan"):
        decode(encode(ProbeEntered()), Plan)


def test_a_posted_message_is_found_by_its_kind(tmp_path):
    post(tmp_path, MESSAGES[0])
    assert (posted(tmp_path, AfterStep), posted(tmp_path, Plan)) == (MESSAGES[0], None)
