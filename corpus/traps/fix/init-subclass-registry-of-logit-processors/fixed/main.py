import torch
import torch.nn as nn
import torch.nn.functional as F


from decode import entropy
from processors import BanPad

torch.manual_seed(0)
tokens = torch.randint(0, 8, (3, 5))
targets = tokens.roll(-1, 1).flatten()
model = nn.Sequential(nn.Embedding(8, 8), nn.Linear(8, 8))
ban = BanPad()
optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)


def train_step():
    logp = model(tokens).log_softmax(-1)
    loss = F.nll_loss(ban(logp.clone()).flatten(0, 1), targets, ignore_index=0)
    optimizer.zero_grad()
    loss.backward()
    norm = nn.utils.clip_grad_norm_(model.parameters(), 5.0)
    optimizer.step()
    return loss.item(), norm.item()


for _ in range(2):
    value, norm = train_step()
    print(f"loss {value:.6g} grad norm {norm:.6g}")
with torch.no_grad():
    print(f"entropy {entropy(model(tokens), ['banpad']).item():.6g}")
