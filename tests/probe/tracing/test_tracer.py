"""What the tracer reports. In each script, `# write` marks the lines to be named and `# save` those that save."""

import textwrap

import pytest

from inplacefix.findings import Form, Harm, Role
from tests.runner.forked import IS_OLD, ForkedTrial, quoted

HEAD = """\
import copy, threading, torch, torch.nn as nn, torch.nn.functional as F
from torch.utils.checkpoint import checkpoint
w = torch.randn(4, 4, requires_grad=True)
x = torch.randn(4, 4)
"""
NEWER = pytest.mark.skipif(IS_OLD, reason="needs a newer torch")

RAISING = {
    "several in one run": """
        a = w.exp()  # save
        b = w.tanh()  # save
        a += 1  # write
        b[0] = 0  # write
        b.mul_(2)  # write
        (a + b).sum().backward()""",
    "view at another offset": """
        y = w.sigmoid()  # save
        y[2:] *= 3  # write
        y.sum().backward()""",
    "detached alias": """
        y = w.exp()  # save
        y.detach().zero_()  # write
        y.sum().backward()""",
    "tuple out": """
        index = torch.zeros(4, dtype=torch.long)
        y = w[index]  # save
        torch.max(x, 1, out=(torch.zeros(4), index))  # write
        y.sum().backward()""",
    "foreach": """
        y = w * x  # save
        torch._foreach_add_([torch.ones(1), x], 1.0)  # write
        y.sum().backward()""",
    "aten operator": """
        y = w.exp()  # save
        torch.ops.aten.mul_.Scalar(y, 2)  # write
        y.sum().backward()""",
    "initialiser": """
        y = w * x  # save
        nn.init.normal_(x)  # write
        y.sum().backward()""",
    "itself as the operand": """
        y = w + 1
        y *= y  # write # save
        y.sum().backward()""",
    "thread": """
        def replica():
            y = w.exp()  # save
            y += 1  # write
            results.append(y)
        results = []
        thread = threading.Thread(target=replica)
        thread.start(), thread.join()
        results[0].sum().backward()""",
    "reentrant checkpoint": """
        def block(h):
            y = h.exp()  # save
            y += 1  # write
            return y
        checkpoint(block, w, use_reentrant=True).sum().backward()""",
    "forward hook": """
        def hook(module, inputs, output):
            output += 1  # write
        layer = nn.Tanh()
        layer.register_forward_hook(hook)
        y = layer(w)  # save
        y.sum().backward()""",
    "max_norm": """
        table = nn.Embedding(4, 4, max_norm=0.1)
        y = table.weight @ w  # save
        z = table(torch.tensor([1]))  # write
        (y + z).sum().backward()""",
    "autograd.grad and second order": """
        y = w.tanh()  # save
        (slope,) = torch.autograd.grad(y.sum(), w, create_graph=True)  # save
        y += 1  # write
        torch.autograd.grad(slope.sum(), w)""",
    "error that the program catches": """
        y = w.exp()  # save
        y += 1  # write
        try:
            y.sum().backward()
        except RuntimeError:
            pass""",
    "autocast": """
        with torch.autocast("cpu"):
            y = (x @ w).sigmoid()  # save
            y *= 2  # write
        y.sum().backward()""",
    "scripted function": """
        @torch.jit.script
        def shifted(h):
            y = h.exp()  # save
            y += 1  # write
            return y
        shifted(w).sum().backward()""",
    "after a transform": pytest.param(
        """
        torch.func.vmap(torch.func.grad(lambda v: v.sin().sum()))(x)
        y = w.exp()  # save
        y += 1  # write
        y.sum().backward()""",
        marks=NEWER,
    ),
    "base of a split written": """
        h = w * 2
        a, b = h.chunk(2)  # save
        h += 1  # write
        (a * b).sum().backward()""",
    "view made without gradients": """
        h = w * 2
        with torch.no_grad():
            row = h[0]  # save
        row += w[0]  # write
        h.sum().backward()""",
}

