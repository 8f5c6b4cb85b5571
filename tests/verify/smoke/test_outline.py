from inplacefix.sources.workspace import Workspace
from inplacefix.verify.smoke.catalogue import Catalogue

NET = '''
class Block(nn.Module):
    def __init__(self, width, act): ...
class Wide(Block): ...
class Square(torch.autograd.Function):
    def forward(ctx, x): ...
class Unrelated(nn.Module):
    """Not a Block."""
class Net(Imported):
    def __init__(self, kind): self.block = BLOCKS[kind]()
    def forward(self, x): ...
def net_large(cfg): return Net("plain")
def net_tiny(depth=2): return Net("plain")
def custom(depth): return Net("plain")
BLOCKS = {"plain": Block}
'''


def test_models_and_their_builders(project):
    path = project({"net.py": NET}) / "net.py"
    outline = Catalogue(Workspace.discover([path])).outline
    assert [each.name for each in outline.models_in([path])] == ["Block", "Wide", "Unrelated", "Net"]
    assert [each.name for each in outline.builders_of(path, "Block")] == ["Wide", "Net", "net_tiny", "net_large"]


def test_settings_come_from_calls_and_the_options_that_they_pass(project):
    train = "parser.add_argument('--size', default=8)\nnet.Block(args.size, act='relu')\nBlock(self.size, f())"
    root = project({"net.py": NET, "train.py": train, "other.py": "class Block: ...\nBlock(1, 2)"})
    settings = Catalogue(Workspace.discover([root])).settings_at_calls(root / "net.py", "Block")
    assert settings == [{"width": "8", "act": "'relu'"}, {}]
