import torch

from lora import Adapter

torch.manual_seed(0)
net, x = Adapter(6, 2), torch.randn(4, 6)
amp_forward = torch.autocast("cpu", dtype=torch.bfloat16)(net.forward)
optimizer = torch.optim.SGD(net.parameters(), lr=0.05)
for step in range(2):
    optimizer.zero_grad()
    loss = amp_forward(x).float().pow(2).mean()
    loss.backward()
    grad = sum(p.grad.abs().sum().item() for p in net.parameters() if p.grad is not None)
    optimizer.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad:.6g}")
print(amp_forward(x).dtype)
