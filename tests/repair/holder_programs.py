"""Seeded programs with a harmful write, and further holders of the written tensor.

A program's main.py has SETTINGS, one for each combination of its flags, and `run(setting)`, which does a forward and
a backward and returns all that the program can see. It may also have `train()`, which does so with the defaults.
In templates, {t} is the written tensor and {n} a fresh name.
"""

import itertools
import json
import random
import re
import textwrap
from dataclasses import dataclass

SAVING_FUNCTIONS = ["F.relu({})", "torch.sigmoid({})", "{}.tanh()", "{}.exp()", "torch.relu({})"]
SAVING_LAYERS = ["nn.ReLU()", "nn.Sigmoid()", "nn.Tanh()", "nn.Sequential(nn.Identity(), nn.ReLU())"]
INPUT_SAVES = ["{t} * self.gain", "skip * {t}", "torch.mul({t}, skip)", "skip / ({t} * self.gain).cosh()"]
OPERANDS = ["skip", "skip", "skip * 0.5", "x", "self.gain", "skip.transpose(-1, -2)", "skip.mean(-1, keepdim=True)"]
MIXED_OPERANDS = ["skip.double()", "skip.bfloat16()", "(x > 0).long()", "torch.rand(4, dtype=torch.float64)"]

WRITES = {
    "augmented": [
        "{t} += other", "{t} += other", "{t} -= other", "{t} *= other", "{t} *= 0.5", "{t} += 1", "{t} /= 2",
        "{t} /= other.abs() + 1",
    ],
    "method": [
        "{t}.add_(other)", "{t}.add_(other, alpha=2)", "{t} = {t}.mul_(other)", "{t}.mul_(2).sub_(other)",
        "{t}.masked_fill_(other > 0, 0.25)", "{t} = {t}.masked_fill_(other > 0, -1.0)", "{t}.clamp_(0.2, 0.6)",
        "{t}.clamp_(max=other.detach())", "{t}.tril_()", "{t}.triu_(1)", "{t}.sigmoid_()", "{t}.copy_(other)",
        "{t}.scatter_(-1, {t}.argmax(-1, keepdim=True), 0.25)", "{t}.index_fill_(-1, torch.tensor([1]), 0.25)",
        "{t}.addcmul_(other, other)", "torch.tanh_({t})",
    ],
    "function flag": [
        "{t} = F.hardtanh({t}, 0.2, 0.6, inplace=True)", "{t} = F.relu({t}, True)", "F.silu({t}, inplace=True)",
        "{t} = F.dropout({t}, 0.5, inplace=True)", "F.threshold({t}, 0.5, 0.1, inplace=True)",
    ],
    "layer flag": ["{t} = self.squash({t})", "{t} = self.squash({t})", "self.squash({t})"],
    "item": [
        "{t}[0] = 0.25", "{t}[..., 1] = other[..., 0]", "{t}[..., :2] *= 2", "{t}[{t} > 0.5] = 0.1",
        "{t}[..., 1:3] += other[..., :1]", "{t}[:] = {t} + other",
    ],
    "out": [
        "torch.add({t}, other.detach(), out={t})", "torch.mul(other.detach(), {t}, out={t})",
        "torch.clamp({t}, 0.2, 0.6, out={t})", "{t} = torch.sigmoid({t}, out={t})",
    ],
    "integer": [
        "{t} += 1", "{t} *= 2", "{t} //= 2", "{t} += (other > 0).long()", "{t}.clamp_(max=2)", "{t}.tril_()",
        "{t}.masked_fill_(other > 0, 0)", "{t}[..., 0] = 1", "torch.clamp({t}, max=2, out={t})",
    ],
}  # fmt: skip
WRITING_LAYERS = [
    "nn.ReLU(inplace=True)", "nn.Hardtanh(0.2, 0.6, inplace=True)", "nn.SiLU(True)", "nn.Dropout(0.5, inplace=True)",
    "nn.Sequential(nn.Hardswish(inplace=True), nn.Identity())",
]  # fmt: skip
FURTHER_WRITES = ["{t} += 1", "{t}.mul_(2)", "{t}[0] = 2", "{t}[..., 1] += 3"]

