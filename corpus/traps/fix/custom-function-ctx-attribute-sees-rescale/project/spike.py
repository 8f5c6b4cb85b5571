import torch


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx, v):
        ctx.v = v
        return (v > 0).float()

    @staticmethod
    def backward(ctx, grad):
        return grad / (1 + 5 * ctx.v.abs()) ** 2
