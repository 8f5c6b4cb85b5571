"""What the smoke test reads from annotations, source and failures."""

import runpy
from types import SimpleNamespace

import pytest

from inplacefix.probe.smoke import vocabulary
from inplacefix.probe.smoke.guessing import first_guess
from inplacefix.probe.smoke.guessing.failures import Failure

SOURCE = """
class Base:
    def __init__(self, width, pool):
        # pool == "old"
        assert pool.lower() in ("", "avg", "max")
        self.sizes = {"small": 3}

    def forward(self, batch, depth=7):
        if depth > self.sizes["small"] + batch["extra"]:
            raise ValueError("too deep")  # not 99, nor width


class HandsOn(Base):
    def __init__(self, extra, **options):
        super().__init__(
            **options,
        )


class Supplies(Base):
    def __init__(self, extra, **options):
        super().__init__(width=4, pool="avg", **options)
"""


@pytest.fixture
def classes(project):
    path = str(project({"net.py": SOURCE}) / "net.py")
    return SimpleNamespace(**runpy.run_path(path), loaded=[path])


@pytest.mark.parametrize(
    ("annotation", "kinds"),
    [
        ("typing.Optional[typing.List[int]]", ["list", "int", "None"]),
        ("None | torch.LongTensor", ["Tensor", "None"]),
        ("Sequence['nn.Module']", ["list", "Module"]),
        ("<class 'odd'>", []),
    ],
)
def test_the_kinds_that_an_annotation_admits(annotation, kinds):
    assert vocabulary.named_types(annotation) == kinds


def test_the_kind_of_a_value():
    values = ["-1", "1e-05", "'a'", "(1, 2)", "[2x3, 2x3]", "AnyConfig(a=1)", "nn.ReLU()", "nn.ReLU", "True"]
    kinds = ["int", "float", "str", "list", "list", "dict", "Module", "Callable", "bool"]
    assert list(map(vocabulary.kind_of, values)) == kinds


def test_strings_that_an_argument_is_compared_with_come_first(classes):
    values = first_guess.setting_values(SimpleNamespace(seen={}), classes.Base, first_guess.Parameter("pool"))
    assert values[:2] == ["'avg'", "'max'"]
    assert "'old'" not in values


def test_a_base_class_requires_what_its_subclass_does_not_supply(classes):
    def required(kind):
        return [each.name for each in first_guess.parameters_of(kind) if each.default is None]

    assert (required(classes.HandsOn), required(classes.Supplies)) == (["extra", "width", "pool"], ["extra"])


def test_a_failure_tells_of_the_test_before_a_raise_and_not_of_comments(classes):
    with pytest.raises(ValueError) as raised:
        classes.Base(4, "avg").forward({"extra": 1})
    failure = Failure(raised.value, None, classes)
    assert (failure.keys, failure.written, failure.numbers[0]) == (["small", "extra"], [], 7)
    assert (failure.nearness("depth"), failure.nearness("width")) == (1, None)
