import itertools

import pytest

from inplacefix.probe.limits import StepLimit


@pytest.mark.parametrize(
    ("steps", "optimizers", "cycle", "passes"),
    [
        (None, 1, "b0", 8),
        (3, 1, "b0", 3),
        (3, 1, "bbbb0", 12),  # gradient accumulation
        (None, 2, "b0b1", 16),
        (None, 2, "b0b0b0b1", 32),  # a critic that steps more often
        (None, 2, "b0", 32),  # an optimizer that is never used
        (3, 2, "b0", 3),
        (None, 0, "b", 64),
        (3, 0, "b", 3),
        (1, 1, "b", 128),
    ],
)
def test_every_loop_is_stopped(steps, optimizers, cycle, passes):
    limit = StepLimit(steps)
    for number in range(optimizers):
        limit.optimizer_made(number)
    for event in itertools.islice(itertools.cycle(cycle), 10_000):
        if event != "b":
            limit.stepped(int(event))
        elif limit.reached:
            break
        else:
            limit.backward_ran()
    assert limit.passes == passes


@pytest.mark.parametrize(("steps", "fault", "passes"), [(None, None, 1000), (None, 500, 508), (3, 500, 3)])
def test_a_run_goes_on_until_a_few_steps_past_the_fault(steps, fault, passes):
    limit = StepLimit(steps, fault)
    while not limit.reached and limit.passes < 1000:
        limit.backward_ran()
        limit.stepped(0)
    assert limit.passes == passes
