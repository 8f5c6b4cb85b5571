"""Real training frameworks. `make test-frameworks` installs them."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

NET = """\
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.head = nn.Linear(4, 4), nn.Linear(4, 2)

    def forward(self, x, labels):
        y = self.hidden(x).relu()
        y += x
        return {"loss": nn.functional.cross_entropy(self.head(y), labels)}

data = [{"x": torch.randn(4), "labels": n % 2} for n in range(32)]
"""
LOOPS = {
    "lightning": """
from lightning.fabric import Fabric

fabric = Fabric(accelerator="cpu")
fabric.launch()
net = Net()
net, optimizer = fabric.setup(net, torch.optim.Adam(net.parameters()))
for batch in fabric.setup_dataloaders(torch.utils.data.DataLoader(data, 4)):
    optimizer.zero_grad()
    fabric.backward(net(**batch)["loss"])
    optimizer.step()
""",
    "transformers": """
from transformers import Trainer, TrainingArguments

arguments = TrainingArguments("out", max_steps=20, save_steps=2, use_cpu=True, report_to="none")
Trainer(Net(), arguments, train_dataset=data).train()
""",
}


@pytest.mark.parametrize("framework", LOOPS)
def test_a_loop_is_traced_and_repaired(project, cli, framework):
    if find_spec(framework) is None:
        pytest.skip(f"needs {framework}")
    folder = project({"train.py": NET + LOOPS[framework]})

    traced = cli("trace", "--format", "json", "--", sys.executable, "train.py", cwd=folder)
    assert [(found["line"], found["saved_at"]["line"]) for found in traced.json["findings"]] == [(11, 10)]

    applied = cli("apply", ".", "--run", f"{sys.executable} train.py", "--format", "json", cwd=folder)
    assert [found["verdict"] for found in applied.json["findings"]] == ["verified"], applied.stdout
    assert [path.name for path in folder.iterdir()] == ["train.py"]
    assert subprocess.run([sys.executable, "train.py"], cwd=folder, capture_output=True).returncode == 0
