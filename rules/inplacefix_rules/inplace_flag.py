"""IPF002: `nn.ReLU(inplace=True)`"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import chain

from inplacefix_rules.repairs import targets
from inplacefix_rules.repairs.ladder import ladder
from inplacefix_rules.repairs.rebinding import keeping_result
from inplacefix_rules.rule import Rule
from inplacefix_rules.site import Candidate, Kind, WriteSite
from inplacefix_rules.syntax import edits, names
from inplacefix_rules.syntax.place import Place, quoted

# Where a layer takes `inplace` by position. Its function takes it one later, after the input.
_BY_POSITION = (
    "relu relu6 selu silu mish hardswish hardsigmoid",
    "elu celu leakyrelu dropout dropout1d dropout2d dropout3d alphadropout featurealphadropout",
    "hardtanh rrelu threshold",
)
_FLAG_POSITIONS = {name: position for position, group in enumerate(_BY_POSITION) for name in group.split()}


def candidates(site: WriteSite) -> Iterator[Candidate]:
    off = chain(switch_off_keys(site), switch_off(site))
    if site.at == site.flag:  # a subclass of Sequential runs the layer, and no line has the tensor in hand
        return off
    return ladder(site, off, is_flag=True)


def switch_off_keys(site: WriteSite) -> Iterator[Candidate]:
    """Always as `false`: YAML 1.2 reads `no` and `off` as strings, which are true."""
    if site.keys:
        spelt = ((key, "False" if key.text == "True" else "false") for key in site.keys)
        change = tuple(edits.Edit(key.path, key.start, key.start + len(key.text), off) for key, off in spelt)
        places = " and ".join(dict.fromkeys(f"{key.path.name}:{key.line}" for key in site.keys))
        yield Candidate(Kind.OUT_OF_PLACE, f"Set the flag to `false` at {places}", change)


def switch_off(site: WriteSite) -> Iterator[Candidate]:
    """Sets `inplace` to False where it is given."""
    setter = site.flag or site.at
    value = _flag_value(setter, is_function=site.flag is None)
    spread = names.keyword(setter, None)
    if value is not None:
        change = (edits.replace(value, "False"),)
    elif site.flag and len(spread) == 1:
        change = (edits.replace(spread[0], f'{{**{edits.as_operand(spread[0])}, "inplace": False}}'),)
    else:
        return
    title = f"Use {quoted(edits.applied(setter, change))}"
    if isinstance(site.at.node, ast.Call):
        yield from keeping_result(site, change, targets.written(site)[:1], title)
    else:
        yield Candidate(Kind.OUT_OF_PLACE, title, change)


def _flag_value(setter: Place, is_function: bool) -> Place | None:
    match setter.node:
        case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
            return setter.at(value)
        case ast.Call(args=[_, ast.Constant(value="inplace"), value]):  # setattr
            return setter.at(value)
        case ast.Call(args=arguments):
            if by_name := names.keyword(setter, "inplace"):
                return by_name[0]
            if any(isinstance(argument, ast.Starred) for argument in arguments):
                return None
            name = names.callee(setter.node).lower().replace("_", "")
            if name in _FLAG_POSITIONS:
                # A function takes the input first, and the dropouts and rrelu also take `training` before the flag.
                position = _FLAG_POSITIONS[name] + (1 + ("dropout" in name or name == "rrelu") if is_function else 0)
                return next(map(setter.at, arguments[position:]), None)
            # A layer class under another name, such as `act_layer(True)`.
            return next((flag for flag in map(setter.at, arguments[-1:]) if _is_true(flag) and not is_function), None)
    return None


def _is_true(place: Place) -> bool:
    return isinstance(place.node, ast.Constant) and place.node.value in (True, 1)


RULE = Rule(
    code="IPF002",
    name="inplace-flag",
    summary="A layer or function with `inplace=True` overwrites a tensor that backward needs.",
    explanation="""
        Activations and dropouts with `inplace=True` write into their input. That fails if the operation before them
        saved its result, or if another branch saved the same input. The finding names the line that runs the layer,
        and also the line that makes it in-place.
    """,
    example="""
         import torch
         from torch import nn

         model = nn.Sequential(
             nn.Linear(4, 4),
             nn.ReLU(inplace=True),
        -    nn.Dropout(0.5, inplace=True),
        +    nn.Dropout(0.5, inplace=False),
         )
         model(torch.randn(2, 4)).sum().backward()
    """,
    repairs="""
        The flag is switched off where it is given: by keyword, by position, as an attribute, or among the
        `**kwargs` that carry it. A call whose result was dropped is assigned. The flag stays on where a
        skip connection depends on it, as in a pre-activation block, and the layer is then given a copy.
        One that comes from a YAML or JSON file is switched off there, if the key has no other reader.
        A flag inside an installed model is switched off after the line that builds the model.
    """,
    candidates=candidates,
)