# Holders inside forward: how the tensor is kept, and the expression that reads it after the write.
LOCAL_HOLDERS = {
    "alias": [
        ("{n} = {t}", "{n}"), ("{n}, _ = {t}, x", "{n}"), ("{n} = {t} if x.sum() < 1000 else x", "{n}"),
        ("{n} = {t}.contiguous()", "{n}"), ("{n} = {t}.float()", "{n}"), ("{n} = {t}.to(x.device)", "{n}"),
        ("{n} = {t}.detach()", "{n}"), ("{n} = {t}.data", "{n}"), ("{n} = {t}.type_as(x)", "{n}"),
        ("{n} = same({t})", "{n}"), ("{n} = copy.copy([{t}])", "{n}[0]"), ("{n} = next(iter([{t}]))", "{n}"),
    ],
    "view": [
        ("{n} = {t}[0]", "{n}"), ("{n} = {t}[..., :2]", "{n}"), ("{n} = {t}.transpose(0, 1)", "{n}"),
        ("{n} = {t}.reshape(-1)", "{n}"), ("{n} = {t}.flatten(1)", "{n}"), ("{n} = {t}.unsqueeze(0)", "{n}"),
        ("{n} = {t}.narrow(-1, 1, 2)", "{n}"), ("{n} = {t}.mT", "{n}"), ("{n} = {t}.expand_as(x)", "{n}"),
        ("{n} = torch.diagonal({t}, 0, -2, -1)", "{n}"), ("{n} = {t}.detach().chunk(2)", "{n}[0]"),
    ],
    "container": [
        ("{n} = [x, {t}]", "{n}[1]"), ("{n} = ({t}, x)", "{n}[0]"), ("{n} = dict(value={t})", "{n}['value']"),
        ("{n} = []\n{n}.append({t})", "torch.stack({n})"), ("{n} = dict()\n{n}['value'] = {t}", "{n}.get('value')"),
        ("{n} = []\n{n} += [{t}]", "{n}[-1]"), ("{n} = [part for part in ({t}, x)]", "{n}[0]"),
        ("{n} = Record({t})", "{n}.value"), ("{n} = types.SimpleNamespace(value={t})", "{n}.value"),
        ("{n} = collections.deque(maxlen=2)\n{n}.append({t})", "{n}.pop()"),
    ],
    "closure": [
        ("{n} = lambda value={t}: value + 1", "{n}()"), ("{n} = lambda: {t} + 1", "{n}()"),
        ("{n} = reader({t})", "{n}()"), ("{n} = functools.partial(torch.add, {t})", "{n}(1)"),
        ("{n} = {t}.neg", "{n}()"), ("{n} = (part + 1 for part in [{t}])", "next({n})"),
    ],
    "snapshot": [("{n} = {t} + 1", "{n}"), ("{n} = {t}.sum(0)", "{n}"), ("{n} = torch.cat([{t}, {t}])", "{n}")],
}  # fmt: skip
# Holders that outlive forward: the first value of {n}, and how the tensor is kept.
LASTING_HOLDERS = [
    ("None", "{n} = {t}"), ("None", "{n} = {t}.detach()"), ("None", "{n} = {t}[0]"), ("None", "{n} = Record({t})"),
    ("[]", "{n}.append({t})"), ("[]", "{n}.extend([{t}.detach()])"), ("dict()", "{n}['value'] = {t}"),
    ("dict()", "{n}.update(value={t})"), ("[]", "remember({n}, {t})"), ("Record(None)", "{n}.value = {t}"),
]  # fmt: skip

# Each is put in a file that uses its name.
IMPORTS = {
    **{f"{name}.": f"import {name}" for name in ("collections", "copy", "functools", "json", "pickle", "types")},
    "dataclasses.": "import dataclasses",
    "torch.": "import torch",
    "F.": "import torch.nn.functional as F",
    "nn.": "from torch import nn",
    "model": "import model",
}
UTILITIES = {
    "Record(": "@dataclasses.dataclass\nclass Record:\n    value: object",
    "same(": "def same(value):\n    return value",
    "reader(": "def reader(value):\n    def read():\n        return value + 1\n\n    return read",
    "remember(": "def remember(store, value):\n    store.append(value)",
}


@dataclass(frozen=True)
class Program:
    files: dict  # text by name; main.py is last
    traits: tuple  # what was drawn, in words
    is_coarse: bool  # it computes in bfloat16


def program(seed):
    return Draft(seed).finished()


