"""The real SHAP, Captum and Opacus on torchvision's ResNet. `make test-libraries` installs them."""

import copy
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch
from torch import nn

from tests.live.checking import hook_every_leaf, left_by, numbers

pytestmark = pytest.mark.skipif(
    not all(map(find_spec, ("torchvision", "timm", "shap", "captum", "opacus"))), reason="run `make test-libraries`"
)
REFUSED = "is a view and is being modified inplace"


def resnet(**options):
    from torchvision.models import resnet18

    torch.manual_seed(0)
    return resnet18(num_classes=3, **options).eval()


def without_flags(model):
    for layer in model.modules():
        if isinstance(layer, nn.ReLU):
            layer.inplace = False
    return model


def by_hand(model):
    """The remedy from SHAP's issue tracker: another forward for the blocks."""
    from torchvision.models.resnet import BasicBlock

    class Block(BasicBlock):
        def forward(self, x):
            out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
            return self.relu(out + (x if self.downsample is None else self.downsample(x)))

    for layer in without_flags(model).modules():
        layer.__class__ = Block if type(layer) is BasicBlock else type(layer)
    return model


def repaired(model):
    assert left_by(model) == []
    return model


def images(count):
    return torch.randn(count, 3, 32, 32, generator=torch.Generator().manual_seed(count))


def test_shap_deep_explainer():
    import shap

    def values(model):
        found = shap.DeepExplainer(model, images(3)).shap_values(images(1), check_additivity=False)
        return torch.as_tensor(found)

    for broken in (resnet(), without_flags(resnet())):
        with pytest.raises(RuntimeError, match=REFUSED):
            values(broken)
    found = values(repaired(resnet()))
    assert found.abs().sum() > 0
    assert torch.equal(found, values(by_hand(resnet())))


def test_captum_layer_integrated_gradients():
    from captum.attr import LayerIntegratedGradients

    def values(model, layer):
        return LayerIntegratedGradients(model, model.get_submodule(layer)).attribute(images(1), target=1, n_steps=4)

    for broken, layer in ((resnet(), "bn1"), (without_flags(resnet()), "layer4.1.bn2")):
        with pytest.raises(RuntimeError, match="leaf Variable that requires grad is being used in an in-place"):
            values(broken, layer)
        found = values(repaired(resnet()), layer)
        assert found.abs().sum() > 0
        assert torch.equal(found, values(by_hand(resnet()), layer))


def test_opacus_per_sample_gradients_are_those_of_each_sample_alone():
    from opacus import GradSampleModule
    from opacus.validators import ModuleValidator

    model = ModuleValidator.fix(repaired(resnet())).train()  # `fix` saves and loads it
    plain, x = ModuleValidator.fix(resnet()).train(), images(2)
    GradSampleModule(model, loss_reduction="sum")(x).square().sum().backward()
    for index in range(2):
        expected = torch.autograd.grad(plain(x[index : index + 1]).square().sum(), list(plain.parameters()))
        found = [each.grad_sample[index] for each in model.parameters()]
        torch.testing.assert_close(found, list(expected), rtol=1e-3, atol=1e-3)
    with pytest.raises(RuntimeError, match=REFUSED):
        GradSampleModule(without_flags(plain))(x).sum().backward()


@pytest.mark.parametrize("name", ["resnet18", "mobilenetv3_small_050", "repvgg_a0"])
def test_timm_models_take_a_hook_on_every_leaf(name):
    import timm

    model = timm.create_model(name, num_classes=3).eval()
    original = copy.deepcopy(model)
    hook_every_leaf(repaired(model))
    torch.testing.assert_close(numbers(model, images(2)), numbers(original, images(2)))


def test_apply_repairs_a_script_that_calls_shap(cli, project):
    script = """
        import shap
        import torch
        from torchvision.models import resnet18

        model = resnet18(num_classes=2).eval()
        explainer = shap.DeepExplainer(model, torch.randn(2, 3, 32, 32))
        print(explainer.shap_values(torch.randn(1, 3, 32, 32), check_additivity=False).shape)
    """
    root = project({"main.py": script})
    [finding] = cli("apply", ".", "--run", f"{sys.executable} main.py", "--format", "json", cwd=root).json["findings"]
    assert (finding["verdict"], finding["conflict"]["hook_at"]["line"]) == ("verified", 7), finding
    assert subprocess.check_output([sys.executable, "main.py"], cwd=root, text=True) == "(1, 3, 32, 32, 2)\n"
