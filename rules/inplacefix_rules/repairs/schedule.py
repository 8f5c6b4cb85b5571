"""Where a write stands among the statements of a training step."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from inplacefix_rules.site import WriteSite
from inplacefix_rules.syntax import names
from inplacefix_rules.syntax.place import FUNCTIONS, Place

PREPARES_A_STEP = names.words("clip_grad_norm_ clip_grad_value_ clip_grad_norm unscale_")
_JUMPS = (ast.Return, ast.Break, ast.Continue, ast.Yield, ast.YieldFrom)
_PREPARES = re.compile(r"unscale|(clip|clamp).*grad|grad.*(clip|clamp)")
_FREEZES = re.compile(r"requires_grad|freeze|toggle")
_WEIGHT_COPY = re.compile(r"(soft|hard|moving)_?(update|average)|(update|sync)\w*_(targ|ema)|target\w*_update|polyak")


@dataclass(frozen=True)
class Schedule:
    """The sibling statements that lead to the write and to the backward which it spoils."""

    block: list[Place]
    write: int
    backward: int

    @classmethod
    def of(cls, site: WriteSite) -> Schedule | None:
        # Two calls of one helper look alike inside it, so the frames that share their callers go first.
        pairs = [(write, backward) for write in reversed(site.frames) for backward in reversed(site.backward)]
        pairs = [(write, backward) for write, backward in pairs if write != backward]
        pairs.sort(key=lambda pair: _path_to(pair[0], site.frames) != _path_to(pair[1], site.backward))
        return next(filter(None, (cls._between(*pair) for pair in pairs)), None)

    @classmethod
    def _between(cls, write: Place, backward: Place) -> Schedule | None:
        if write.scope != backward.scope:
            return None
        for statement in outwards(write):
            block = statement.block
            if holding := [index for index, other in enumerate(block) if other.contains(backward)]:
                return cls(block, block.index(statement), holding[0])
        return None

    @property
    def spans_iterations(self) -> bool:
        """The backward that fails belongs to a later pass than the write."""
        return self.backward <= self.write


def outwards(place: Place) -> Iterator[Place]:
    """Its statement, and those around that within its scope."""
    return takewhile(lambda statement: statement != place.scope, (place.statement, *place.statement.ancestors()))


def _path_to(frame: Place, frames: tuple[Place, ...]) -> tuple[Place, ...]:
    return frames[: frames.index(frame)]


def calls_in(statement: Place) -> set[str]:
    return {names.callee(node) for node in ast.walk(statement.node) if isinstance(node, ast.Call)}


def calls_behind(statement: Place) -> set[str]:
    return {names.callee(node) for node in _code_behind(statement) if isinstance(node, ast.Call)}


def _code_behind(statement: Place) -> Iterator[ast.AST]:
    """Its nodes, and those in the functions of its file that it leads to."""
    functions = [node for node in statement.source.parents if isinstance(node, FUNCTIONS)]
    found, pending = set[str](), [statement.node]
    while pending:
        yield from (nodes := list(ast.walk(pending.pop())))
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        own = {
            names.callee(call) for call in calls if names.dotted(getattr(call.func, "value", None)) in (None, "self")
        }
        pending += [function for function in functions if function.name in own - found]
        found |= own


def prepares_gradients(statement: Place) -> bool:
    """A guess. It unscales or clips them, after which none may be added before their step."""
    for node in _code_behind(statement):
        match node:
            case ast.Call() if _PREPARES.search(names.callee(node)):
                return True
            case ast.Call(func=ast.Attribute(value=written, attr=attr)) if attr.endswith("_") and attr != "zero_":
                pass
            case ast.AugAssign(target=written) | ast.Assign(targets=[written], value=ast.Call() | ast.BinOp()):
                pass
            case _:
                continue
        if "grad" in (names.dotted(written) or "").split(".")[1:]:
            return True
    return False


def freezes_weights(statement: Place) -> bool:
    """A guess. A frozen weight gets no gradient, even from a forward that ran before."""
    for node in _code_behind(statement):
        match node:
            case ast.Assign(targets=[ast.Attribute(attr="requires_grad")], value=value):
                flags = [value]
            case ast.Call(args=args) if _FREEZES.search(name := names.callee(node)):
                flags = args[-1:] if args or name == "requires_grad_" else [node]
                flags = [each.value for each in node.keywords] or flags
            case _:
                continue
        if any(getattr(flag, "value", None) is not True for flag in flags):
            return True
    return False


def writes_weights(statement: Place) -> bool:
    """A guess. Weight clipping and the update of a target network are meant to follow the step."""
    calls = calls_behind(statement) - PREPARES_A_STEP - {"requires_grad_"}
    return any(name.endswith("_") or name == "load_state_dict" or _WEIGHT_COPY.search(name) for name in calls)


def jumps(*statements: Place) -> bool:
    return any(isinstance(node, _JUMPS) for each in statements for node in ast.walk(each.node))


def stepped_by(statement: Place) -> Place | None:
    """The optimizer in `optimizer.step()` or `scaler.step(optimizer)`."""
    for place in statement.walk():
        if isinstance(place.node, ast.Call) and names.callee(place.node) == "step":
            scaled = place.node.args and "scale" in place.text.partition(".step")[0].lower()
            return place.at(place.node.args[0]) if scaled else names.receiver(place)
    return None


def share_weights(one: Place, other: Place) -> bool:
    """Whether the file builds two optimizers from the parameters of the same network, or of a part of it."""
    ours, theirs = networks_of(one), networks_of(other)
    return one.text != other.text and any(a.startswith(b) or b.startswith(a) for a in ours for b in theirs)


def networks_of(optimizer: Place) -> set[str]:
    """Those that its file builds it from, each with a dot at the end."""
    built = (node for node in optimizer.source.parents if isinstance(node, ast.Assign))
    values = (node.value for node in built if names.dotted(node.targets[0]) == optimizer.text)
    given = (name for value in values for name in names.names_in(value, ast.Load))
    return {name.removesuffix("parameters") for name in given if name.endswith(".parameters")}


def feeds_one_optimizer(backward: Place) -> bool:
    """Whether just one steps on its gradients. An encoder and a decoder may have one each."""
    later = (each for outer in outwards(backward) for each in outer.block[outer.block.index(outer) + 1 :])
    stepping: set[str] = set()
    for statement in later:
        if stepping and "backward" in calls_in(statement):
            break
        calls = (each for each in statement.walk() if names.callee(each.node) == "step")
        stepping |= {found.text for found in map(stepped_by, calls) if found and "sched" not in found.text}
    return len(stepping) == 1


def next_optimizer(backward: Place) -> Place | None:
    """The optimizer that consumes the gradients of a backward call, going by the statements after it."""
    for statement in outwards(backward):
        block = statement.block
        for later in block[block.index(statement) + 1 :]:
            if optimizer := stepped_by(later):
                return optimizer
    return None
