import copy
import io
import os
import runpy
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import inplacefix
from tests.conftest import REPOSITORY
from tests.live import models
from tests.live.checking import hook_every_leaf, left_by, numbers

X = torch.randn(3, 4, generator=torch.Generator().manual_seed(0))


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def pair(build):
    model = build()
    return model, copy.deepcopy(model)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("build", [models.network, models.Aliased, models.ThroughHelper, models.Halves])
def test_every_leaf_takes_a_backward_hook_and_no_number_changes(build, training):
    model, original = pair(lambda: build().train(training))
    assert left_by(model) == []
    fired = hook_every_leaf(model)
    assert_same(numbers(model, X), numbers(original, X))
    assert len(fired) == sum(not list(layer.children()) for layer in model.modules())


def test_no_activation_is_written_to_and_other_instances_stay_as_they_are():
    class Writes(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.extend([func.__name__] * func._schema.is_mutable)
            return func(*args, **kwargs or {})

    model, other = pair(lambda: models.Block().eval())
    inplacefix.out_of_place(model)
    for each, expected in ((model, []), (other, ["add_.Tensor", "relu_.default"]), (models.Block().eval(), None)):
        seen = []
        with Writes():
            each(X)
        assert seen == expected or (expected is None and len(seen) == 2)
    assert (repr(type(model)), isinstance(model, models.Block)) == (repr(models.Block), True)


def test_an_inherited_forward_is_reached_through_super_and_a_real_fault_is_gone():
    model = models.Scaled()
    with pytest.raises(RuntimeError, match="inplace operation"):
        numbers(model, X)
    expected = 2 * torch.relu(model.norm(model.fc(X)) + X)
    assert left_by(model) == []
    hook_every_leaf(model)
    assert_same(numbers(model, X)[0], expected.detach())


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (models.PreActivation, "`inplace=True` of relu"),
        (models.SecondWay, "`inplace=True` of relu"),
        (models.RareArm, "`inplace=True` of relu"),
        (models.WarmUp, "`inplace=True` of relu"),
        (models.LateInStack, "`inplace=True` of blocks.0.relu"),
        (models.ThroughBase, "`out += x * scale` at models.py:"),
        (lambda: nn.Sequential(nn.ReLU(True), nn.Linear(4, 4)), "it writes to its argument"),
    ],
)
def test_a_write_that_something_reads_is_kept_and_named(build, named):
    model, original = pair(build)
    [sentence] = left_by(model)
    assert named in sentence
    for method in ["__call__"] * 5 + ["encode"] * hasattr(model, "encode"):
        assert_same(numbers(model, X, method), numbers(original, X, method))


def test_hooks_still_run_and_one_that_keeps_a_tensor_still_sees_the_write():
    def features(changes):
        torch.manual_seed(0)
        model, kept = nn.Sequential(nn.Linear(4, 4), nn.ReLU(True), nn.Linear(4, 4), nn.ReLU(True)), []
        model[0].register_forward_hook(lambda layer, inputs, output: kept.append(output))
        model[2].register_forward_hook(lambda layer, inputs, output: kept.append(output.clone()))
        left = left_by(model) if changes else []
        model(X)
        return kept, left, [model[1].inplace, model[3].inplace]

    kept, [sentence], flags = features(True)
    assert_same(kept, features(False)[0])
    assert (sentence.startswith("`inplace=True` of 1:"), flags) == (True, [True, False])


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_copies_saves_and_scripts_of_it_work_and_stay_out_of_place(tmp_path):
    model, original = pair(lambda: nn.Sequential(models.Block(), models.Mixed()).eval())
    state = torch.get_rng_state()
    assert left_by(model) == left_by(model) == []
    assert torch.equal(state, torch.get_rng_state())
    assert list(model.state_dict()) == list(original.state_dict())
    torch.save(model, saved := io.BytesIO())
    expected = numbers(original, X)
    for twin in (copy.deepcopy(model), torch.load(io.BytesIO(saved.getvalue()), weights_only=False)):
        hook_every_leaf(twin)
        assert_same(numbers(twin, X), expected)
        assert twin[0].fc.weight is not model[0].fc.weight
    assert_same(torch.jit.script(model[1])(X), original[1](X))
    assert_same(torch.fx.symbolic_trace(model[0])(X), original[0](X))


