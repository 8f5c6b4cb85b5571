from torch import nn


class UNet(nn.Module):
    def __init__(self, channels, residual=False):
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 3, padding=1)
        self.residual = residual

    def forward(self, x):
        out = self.conv(x).relu()
        if self.residual:
            out += x
        return out
