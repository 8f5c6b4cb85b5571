import os
import tempfile

import torch
import torch.distributed as dist
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.parallel import DistributedDataParallel


class LandmarkHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.offsets = nn.Linear(10, 68)
        self.register_buffer("spread", torch.linspace(0.5, 1.5, 68))

    def forward(self, faces):
        return self.offsets(faces) * self.spread


def train():
    torch.manual_seed(0)
    net = LandmarkHead()
    model = DistributedDataParallel(net)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(2):
        faces, landmarks = torch.randn(6, 10), torch.rand(6, 68)
        predicted = model(faces)
        mirrored = model(faces.flip(1))
        loss = F.mse_loss(predicted, landmarks) + F.mse_loss(mirrored.flip(1), predicted)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        grads = sum(p.grad.abs().sum().item() for p in model.parameters())
        print(f"step {step} loss {loss.item():.6g} grads {grads:.6g}")


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
with tempfile.TemporaryDirectory() as folder:
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=0, world_size=1)
    train()
    dist.barrier()
    dist.destroy_process_group()