def test_a_saved_model_loads_in_another_process_and_notices_a_changed_library(tmp_path):
    (tmp_path / "library.py").write_text(text := (REPOSITORY / "tests/live/models.py").read_text())
    program = """
import sys, warnings, inplacefix
from inplacefix import out_of_place
assert not any(name.startswith(("torch", "inplacefix.analysis", "libcst")) for name in sys.modules)
import torch, library
if sys.argv[1] == "save":
    torch.save(out_of_place(library.Block().eval()), "model.pt")
else:
    model = torch.load("model.pt", weights_only=False)
    model.norm.register_full_backward_hook(lambda *args: print("hooked"))
    model(torch.ones(2, 4, requires_grad=True)).sum().backward()
"""

    def run(action):
        command = [sys.executable, "-B", "-c", program, action]
        return subprocess.run(command, cwd=tmp_path, env=os.environ, capture_output=True, text=True)

    assert (run("save").stderr, run("load").stdout) == ("", "hooked\n")
    (tmp_path / "library.py").write_text(text.replace("x * scale", "x / scale"))
    assert "Block has changed since this model was saved" in run("load").stderr


def test_source_that_is_not_the_loaded_code_is_not_trusted(tmp_path):
    file, text = tmp_path / "edited.py", (REPOSITORY / "tests/live/models.py").read_text()
    file.write_text(text)
    model, original = pair(runpy.run_path(str(file))["Block"])
    file.write_text(text.replace("x * scale", "x - scale"))
    assert "the forward of Block: its source is missing, or is not the code that runs" in left_by(model)
    assert_same(numbers(model, X), numbers(original, X))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_compiled_part_is_named_and_the_rest_is_changed():
    model = nn.Sequential(torch.jit.script(models.Mixed()), nn.Linear(4, 4), nn.ReLU(True))
    [sentence] = left_by(model)
    assert (sentence.startswith("the forward of 0"), model[2].inplace) == (True, False)


def test_anything_but_a_module_is_refused():
    with pytest.raises(TypeError, match=r"takes a torch\.nn\.Module, not dict"):
        inplacefix.out_of_place({})


def test_a_registry_of_subclasses_keeps_the_original_and_class_options_hold():
    model, original = pair(models.Registered)
    assert left_by(model) == []
    assert [models.Registered] == models.REGISTRY
    assert_same(numbers(model, X), numbers(original, X))


def test_a_parametrization_can_still_be_removed():
    model = nn.utils.parametrizations.orthogonal(models.Weighted())
    expected = numbers(model, X)[:2]
    assert left_by(model) == []
    nn.utils.parametrize.remove_parametrizations(model, "weight")
    hook_every_leaf(model)
    assert_same(numbers(model, X)[:2], expected)


def test_a_layer_that_instances_share_as_a_default_argument_changes_in_one_only():
    model, other = models.Activated(), models.Activated(reads_again=True)
    expected = numbers(other, X)
    assert left_by(model) == []
    assert (model.act.inplace, other.act.inplace) == (False, True)
    assert_same(numbers(other, X), expected)


def test_the_methods_of_a_plain_mixin_are_read():
    model, original = pair(lambda: models.MixedReading(act=nn.ReLU(True)))
    assert len(left_by(model)) == 1
    assert_same(numbers(model, X), numbers(original, X))
    model, original = pair(lambda: models.MixedAdding(act=nn.ReLU(True)))
    assert left_by(model) == []
    hook_every_leaf(model)
    assert_same(numbers(copy.deepcopy(model), X), numbers(original, X))
