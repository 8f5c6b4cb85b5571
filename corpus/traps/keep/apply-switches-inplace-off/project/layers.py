import torch.nn as nn


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.q = nn.Linear(4, 4)
        self.softmax = nn.Softmax(-1)
        self.drop = nn.Dropout(0.2, inplace=True)

    def forward(self, x):
        return self.drop(self.softmax(self.q(x) @ x.mT)) @ x
