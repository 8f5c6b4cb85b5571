"""`out_of_place` on torchvision's classification models and on timm's families. `make bench-models` runs it.

Each model's outputs, gradients and buffers are taken as it is, and again after the call with a full backward hook on
every leaf. Names on the command line, such as `resnet18` or `timm/dla34`, replace the list.
"""

import sys
import time

import timm
import torch
import torchvision

from tests.live.checking import hook_every_leaf, left_by, numbers

TIMM = """resnet18 efficientnet_b0 mobilenetv3_small_100 regnetx_002 convnext_atto dla34 densenet121 res2net50_26w_4s
resnest14d skresnet18 rexnet_100 ghostnet_050 hrnet_w18_small inception_v3 legacy_xception xception41 dpn68 cspresnet50
ese_vovnet19b_dw nfnet_l0 repvgg_a0 tresnet_m selecsls42b resnetv2_50 vit_tiny_patch16_224 swin_tiny_patch4_window7_224
levit_128s mobilevit_xxs maxvit_pico_rw_256 poolformer_s12 edgenext_xx_small efficientformer_l1 fastvit_t8 pvt_v2_b0
mixer_s32_224 vgg11 hardcorenas_a efficientvit_b0 mobileone_s0 nasnetalarge"""
SIZES = {"inception_v3": 299, "maxvit_t": 224, "timm/inception_v3": 96, "timm/vgg11": 224}


def build(name):
    """The model, and the smallest images that it takes."""
    if name.startswith("timm/"):
        model = timm.create_model(name.removeprefix("timm/"), num_classes=10)
        fixed = model.default_cfg.get("fixed_input_size") and model.default_cfg["input_size"][-1]
        return model, fixed or SIZES.get(name, 64)
    size = {"vit_h_14": 28, "vit_l_16": 32}.get(name) or SIZES.get(name, 64)
    options = {"image_size": size} if name.startswith("vit") else {}
    options |= {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    model = torchvision.models.get_model(name, num_classes=10, **options)
    if name.startswith("vit"):  # it starts at zero, which would leave no gradient to compare
        torch.nn.init.normal_(model.heads.head.weight)
    return model, size


def measure(name):
    torch.manual_seed(0)
    model, size = build(name)
    x, buffers = torch.randn(2, 3, size, size), [each.clone() for each in model.buffers()]

    def in_mode(training):
        for buffer, first in zip(model.buffers(), buffers, strict=True):
            buffer.copy_(first)
        return numbers(model.train(training), x)

    before = [in_mode(False), in_mode(True)]
    start = time.process_time()
    left = left_by(model)
    seconds = time.process_time() - start
    hook_every_leaf(model)
    try:
        pairs = (pair for mode in (0, 1) for pair in zip(before[mode], in_mode(bool(mode)), strict=True))
        gaps = [float((new - old).abs().max() / old.abs().max()) for old, new in pairs if not torch.equal(old, new)]
        result = f"differs by {max(gaps):.1e}" if gaps else "identical"
    except RuntimeError as error:
        result = f"fails: {str(error)[:60]}"
    print(f"{name}: {result}; {len(left)} declined; {seconds:.1f} s", *(f"\n    {each}" for each in left), flush=True)
    return result == "identical" and not left


def main():
    names = torchvision.models.list_models(torchvision.models) + [f"timm/{name}" for name in TIMM.split()]
    results = list(map(measure, sys.argv[1:] or names))
    print(f"{sum(results)} of {len(results)} take every hook, with identical numbers and nothing declined.")


if __name__ == "__main__":
    main()
