import torch
import torch.nn as nn
import torch.nn.functional as F


def layer_history(state=None, _states=[]):
    if state is not None:
        _states.append(state)
    return _states


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(2))

    def forward(self, x):
        for depth, layer in enumerate(self.layers):
            h = torch.relu(layer(x))
            layer_history(h)
            h.add_(x, alpha=1 / (depth + 1))
            x = h
        return x


torch.manual_seed(0)
batch = torch.randn(3, 5, 8)
target = torch.randn(3, 5, 8)
model = Stack()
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
first, second = layer_history()[-2:]
print(f"similarity {F.cosine_similarity(first, second, dim=-1).mean().item():.6g}")