SILENT = {
    "data": """
        y = w.exp()  # save
        y.data += 1  # write
        y.sum().backward()""",
    "data method": """
        y = w * x  # save
        x.data.clamp_(0, 0.1)  # write
        y.sum().backward()""",
    "data replaced": """
        y = w * x  # save
        x.data = x + 1  # write
        y.sum().backward()""",
    "fused optimizer": pytest.param(
        """
        optimizer = torch.optim.Adam([w], fused=True)
        y = (w * w).sum()  # save
        y.backward(retain_graph=True)
        optimizer.step()  # write
        y.backward()""",
        marks=NEWER,
    ),
    "non-reentrant checkpoint": """
        def block(h):
            y = h.exp()  # save
            y += 1  # write
            return y.sin()
        checkpoint(block, w, use_reentrant=False).sum().backward()""",
    "offloading hooks": """
        with torch.autograd.graph.save_on_cpu():
            y = w.exp()  # save
        y += 1  # write
        y.sum().backward()""",
}

HEALTHY = {
    "data write that changes nothing": "y = w * x\nx.data.clamp_(-99, 99)\ny.sum().backward()",
    "data write beside the saved part": "y = w[0] * x[0]\nx.data[1] = 0\ny.sum().backward()",
    "data write that backward never reads": "unused = w.exp()\nunused.data += 1\nw.sum().backward()",
    "write after backward": "y = w.exp()\ny.sum().backward(retain_graph=True)\ny += 1",
    "batch norm twice": "norm = nn.BatchNorm1d(4)\n(norm(w) + norm(w * 2)).sum().backward()",
    "instance norm twice": """
        norm = nn.InstanceNorm1d(2, track_running_stats=True)
        (norm(w.view(2, 2, 4)) * norm(w.view(2, 2, 4) * 2)).sum().backward()""",
    "spectral norm twice": "layer = nn.utils.spectral_norm(nn.Linear(4, 4))\n(layer(w) + layer(x)).sum().backward()",
    "rrelu": "F.rrelu(w * 1, training=True, inplace=True).sum().backward()",
    "in-place activations": "F.silu(F.relu6(w * 1, True), True).relu_().sum().backward()",
    "in-place inside a checkpoint": """
        block = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(True), nn.Linear(4, 4))
        for reentrant in (True, False):
            checkpoint(block, w, use_reentrant=reentrant).sum().backward()""",
    "sparse": (
        "torch.sparse.mm(x.to_sparse(), w).sum().backward()\n"
        "nn.Embedding(4, 4, sparse=True)(x.long() * 0).sum().backward()"
    ),
    "recurrent and attention layers": """
        h = nn.LSTM(4, 4)(w[None])[0]
        nn.TransformerEncoderLayer(4, 2, 8)(h).sum().backward()""",
    "complex": "torch.fft.fft(w).conj().abs().sum().backward()",
    "lazy layer": "nn.LazyLinear(2)(w).sum().backward()",
    "closure": (
        "o = torch.optim.LBFGS([w], max_iter=3)\no.step(lambda: (o.zero_grad(), (w**2).sum().backward(), 1.0)[2])"
    ),
    "tensor subclass": (
        "class Boxed(torch.Tensor): pass\ny = (w * 2).as_subclass(Boxed)\ny += 1\ny.exp().sum().backward()"
    ),
    "copy and pickle of a model": (
        "import pickle\npickle.loads(pickle.dumps(copy.deepcopy(nn.ReLU(True))))(w * 1).sum().backward()"
    ),
    "data loader": (
        "for batch in torch.utils.data.DataLoader(list(x), num_workers=1):\n    (batch @ w).sum().backward()"
    ),
}


@pytest.fixture
def traced(project):
    def run(body):
        text = HEAD + textwrap.dedent(body).lstrip("\n") + "\n"
        trial = ForkedTrial(project({"main.py": text}))
        return trial, trial.baseline(), text.splitlines()

    return run


def cases(table):
    values = [value if hasattr(value, "marks") else pytest.param(value) for value in table.values()]
    return pytest.mark.parametrize("body", values, ids=list(table))


