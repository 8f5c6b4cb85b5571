"""Small programs that train on a GPU and print their numbers, each with its harmful write and a right repair."""

import math
import subprocess
import sys
import textwrap
from typing import NamedTuple

import pytest

_MODEL = """\
import torch
from torch import nn
{top}

class Net(nn.Module):
    def __init__(self):
        super().__init__()
{init}

    def forward(self, x):
{forward}


if __name__ == "__main__":
    torch.manual_seed(0)
    model = Net().cuda()
    optimizer = {optimizer}
    scaler = torch.amp.GradScaler(init_scale=64.0, enabled={dtype} is torch.float16)
    batches = {batches}
    for x in batches:
        optimizer.zero_grad()
        with torch.autocast("cuda", dtype={dtype}, enabled={dtype} is not None):
            loss = (model(x.cuda(non_blocking=True)).float() - 1).square().mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        print(loss.item(), sum(p.grad.abs().sum().item() for p in model.parameters() if p.grad is not None))
"""
_ADVERSARIES = """\
import torch
from torch import nn

torch.manual_seed(0)
generator = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)).cuda()
critic = {critic}.cuda()
opt_g = torch.optim.SGD(generator.parameters(), lr=0.1)
opt_d = torch.optim.SGD(critic.parameters(), lr=0.1)
for _ in range(4):
    fake = generator(torch.randn(5, 3, 4, device="cuda"))
{loop}
    weights = [p.abs().sum().item() for net in (generator, critic) for p in net.parameters()]
    print(loss_g.item(), loss_d.item(), *weights)
"""


class Program(NamedTuple):
    text: str
    write: str = ""
    repair: str = ""
    repaired_part: str = ""  # where the repair is not at the write

    @property
    def line(self):
        return self.text[: self.text.index(self.write)].count("\n") + 1

    @property
    def repaired(self):
        return self.text.replace(self.repaired_part or self.write, self.repair)


def _block(code, depth):
    return textwrap.indent(textwrap.dedent(code).strip(), " " * depth)


def model(init, forward, shape="2, 4, 8, 8", top="", dtype=None, batches=None, optimizer="SGD({}, lr=0.05)"):
    return _MODEL.format(
        top=top,
        init=_block(init, 8),
        forward=_block(forward, 8),
        dtype=dtype,
        batches=batches or f"torch.randn(4, {shape})",
        optimizer="torch.optim." + optimizer.format("model.parameters()"),
    )


def adversaries(critic, loop):
    return _ADVERSARIES.format(critic=critic, loop=_block(loop, 4))


def residual(**options):
    init = "self.block = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(inplace=True))"
    return Program(model(init, "out = self.block(x)\nout += x\nreturn out", **options), "out += x", "out = out + x")


