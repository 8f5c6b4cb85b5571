"""Plants one in-place write at a time in healthy models, runs each, and counts the failures that the finder names.

Needs timm, monai and torchvision importable, as unpacked wheels or installed. No file is changed.
"""

import argparse
import ast
import importlib
import inspect
import random
import re
import sys
from collections import Counter
from pathlib import Path

import torch

from inplacefix.analysis.finder import analyse
from inplacefix.sources.workspace import Workspace

TIMM = [
    "resnet18", "vit_tiny_patch16_224", "swin_tiny_patch4_window7_224", "convnext_atto", "mobilenetv3_small_050",
    "regnetx_002", "dla34", "ghostnet_050", "coat_lite_tiny", "pit_ti_224", "levit_128s", "xcit_nano_12_p16_224",
    "edgenext_xx_small", "poolformer_s12", "pvt_v2_b0", "repvgg_a0", "res2net50_48w_2s", "mobilevit_xxs",
    "convit_tiny", "crossvit_tiny_240", "efficientvit_b0", "focalnet_tiny_srf", "visformer_tiny", "selecsls42",
]  # fmt: skip
MODELS = [
    *(("timm", f"create_model({name!r})", (2, 3, 224, 224)) for name in TIMM),
    *(("torchvision.models", f"{name}()", (2, 3, 64, 64))
      for name in ("squeezenet1_1", "shufflenet_v2_x0_5", "densenet121", "mnasnet0_5", "googlenet", "swin_t")),
    ("monai.networks.nets", "BasicUNet(2)", (2, 1, 32, 32)),
    ("monai.networks.nets", "SegResNet(2)", (2, 1, 32, 32)),
    ("monai.networks.nets", "VNet(2)", (2, 1, 32, 32)),
    ("monai.networks.nets", "AttentionUnet(2, 1, 1, (4, 8, 16), (2, 2))", (2, 1, 32, 32)),
    ("monai.networks.nets", "HighResNet(2)", (2, 1, 32, 32)),
    ("monai.networks.nets", "UNETR(1, 1, 32, spatial_dims=2, hidden_size=48, mlp_dim=48)", (2, 1, 32, 32)),
]  # fmt: skip
OPERATORS = {ast.Add: "+=", ast.Sub: "-=", ast.Mult: "*=", ast.Div: "/="}
INSERTED = ("{0} += 1", "{0}.mul_(0.5)", "{0}[0] = 0", "torch.nn.functional.relu({0}, inplace=True)")


def functions_run(model, batch, package):
    codes = set()
    sys.setprofile(lambda frame, event, _: event == "call" and codes.add(frame.f_code))
    try:
        model(batch)
    finally:
        sys.setprofile(None)
    methods = (member for module in model.modules() for cls in type(module).__mro__ for member in vars(cls).values())
    found = {each for each in methods if inspect.isfunction(each) and each.__code__ in codes and not each.__closure__}
    own = (each for each in found if each.__module__.startswith(package))
    return sorted(own, key=lambda each: (each.__code__.co_filename, each.__code__.co_firstlineno))


def mutants(function, chance):
    """Each is the file's text with one write in this function, and the line of that write."""
    lines = Path(function.__code__.co_filename).read_text().splitlines(keepends=True)
    for node in ast.walk(definition("".join(lines), function)):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if (
                lines[node.lineno - 1].strip().startswith(name)
            ):
                indent, before, after = " " * node.col_offset, lines[: node.lineno - 1], lines[node.end_lineno :]
                own = lines[node.lineno - 1 : node.end_lineno]
                if isinstance(value, ast.BinOp) and type(value.op) in OPERATORS and ast.unparse(value.left) == name:
                    written = f"{indent}{name} {OPERATORS[type(value.op)]} {ast.unparse(value.right)}\n"
                    yield "".join([*before, written, *after]), node.lineno
                else:
                    written = f"{indent}{chance.choice(INSERTED).format(name)}\n"
                    yield "".join([*before, *own, written, *after]), node.end_lineno + 1


def definition(text, function):
    start = function.__code__.co_firstlineno
    nodes = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef))
    return next(
        node
        for node in nodes
        if node.name == function.__name__
        and node.end_lineno >= start
        and min([node.lineno, *(d.lineno for d in node.decorator_list)]) == start
    )


def fails_in_place(model, batch, function, text):
    """None if the mutant breaks in some other way."""
    node = definition(text, function)
    node.decorator_list = []
    scope, original = {"torch": torch, **function.__globals__}, function.__code__
    function.__globals__.setdefault("torch", torch)
    try:
        exec(compile(ast.Module([node], []), original.co_filename, "exec"), scope)
        function.__code__ = scope[node.name].__code__
        result = model(batch)
        sum(part.sum() for part in (result if isinstance(result, tuple) else [result])).backward()
    except Exception as error:
        return True if isinstance(error, RuntimeError) and re.search("in-?place", str(error)) else None
    finally:
        function.__code__ = original
    return False


def lines_of(conflict):
    """The planted operation may be the one that saves, for a write that was harmless before."""
    return {
        (span.path, span.line) for span in (conflict.write.at, *(save.at for save in conflict.saves if save.is_output))
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--per-model", type=int, default=10)
    options = parser.parse_args()
    chance, tally, seen = random.Random(options.seed), Counter(), set()
    for package, call, shape in MODELS:
        model, batch = eval(call, vars(importlib.import_module(package)).copy()), torch.randn(shape)
        functions = functions_run(model, batch, package.partition(".")[0])
        planted = [(function, *mutant) for function in functions for mutant in mutants(function, chance)]
        planted = [each for each in planted if (each[0], each[2]) not in seen]
        for function, text, line in chance.sample(planted, min(options.per_model, len(planted))):
            seen.add((function, line))
            fails = fails_in_place(model, batch, function, text)
            if fails is None:
                continue
            path = Path(function.__code__.co_filename).resolve()
            users = {Path(inspect.getfile(type(model))).resolve(), path}
            analysis = analyse(Workspace.discover(users, overlay={path: text}), cache=False)
            found = [each for each in analysis.conflicts if (path, line) in lines_of(each)]
            outcome = ("found" if found else "missed") if fails else ("reported, runs here" if found else "quiet")
            tally[outcome] += 1
            if outcome not in ("found", "quiet"):
                conditions = [each.conditions for each in found]
                print(
                    f"{outcome}: {call} {path.name}:{line} {text.splitlines()[line - 1].strip()} {conditions}",
                    flush=True,
                )
    print(dict(tally))


if __name__ == "__main__":
    main()
