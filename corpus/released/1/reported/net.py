from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
        self.drop = nn.Dropout(0.5, inplace=True)

    def forward(self, x):
        out = self.layer(x).relu()
        out += x
        return self.drop(out.tanh())