MODELS = {
    "residual on a submodule's ReLU": residual(),
    "slice assigned in a helper": Program(
        model(
            "self.conv, self.head = nn.Conv2d(4, 4, 1), nn.Conv2d(4, 1, 1)",
            "return self.head(relight(self.conv(x).relu(), x[:, :2]))",
            top="\n\ndef relight(features, light):\n    features[:, :2] = light\n    return features\n",
        ),
        "features[:, :2] = light",
        "features = features.clone(); features[:, :2] = light",
    ),
    "residual in a loop with dropout": Program(
        model(
            "self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(3))\nself.drop = nn.Dropout(0.2)",
            "for layer in self.layers:\n    x0 = x\n    x = layer(self.drop(x)).relu()\n    x += x0\nreturn x",
        ),
        "x += x0",
        "x = x + x0",
    ),
    "torchvision's ReLU on a branch's input": Program(
        model(
            "self.features = torchvision.models.vgg11().features[:5]\nself.side = nn.Conv2d(128, 1, 1)",
            "x = self.features[:4](x)\nside = self.side(x)\nreturn self.features[4:](x).mean(1, True) + side",
            shape="2, 3, 8, 8",
            top="import torchvision\n",
        ),
        "self.features[4:](x)",
        "self.features[4:](x.clone())",
    ),
    "in-place dropout": Program(
        model(
            "self.layer = nn.Linear(8, 8)\nself.drop = nn.Dropout(0.5, inplace=True)",
            "return self.drop(self.layer(x).relu())",
        ),
        "self.drop(self.layer",
        "inplace=False",
        "inplace=True",
    ),
    "result of a cuDNN GRU": Program(
        model("self.rnn = nn.GRU(4, 4, 2)", "out, _ = self.rnn(x)\nout += x\nreturn out", shape="5, 2, 4"),
        "out += x",
        "out = out + x",
    ),
    "state of a fused LSTM cell": Program(
        model("self.cell = nn.LSTMCell(4, 4)", "h, c = self.cell(x)\nc *= 2\nreturn h + c", shape="2, 4"),
        "c *= 2",
        "c = c * 2",
    ),
    "result of fused attention": Program(
        model(
            "self.layer = nn.Linear(8, 8)",
            "q = self.layer(x)\nout = nn.functional.scaled_dot_product_attention(q, q, q)\nout *= 2\nreturn out",
        ),
        "out *= 2",
        "out = out * 2",
    ),
}
_LOADER = "torch.utils.data.DataLoader(torch.randn(8, 4, 8, 8), 2, shuffle=True, num_workers=2, pin_memory=True)"
_HALF = "out = (out + x).to(out.dtype)"
_DETACH = """
    opt_g.zero_grad()
    loss_g = (critic(fake)[0] - 1).square().mean()
    loss_g.backward(retain_graph=True)
    opt_g.step()
    opt_d.zero_grad()
    loss_d = critic(fake)[0].square().mean()
    loss_d.backward()
    opt_d.step()
"""
_EARLY = """
    loss_d = critic(fake.detach())[0].square().mean()
    loss_g = (critic(fake)[0] - 1).square().mean()
    opt_d.zero_grad()
    loss_d.backward()
    opt_d.step()
    opt_g.zero_grad()
    loss_g.backward()
    opt_g.step()
"""
LOOPS = {
    "float16 autocast": residual(dtype="torch.float16")._replace(repair=_HALF),
    "bfloat16 autocast": residual(dtype="torch.bfloat16")._replace(repair=_HALF),
    "loader workers": residual(batches=_LOADER),
    "fused Adam": residual(optimizer="Adam({}, fused=True)"),
    "TF32 and cuDNN's benchmark": residual(
        top="\ntorch.backends.cudnn.benchmark = True\ntorch.set_float32_matmul_precision('high')\n"
    ),
    "early step before a cuDNN LSTM": Program(
        adversaries("nn.LSTM(4, 4)", _DETACH), "opt_g.step()", "loss_d = critic(fake.detach())", "loss_d = critic(fake)"
    ),
    "early step of a cuDNN LSTM": Program(
        adversaries("nn.LSTM(4, 4)", _EARLY),
        "opt_d.step()",
        "opt_g.zero_grad()\n    loss_g.backward(inputs=list(generator.parameters()))\n    opt_d.step()",
        "opt_d.step()\n    opt_g.zero_grad()\n    loss_g.backward()",
    ),
}
HEALTHY = {
    "residual after batch norm": model(
        "self.conv, self.norm = nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4)",
        "out = self.norm(self.conv(x))\nout += x\nreturn out.relu_()",
        dtype="torch.float16",
        batches=_LOADER,
    ),
    "write to a copy on the CPU": model(
        "self.layer = nn.Linear(8, 8)",
        "scores = self.layer(x.cuda()).sigmoid()\nshown = scores.detach().cpu()\nshown[shown < 0.5] = 0\nreturn scores",
    ),
    "cuDNN LSTM with fused Adam": model(
        "self.rnn, self.head = nn.LSTM(4, 4, 2, dropout=0.1), nn.Linear(4, 4)",
        "out = self.head(self.rnn(x)[0])\nout += x\nreturn out",
        shape="5, 2, 4",
        optimizer="Adam({}, fused=True)",
    ),
}


def run(folder, name="main.py"):
    return subprocess.run([sys.executable, name], cwd=folder, capture_output=True, text=True, timeout=300)


def write_broken(project, program):
    if "torchvision" in program.text:
        pytest.importorskip("torchvision")
    return project({"main.py": program.text})


def assert_trains_like_the_right_repair(folder, program):
    (folder.parent / "right.py").write_text(program.repaired)
    runs = run(folder), run(folder.parent, "right.py")
    assert [(each.returncode, len(each.stdout.splitlines())) for each in runs] == [(0, 4)] * 2, runs
    got, wanted = ([float(word) for word in each.stdout.split()] for each in runs)
    assert all(map(math.isfinite, got)) and got == pytest.approx(wanted, rel=1e-4)