def block(header, *lines):
    return header + "\n" + textwrap.indent("\n".join(lines), "    ")


def uses(text, name):
    return re.search(rf"(?<![\w.]){re.escape(name)}", text)


def source_file(parts):
    text = "\n\n\n".join(parts)
    text = "\n\n\n".join([*(code for name, code in UTILITIES.items() if uses(text, name)), text])
    return "\n".join(line for name, line in IMPORTS.items() if uses(text, name)) + f"\n\n\n{text}\n"


class Draft:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.numbers = itertools.count(1)
        self.target = self.weighted(local=12, argument=4, state=3, data=1, integer=1)
        self.site = self.weighted(forward=5, helper=2, layer=2, method=1, loop=1)
        self.layout = self.weighted(contiguous=10, transposed=4, sliced=2, channels_last=2)
        self.dtype = self.weighted(float32=10, mixed=3, float64=1, bfloat16=2, autocast=3)
        self.is_hidden = self.maybe(0.7)  # the driver takes its names from JSON
        self.returns_tuple = self.maybe(0.4)
        self.prefix = self.pick("", "model.")
        self.traits = [self.target, f"in {self.site}", self.layout, self.dtype]
        self.shape = (2, 4, 4, 4) if self.layout == "channels_last" else (4, 4)
        self.calls = self.pick(1, 2, 3) if self.target == "state" else self.pick(1, 1, 1, 1, 2)
        self.t = "h"
        self.has_gradient = self.target == "local"
        self.flags = {}  # the kind and default of each
        self.names = []  # what the driver reads from JSON
        self.taps = []  # the layers that the tensor passes, each with "input" or "output"
        # Lines of the model. Forward runs `start`, `before`, the write, `after`, and `end` once `out` exists.
        self.definitions, self.methods = [], []
        self.init = ["self.side = nn.Linear(4, 4)", "self.gain = nn.Parameter(torch.rand(4) + 0.5)"]
        self.start, self.before, self.after, self.end = ["skip = self.side(x)"], [], [], []
        self.returned = ["out"]
        # Lines of the driver, before and after it calls the model.
        self.inputs, self.setup, self.review = [f"x = torch.randn{self.shape}"], [], []

    def pick(self, *choices):
        return self.chance.choice(choices)

    def weighted(self, **weights):
        return self.chance.choices(list(weights), list(weights.values()))[0]

    def maybe(self, share):
        return self.chance.random() < share

    def fresh(self, stem):
        return f"{stem}{next(self.numbers)}"

    def finished(self):
        self.add_tensor()
        write = self.add_write()
        for _ in range(self.pick(0, 1, 1, 1, 2, 2, 3)):
            self.add_holder()
        self.add_later_use()
        model = self.model(write)
        driver = self.driver()
        files = {"model.py": model, "main.py": driver} if self.prefix else {"main.py": model + driver}
        files = {name: source_file(parts) for name, parts in files.items()}
        is_coarse = any("bfloat16" in text for text in files.values())
        return Program(files, (*self.traits, *["hidden driver"] * self.is_hidden), is_coarse)

    # Spellings

    def quoted(self, name):
        if not self.is_hidden:
            return repr(name)
        self.names.append(name)
        return f"NAMES[{len(self.names) - 1}]"

    def attribute(self, name, owner="net"):
        return f"getattr({owner}, {self.quoted(name)})" if self.is_hidden else f"{owner}.{name}"

    def defined(self, name):
        """How the driver reaches one of the model's globals."""
        if not self.is_hidden or self.maybe(0.5):
            return self.prefix + name
        return self.attribute(name, "model") if self.prefix else f"globals()[{self.quoted(name)}]"

    def flag(self, kind=None):
        kind = kind or self.weighted(argument=3, attribute=3, training=1)
        name = "training" if kind == "training" else self.fresh("flag")
        self.flags[name] = (kind, kind == "training" or self.maybe(0.35))
        return self.pick(f"self.{name}", f"self.{name}", f"not self.{name}")

    def branch(self, *lines):
        return block(f"if {self.flag()}:", *lines)

    def show(self, expression):
        self.review.append(f"seen[{self.fresh('holder')!r}] = {expression}")

    def read(self, expression):
        """Let forward use a value after the write."""
        if self.returns_tuple and self.maybe(0.6):
            self.returned.append(expression)
        else:
            self.end.append(f"out = out + {expression}.mean(dtype=torch.float32)")

    # The tensor and its save

    def converted(self, expression):
        if self.target == "integer":
            expression += self.pick(".argsort(-1)", ".argsort(-1).int()")
        elif self.dtype in ("float64", "bfloat16"):
            expression += f".to(torch.{self.dtype})"
        return expression + ".contiguous(memory_format=torch.channels_last)" * (self.layout == "channels_last")

    def add_tensor(self):
        width = 8 if self.layout == "sliced" else 4
        self.view = {"transposed": ".transpose(-1, -2)", "sliced": self.pick("[..., ::2]", "[..., :4]")}.get(
            self.layout, ""
        )
        data = self.converted(f"torch.randn{(*self.shape[:-1], width)}")
        if self.target == "local":
            self.add_local(width)
        elif self.target == "state":
            self.add_state(data + self.view)
        elif self.target == "argument":
            self.add_argument(data)
        else:
            self.start.append(f"h = {data}{self.view}")
            self.save_input(self.start)

    def add_local(self, width):
        self.init.append(f"self.fc = nn.Linear(4, {width})")
        source = self.converted("self.fc(x)")
        kind = self.weighted(function=5, layer=5, input=6, skipped=1, optional=1, passed_on=1)
        self.traits.append(f"save: {kind}")
        function = self.pick(*SAVING_FUNCTIONS)
        if kind == "function":
            self.start.append(f"h = {function.format(source)}")
        elif kind == "layer":
            self.init.append(f"self.act = {self.pick(*SAVING_LAYERS)}")
            self.start.append(f"h = self.act({source})")
            self.taps.append(("act", "output"))
        elif kind == "input":
            self.start.append(f"h = {source}")
        else:
            self.start.append(f"source = {source}")
            self.add_optional_step(kind, function)
        if self.view:
            self.start.append(f"h = h{self.view}")
        if self.layout == "transposed" and self.maybe(0.3):
            self.start.append(f"h = {function.format('h')}")  # a result that is no view, and yet not contiguous
        if kind in ("input", "passed_on") or self.maybe(0.1):
            self.save_input(self.start)

    def add_optional_step(self, kind, function):
        """On one setting, `h` is `source` itself."""
        if kind == "skipped":
            statement = "h = source\n" + self.branch(f"h = {function.format('h')}")
        else:
            layer = self.pick(*SAVING_LAYERS) if kind == "optional" else self.pick("nn.Softsign()", "nn.GELU()")
            self.init.append(f"self.act = {layer} if {self.flag('argument')} else nn.Identity()")
            statement = "h = self.act(source)"
        self.start.append(statement)
        if self.maybe(0.8):
            self.read("source")

    def add_argument(self, data):
        self.has_gradient = self.maybe(0.6)
        is_saved = self.has_gradient and self.maybe(0.3)
        if self.has_gradient:
            self.inputs.append(f"leaf = {data}.requires_grad_()")
            self.review.append("seen['gradients'].append(leaf.grad)")
            data = self.pick(*SAVING_FUNCTIONS).format("leaf") if is_saved else "(leaf + 1)"
        self.inputs.append(f"given = {data}{self.view}")
        if not is_saved:
            self.save_input(self.start)

    def add_state(self, data):
        self.init.append(self.pick(f"self.register_buffer('state', {data})", f"self.state = {data}"))
        self.show(self.attribute("state"))
        kind = self.pick("read first", "read last", "carried")
        self.traits.append(f"state: {kind}")
        if kind != "carried" and self.maybe(0.4):
            self.start.append("h = self.state")
        else:
            self.t = "self.state"
        if kind != "read first":
            self.calls = max(self.calls, 2)
        if kind == "carried":
            self.has_gradient = True
            self.after.append("self.state = torch.tanh(self.state + self.gain.to(self.state.dtype))")
        else:
            self.save_input(self.start if kind == "read first" else self.after)

    def save_input(self, lines):
        saves = [*INPUT_SAVES, *["{t}.sin()", "{t} ** 2", "F.gelu({t})"] * (self.target == "local")]
        if self.target == "integer":
            self.init.append("self.embed = nn.Embedding(8, 2)")
            saves = ["self.embed({t}).sum(-1)", "skip * {t}"]
        elif self.dtype in ("float32", "mixed") and self.layout == "contiguous" and self.maybe(0.5):
            self.init.append(f"self.proj = {self.pick('nn.Linear(4, 4)', 'nn.LayerNorm(4)', 'nn.PReLU()')}")
            self.taps.append(("proj", "input"))
            saves = ["self.proj({t})"]
        lines.append("y = " + self.pick(*saves).format(t=self.t))
        self.read("y")

    # The write

    def add_write(self):
        weights = {"augmented": 7, "method": 6, "function flag": 2, "item": 2, "out": 1 if self.has_gradient else 4}
        weights["layer flag"] = 0 if self.site == "helper" else 3
        form = "integer" if self.target == "integer" else self.weighted(**weights)
        self.traits.append(form)
        template = self.pick(*WRITES[form])
        if form == "out" and self.has_gradient:
            template = block("with torch.no_grad():", template)
        layers = [f"self.squash = {self.pick(*WRITING_LAYERS)}"] * (form == "layer flag")
        self.start.append(f"other = {self.pick(*MIXED_OPERANDS if self.dtype == 'mixed' else OPERANDS)}")
        self.writer = "squash" if layers else None  # the name by which a second caller can reach the write
        if self.site != "layer":
            self.init += layers
            self.taps += [("squash", "input")] * len(layers)
        if self.site in ("forward", "loop"):
            write = template.format(t=self.t)
            return block("for _ in range(2):", write) if self.site == "loop" else write
        return self.add_writer(template.format(t="value"), layers)

    def add_writer(self, write, layers):
        returns = self.maybe(0.7)
        body = [write, *["return value"] * returns]
        self.writer = "update" if self.site == "layer" else self.pick("update", "_update")
        if self.site == "helper":
            self.definitions.append(block(f"def {self.writer}(value, other):", *body))
        elif self.site == "method":
            self.methods.append(block(f"def {self.writer}(self, value, other):", *body))
        else:
            init = block("def __init__(self):", "super().__init__()", *layers)
            forward = block("def forward(self, value, other):", *body)
            self.definitions.append(block("class Update(nn.Module):", init, "", forward))
            self.init.append("self.update = Update()")
            self.taps.append(("update", "input"))
        call = f"{'' if self.site == 'helper' else 'self.'}{self.writer}({self.t}, other)"
        return f"{self.t} = {call}" if returns and self.maybe(0.8) else call

    def add_later_use(self):
        """Uses that depend on the strides, and further writes."""
        if not self.maybe(0.15 if self.layout == "contiguous" else 0.5):
            return
        self.traits.append("later use")
        dense = {"contiguous": "", "transposed": self.view, "channels_last": ".permute(0, 2, 3, 1)"}
        views = [".reshape(-1)", ".contiguous()", ".flatten()", "[1]"]
        views += [f"{dense[self.layout]}.view(-1)"] * 3 if self.layout in dense else []
        lines = [f"flat = {self.t}{self.pick(*views)}"]
        if self.maybe(0.6):
            lines.append(self.pick("flat += 1", "flat.mul_(2)", "flat[0] = 2"))
        self.after[:0] = ["flat = x", self.branch(*lines)] if self.maybe(0.3) else lines
        self.read("flat")

    # Further holders

    def add_holder(self):
        kinds = {"local": 8, "lasting": 5, "hook": 5, "branch": 6}
        kinds["second_caller"] = 12 if self.writer else 0
        kinds["owner"] = 8 if self.target in ("argument", "state") else 0
        self.traits.append(getattr(self, f"hold_in_{self.weighted(**kinds)}")())

    def hold_in_local(self):
        kind = self.weighted(alias=3, view=3, container=3, closure=2, snapshot=1)
        name = self.fresh("kept")
        keep, read = (part.format(t=self.t, n=name) for part in self.pick(*LOCAL_HOLDERS[kind]))
        guard = self.weighted(never=5, both=1, read=1, keep=1)
        use = f"out = out + {read}.mean(dtype=torch.float32)"
        if guard == "both":
            condition = self.flag()
            self.before.append(block(f"if {condition}:", keep))
            self.end.append(block(f"if {condition}:", use))
        elif guard == "read":
            self.before.append(keep)
            self.end.append(self.branch(use))
        elif guard == "keep":
            self.before += [f"{name} = None", self.branch(keep)]
            self.end.append(block(f"if {name} is not None:", use))
        else:
            self.before.append(keep)
            self.read(read)
        return kind if guard == "never" else f"{kind} under a flag"

    def hold_in_lasting(self):
        first, keep = self.pick(*LASTING_HOLDERS)
        kind = self.pick("attribute", "attribute", "global")
        if kind == "attribute":
            name = self.fresh("kept")
            self.init.append(f"self.{name} = {first}")
            keep = keep.format(t=self.t, n=f"self.{name}")
            self.show(self.attribute(name))
        else:
            name = self.fresh("KEPT")
            self.definitions.append(f"{name} = {first}")
            self.start[:0] = [f"global {name}"] * (first == "None")
            keep = keep.format(t=self.t, n=name)
            self.show(self.defined(name))
        is_guarded = self.maybe(0.4)
        self.before.append(self.branch(keep) if is_guarded else keep)
        return kind + " under a flag" * is_guarded

    def hold_in_hook(self):
        if not self.taps:
            self.init.append("self.tap = nn.Identity()")
            self.before.append("h = self.tap(h)" if self.t == "h" else f"self.tap({self.t})")
            self.taps += [("tap", "input"), ("tap", "output")]
        layer, side = self.pick(*self.taps)
        is_early = side == "input" and self.maybe(0.6)
        register = "register_forward_pre_hook" if is_early else "register_forward_hook"
        parameters = "module, inputs" if is_early else "module, inputs, output"
        value = ("inputs[0]" if side == "input" else "output") + self.pick("", "", ".detach()")
        store = self.fresh("hooked")
        if self.maybe(0.3):
            self.methods.append(block(f"def on_{store}(self, {parameters}):", f"self.{store}.append({value})"))
            hook = f"self.{layer}.{register}(self.on_{store})"
            self.init += [f"self.{store} = []", self.branch(hook) if self.maybe(0.3) else hook]
            self.show(self.attribute(store))
        else:
            found = self.pick(self.attribute(layer), f"dict(net.named_modules())[{self.quoted(layer)}]")
            self.setup += [f"{store} = []", f"{found}.{register}(lambda {parameters}: {store}.append({value}))"]
            self.show(store)
        return "pre-hook" if is_early else "hook"

    def hold_in_branch(self):
        t, name = self.t, self.fresh("kept")
        kind = self.pick("rebinds", "shares the operand", "returns early", "returns the alias", "writes")
        comma = "," * self.returns_tuple
        if kind == "rebinds":
            self.before += [f"{name} = {t} + 1", self.branch(f"{t} = {name}")]
            self.read(name)
        elif kind == "shares the operand":
            self.before += [f"{name} = other", self.branch(f"{name} = {t}")]
            self.read(name)
        elif kind == "returns early":
            self.before.append(self.branch(f"return {t} + skip{comma}"))
        elif kind == "returns the alias":
            self.before.append(f"{name} = {t}")
            self.after.append(self.branch(f"return {name} + skip{comma}"))
        else:
            self.before.append(f"{name} = {t}")
            write = self.branch(self.pick(*FURTHER_WRITES).format(t=self.pick(t, name)))
            self.pick(self.before, self.after).append(write)
        return f"branch that {kind}"

    def hold_in_second_caller(self):
        route = self.pick("direct", "getattr", "registry", "pickle")
        is_helper = self.site == "helper"
        callee = self.prefix + self.writer if is_helper else f"net.{self.writer}"
        if route == "getattr":
            callee = self.defined(self.writer) if is_helper else f"getattr(net, {self.quoted(self.writer)})"
        elif route == "registry":
            registry = self.fresh("REGISTRY")
            entry = {"helper": self.writer, "layer": "Update"}.get(self.site)
            if entry:
                self.definitions.append(f"{registry} = dict(step={entry})")
                callee = f"{self.prefix}{registry}[{self.quoted('step')}]" + "()" * (not is_helper)
            else:
                callee = f"dict(step={callee})[{self.quoted('step')}]"
        elif route == "pickle":
            callee = f"pickle.loads(pickle.dumps({callee}))"
        name = self.fresh("buffer")
        data = f"torch.randint(4, {self.shape})" if self.target == "integer" else f"torch.randn{self.shape}"
        # First of all, since a model with a lambda for a hook cannot be pickled.
        self.setup[:0] = [f"{name} = {data}", f"{callee}({name}{', x' * (self.writer != 'squash')})"]
        self.show(name)
        return f"second caller: {route}"

    def hold_in_owner(self):
        """The driver has the tensor before the model is called."""
        name = self.fresh("owned")
        tensor = "given" if self.target == "argument" else self.attribute("state")
        self.setup.append(f"{name} = " + self.pick("{}", "{}", "{}[0]", "[{}]", "{}.detach()").format(tensor))
        self.show(name)
        return "owner"

    # The text

    def model(self, write):
        tails = ["{t}", "{t}", "{t} + skip", "{t} * 2", "self.head({t}.float())"]
        tails += ["self.head({t})"] * 3 * (self.dtype in ("float32", "mixed", "autocast") and self.target != "integer")
        tail = self.pick(*tails).format(t=self.t)
        if "head" in tail:
            self.init.append("self.head = nn.Linear(4, 4)")
        if self.maybe(0.08):
            write = self.branch(write)
            self.traits.append("write under a flag")
        arguments = "".join(f", {name}={on}" for name, (kind, on) in self.flags.items() if kind == "argument")
        flags = [
            f"self.{name} = {name if kind == 'argument' else on}"
            for name, (kind, on) in self.flags.items()
            if kind != "training"
        ]
        returned = ", ".join(self.returned) + "," * (self.returns_tuple and len(self.returned) == 1)
        body = [*self.start, *self.before, write, *self.after, f"out = {tail}", *self.end, f"return {returned}"]
        methods = [
            block(f"def __init__(self{arguments}):", "super().__init__()", *flags, *self.init),
            *self.methods,
            block(f"def forward(self, x{', h' * (self.target == 'argument')}):", *body),
        ]
        return [*self.definitions, block("class Net(nn.Module):", "\n\n".join(methods))]

    def construction(self):
        names = [name for name, (kind, _) in self.flags.items() if kind == "argument"]
        arguments = ", ".join(f"{name}=setting[{name!r}]" for name in names)
        if self.is_hidden and names:
            arguments = "**{" + ", ".join(f"{self.quoted(name)}: setting[{name!r}]" for name in names) + "}"
        lines = [f"net = {self.defined('Net')}({arguments})"]
        if self.is_hidden and self.maybe(0.3):
            lines.append("net = pickle.loads(pickle.dumps(net))")
            self.traits.append("pickled")
        for name, (kind, _) in self.flags.items():
            value = f"setting[{name!r}]"
            if kind == "training":
                lines.append(f"{self.attribute('train')}({value})")
            elif kind == "attribute" and self.is_hidden:
                lines.append(f"setattr(net, {self.quoted(name)}, {value})")
            elif kind == "attribute":
                lines.append(f"net.{name} = {value}")
        return lines

    def driver(self):
        add = "extend" if self.returns_tuple else "append"
        call = f"outputs.{add}(net(x{', given' * (self.target == 'argument')}))"
        if self.calls > 1:
            call = block(f"for _ in range({self.calls}):", call)
            self.traits.append("repeated")
        if self.dtype == "autocast":
            call = block("with torch.autocast('cpu', dtype=torch.bfloat16):", call)
        step = ["outputs = []", call, "loss = sum(out.float().sin().sum() for out in outputs)", "loss.backward()"]
        step.append("seen = dict(outputs=outputs, gradients=[parameter.grad for parameter in net.parameters()])")
        run = block(
            "def run(setting):",
            *self.construction(),
            *self.inputs,
            *self.setup,
            *step,
            *self.review,
            "return seen",
        )
        values = itertools.product(*((on, not on) for _, on in self.flags.values()))
        settings = [dict(zip(self.flags, each, strict=True)) for each in values]
        constants = f"SETTINGS = {settings}"
        if self.is_hidden:
            constants = f"SETTINGS = json.loads({json.dumps(settings)!r})"
            constants += f"\nNAMES = json.loads({json.dumps(self.names)!r})"
        functions, main = [run], [block("for setting in SETTINGS:", "print(run(setting))")]
        if self.is_hidden and self.maybe(0.7):
            # A readable use with the defaults, which is not the only use.
            functions.append(block("def train():", f"net = {self.prefix}Net()", *self.inputs, *step, "return seen"))
            main.insert(0, "train()")
            self.traits.append("readable training")
        return [constants, *functions, block("if __name__ == '__main__':", *main)]
