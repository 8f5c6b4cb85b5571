import json
import torch
import torch.nn as nn
import torch.nn.functional as F


from mlp import MLP

torch.manual_seed(0)
batch = torch.randn(3, 5, 8)
target = torch.randn(3, 5, 8)
model = MLP()
cache = {}
for name in json.load(open("probe.json"))["points"]:
    model.get_submodule(name).register_forward_hook(lambda m, i, o, name=name: cache.update({name: o}))
optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)


def train_step():
    loss = F.mse_loss(model(batch), target)
    optimizer.zero_grad()
    loss.backward()
    norm = nn.utils.clip_grad_norm_(model.parameters(), 5.0)
    optimizer.step()
    return loss.item(), norm.item()


for _ in range(2):
    value, norm = train_step()
    print(f"loss {value:.6g} grad norm {norm:.6g}")
print(f"active {(cache['hook_post'] > 0).float().mean().item():.6g}")
