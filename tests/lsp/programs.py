"""Small faulty programs for the editor to open."""

import subprocess
import sys

NET = """\
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        out = torch.relu(self.fc(x))
        out += x
        return out
"""
REPAIRED = NET.replace("out += x", "out = out + x")
TWICE = NET.replace("return out", "gate = torch.sigmoid(out)\n        gate *= 2\n        return gate")

# The save is in one file, the write in a second, and the flag in a third.
SPREAD = {
    "gate.py": "import torch\n\n\ndef gate(x):\n    return torch.sigmoid(x)\n",
    "layers.py": "from torch import nn\n\n\ndef dropout():\n    return nn.Dropout(0.5, inplace=True)\n",
    "net.py": "from gate import gate\nfrom layers import dropout\n"
    + NET.replace("4, 4)\n", "4, 4)\n        self.drop = dropout()\n")
    .replace("torch.relu(", "gate(")
    .replace("out += x\n        return out", "return self.drop(out)"),
}


def run_main(folder):
    return subprocess.run([sys.executable, "-B", "main.py"], cwd=folder, capture_output=True, text=True, timeout=120)
