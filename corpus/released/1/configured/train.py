import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, required=True)
epochs = parser.parse_args().epochs

generator = nn.Sequential(nn.Linear(2, 4), nn.Linear(4, 4))
critic = nn.Linear(4, 1)
opt_g = torch.optim.SGD(generator.parameters(), lr=0.1)
opt_d = torch.optim.SGD(critic.parameters(), lr=0.1)
for _ in range(3 * epochs):
    fake = generator(torch.randn(8, 2))
    opt_g.zero_grad()
    (-critic(fake).mean()).backward(retain_graph=True)
    opt_g.step()
    opt_d.zero_grad()
    critic(fake).mean().backward()
    opt_d.step()
