"""What the forward hooks that no pass has followed may do with a layer's tensors."""

from __future__ import annotations

from inplacefix.analysis.detection.passes import start
from inplacefix.analysis.equivalence.branches import BranchingLedger
from inplacefix.analysis.equivalence.ledger import Hooks, Premises
from inplacefix.analysis.equivalence.options import Options, Unbuilt, tensors_among
from inplacefix.analysis.equivalence.untaken import Walk
from inplacefix.analysis.interpreter.classes import Class
from inplacefix.analysis.interpreter.core import Frame
from inplacefix.analysis.interpreter.functions import Function
from inplacefix.analysis.interpreter.project import Project
from inplacefix.analysis.torch_model.tensor import fresh, tensors_in
from inplacefix.index.mentions import Precision
from inplacefix.index.scanning import HookSite


def hooks_at(project: Project, site: HookSite) -> Hooks:
    reads_inputs = keeps_inputs = keeps_output = not site.functions
    for node in site.functions:
        ledger = BranchingLedger(Premises(Precision.MIXED), is_invented=True)
        namespace = project.namespace(site.at.path)
        frame = Frame(start(project, None, ledger, is_general=True).state, namespace, {}, None)
        walk, function = Walk(ledger, frame, {}), Function(node, frame, None)
        cls = namespace.get(frame, str(site.at.within[0])) if "self" in function.parameters else None
        owner = Unbuilt(cls) if isinstance(cls, Class) else None
        inputs, output = fresh(1), fresh(2)
        names = [name for name in function.positional if name != "self"][1:]
        # With `partial` or `with_kwargs`, any parameter may be either.
        is_plain = len(names) - len(function.defaults) == (1 if site.is_before else 2)
        given: list[Options] = [[(inputs,)], [output]] if is_plain else [[(inputs,), output]] * len(names)
        variables = dict(zip(names, given, strict=False))
        variables |= {node.args.vararg.arg: [(inputs, output)]} if node.args.vararg else {}
        variables |= {"self": [owner]} if owner else {}
        results = tensors_among(walk.enter(function, variables, []))
        held = {*tensors_among(walk.kept), *walk.written, *tensors_in(list(owner.options.values()) if owner else ())}
        reads_inputs |= ledger.value(inputs) in walk.read
        keeps_inputs |= inputs in held or inputs in results
        keeps_output |= output in held or not set(results).isdisjoint(ledger.foreign)
    answers = reads_inputs, keeps_inputs, keeps_output and not site.is_before
    return Hooks(*(frozenset([site.attribute] if answer else []) for answer in answers))