def assert_marked(conflicts, lines):
    marked = {word: {n for n, line in enumerate(lines, 1) if f"# {word}" in line} for word in ("write", "save")}
    assert {conflict.write.at.line for conflict in conflicts} == marked["write"]
    assert {save.at.line for conflict in conflicts for save in conflict.saves} == marked["save"]


@cases(RAISING)
def test_names_the_write_and_the_save(traced, body):
    _, baseline, lines = traced(body)
    assert (baseline.failed, baseline.problem) == (True, None)
    assert_marked(baseline.conflicts, lines)
    assert Harm.SILENT not in {conflict.harm for conflict in baseline.conflicts}


@cases(SILENT)
def test_names_a_silent_write(traced, body):
    _, baseline, lines = traced(body)
    assert_marked(baseline.conflicts, lines)
    assert {conflict.code for conflict in baseline.conflicts} == {"IPF009"}


@cases(HEALTHY)
def test_leaves_healthy_code_alone(traced, body):
    _, baseline, _ = traced(body)
    assert (baseline.failed, baseline.conflicts, baseline.problem) == (False, (), None)


def test_describes_a_layer_inside_a_copied_block(traced):
    trial, baseline, _ = traced("""
        block = nn.Sequential(nn.Linear(4, 3), nn.Sigmoid(), nn.Dropout(0.5, True))
        net = nn.Sequential(nn.Identity(), copy.deepcopy(block))
        print(len("é"), net(x).sum().backward())""")
    [conflict] = baseline.conflicts
    write, [save] = conflict.write, conflict.saves
    assert (write.form, write.op, write.module_path) == (Form.FLAG, "dropout_", "1.2")
    assert (save.op, save.is_output, save.module_path) == ("sigmoid", True, "1.1")
    assert quoted(trial.workspace, write.at) == "net(x)"
    assert quoted(trial.workspace, write.flag_at) == "nn.Dropout(0.5, True)"
    assert (conflict.tensor.shape, conflict.tensor.dtype) == ((4, 3), "float32")


@pytest.mark.parametrize(
    ("expression", "saving", "operand"),
    [
        ("w.sum() + F.linear(x, w).sum()", "F.linear(x, w)", "x"),
        ("(2 * w) @ x.t()", "(2 * w) @ x.t()", "x.t()"),
        ("(w\n    .clone()\n    .mul(x)\n    .neg())", "w\n    .clone()\n    .mul(x)", "x"),
        ("torch.stack([row * w for row in [x]])", "row * w", "row"),
        ("nn.Linear(4, 4)(input=x)", "nn.Linear(4, 4)(input=x)", "x"),
    ],
)
def test_finds_the_saving_expression_and_its_operand(traced, expression, saving, operand):
    trial, baseline, _ = traced(f"y = {expression}\nx.zero_()\ny.sum().backward()")
    [save] = baseline.conflicts[0].saves
    assert (quoted(trial.workspace, save.at), quoted(trial.workspace, save.operand)) == (saving, operand)
    assert baseline.conflicts[0].tensor.role is Role.DATA


def test_reports_a_write_inside_a_library_at_the_users_call(project):
    library = "def brighten(image):\n    image += 1\n    return image\n"
    main = (
        "import sys; sys.path.append('env/site-packages')\nfrom photo import brighten\n"
        "brighten(w.exp()).sum().backward()"
    )
    trial = ForkedTrial(project({"main.py": HEAD + main, "env/site-packages/photo.py": library}))
    [conflict] = trial.baseline().conflicts
    assert (conflict.write.form, quoted(trial.workspace, conflict.write.at)) == (Form.CALL, "brighten(w.exp())")
    assert (conflict.write.library_at.path.name, conflict.write.library_at.line) == ("photo.py", 2)


@pytest.mark.skipif(IS_OLD, reason="needs increment_version")
def test_says_so_when_native_code_is_the_writer(traced):
    _, baseline, _ = traced("y = w.exp()\ntorch.autograd.graph.increment_version(y)\ny.sum().backward()")
    assert baseline.failed
    assert baseline.notes == (
        "A tensor that exp saved at main.py:5 is overwritten by compiled code, which the tracer cannot see into.",
    )
