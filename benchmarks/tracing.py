"""Times a training step untraced, in anomaly mode and under the tracer, each in a process of its own. Unix only."""

import contextlib
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable

import torch
from torch import nn

import inplacefix

MODES = {
    "plain": contextlib.nullcontext,
    "anomaly mode": torch.autograd.set_detect_anomaly,
    "inplacefix": inplacefix.trace,
}
_STEPS = 8


class Block(nn.Module):
    def __init__(self, width_in: int, width: int) -> None:
        super().__init__()
        stride = width // width_in
        self.branch = nn.Sequential(
            *_convolved(width_in, width, 3, stride), nn.ReLU(True), *_convolved(width, width, 3, 1)
        )
        self.skip = nn.Sequential(*_convolved(width_in, width, 1, stride) if stride > 1 else ())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.branch(x)
        y += self.skip(x)
        return y.relu_()


def _convolved(width_in: int, width: int, size: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(width_in, width, size, stride, size // 2, bias=False), nn.BatchNorm2d(width)]


def resnet18() -> tuple[nn.Module, Callable[[], torch.Tensor]]:
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    stem = (*_convolved(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1))
    net = nn.Sequential(
        *stem, *map(Block, widths, widths[1:]), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    )
    images, labels = torch.randn(8, 3, 224, 224), torch.randint(1000, (8,))
    return net, lambda: nn.functional.cross_entropy(net(images), labels)


def small_rnn() -> tuple[nn.Module, Callable[[], torch.Tensor]]:
    net, sequence = nn.ModuleList([nn.Linear(16, 16), nn.Linear(16, 16)]), torch.randn(200, 4, 16)

    def loss() -> torch.Tensor:
        state = torch.zeros(4, 16)
        for x in sequence:
            state = torch.tanh(net[0](x) + net[1](state))
        return state.square().mean()

    return net, loss


def measure(build: Callable[[], tuple[nn.Module, Callable[[], torch.Tensor]]], mode: str) -> tuple[float, float]:
    """The quickest step in seconds, and the process's peak memory in MB."""
    net, loss = build()
    optimizer, times = torch.optim.SGD(net.parameters(), 0.01), []
    with MODES[mode](**{"anomaly mode": {"mode": True}, "inplacefix": {"quiet": True}}.get(mode, {})):
        for _ in range(_STEPS):
            started = time.perf_counter()
            optimizer.zero_grad()
            loss().backward()
            optimizer.step()
            times.append(time.perf_counter() - started)
    return min(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )


if __name__ == "__main__":
    for title, build in {"ResNet-18, 8 images of 224 x 224": resnet18, "RNN, 200 steps of width 16": small_rnn}.items():
        print(title)
        for mode in MODES:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                seconds, megabytes = pool.apply(measure, (build, mode))
            print(f"  {mode:14}{seconds * 1e3:8.1f} ms {megabytes:6.0f} MB", flush=True)
