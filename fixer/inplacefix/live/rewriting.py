"""Chooses the changes to a live model that hold together, makes them, and words what is left."""

from __future__ import annotations

import copy
import inspect
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from inplacefix.analysis.equivalence.changes import change_between
from inplacefix.analysis.live.code import Written
from inplacefix.analysis.live.mirror import Variant
from inplacefix.analysis.live.proof import LiveModel, LiveWrites
from inplacefix.findings import Conflict, Form, TextEdit, Write
from inplacefix.live.classes import Revision, is_revised, revised
from inplacefix.probe.syntax import first_line
from inplacefix.repair.candidates import candidates, rungs
from inplacefix.repair.halving import holding
from inplacefix.repair.merging import Patch, edits_of
from inplacefix.repair.resolve import Resolver
from inplacefix.sources.workspace import Workspace
from inplacefix_rules.site import Candidate

_NO_EDIT = "no edit within the layers' own methods removes it"


@dataclass(frozen=True)
class _Alteration:
    """Switches off the flags of like layers, or edits one method."""

    about: str  # the key of its objection
    flags: frozenset[int] = frozenset()
    method: tuple[type, str] | None = None
    edits: frozenset[TextEdit] = frozenset()


def rewrite(model: Any) -> tuple[str, ...]:
    """Nothing is changed before all is decided. Returns a sentence for each write that stays."""
    limit = sys.getrecursionlimit()
    try:
        variant, left = _Rewriter(model).decide()
    except Exception as error:  # a gap in the analysis must not end the user's program, which may work as it is
        return (f"all of it, after an internal error (a bug in inplacefix): {type(error).__name__}: {error}",)
    finally:
        sys.setrecursionlimit(limit)
    layers = {id(layer): layer for layer in model.modules()}
    layers |= _unshare(model, {*variant.flags_off, *variant.classes})
    for key in variant.flags_off:
        layers[key].inplace = False
    for key, cls in variant.classes.items():
        object.__setattr__(layers[key], "__class__", cls)
    return left


def _unshare(model: Any, changing: set[int]) -> dict[int, Any]:
    """With `def __init__(self, act=nn.ReLU(True))`, all instances have one layer. This model gets a twin of it."""
    given: list[Any] = []
    for cls in {cls for layer in model.modules() for cls in type(layer).__mro__}:
        init: Any = inspect.unwrap(vars(cls).get("__init__", object))
        given += [*vars(cls).values(), *(getattr(init, "__defaults__", None) or ())]
        given += (getattr(init, "__kwdefaults__", None) or {}).values()
    shared = (
        each for value in given if issubclass(type(value), sys.modules["torch"].nn.Module) for each in value.modules()
    )
    twins = {id(each): copy.copy(each) for each in shared if not changing.isdisjoint(map(id, each.modules()))}
    for twin in twins.values():
        twin._modules = copy.copy(twin._modules)  # its parameters and hooks stay the same objects
    for layer in [twins.get(id(each), each) for each in model.modules()]:
        for name in [name for name, child in layer._modules.items() if id(child) in twins]:
            layer._modules[name] = twins[id(layer._modules[name])]
    return twins


class _Rewriter:
    def __init__(self, model: Any) -> None:
        self._model, self._live = model, LiveModel(model)
        self._names = {id(layer): name or type(layer).__name__ for name, layer in model.named_modules()}
        self._objections: dict[str, str] = {}
        self._methods: dict[tuple[type, str], Written] = {}

    def decide(self) -> tuple[Variant, tuple[str, ...]]:
        flags = self._flags()
        found = self._live.explore(self._variant(flags))
        options = self._options(found)
        everything = [*(each[0] for each in options if each), *flags]
        taken = everything if not everything or not self._objection(everything, everything) else []
        if not taken:
            for rank in range(max(map(len, options), default=0)):
                pending = [each[rank] for each in options if each[rank:] and not set(each) & set(taken)]
                taken += holding(pending, self._hold, taken)
            taken += holding(flags, self._hold, taken)
        variant = self._variant(taken)
        after = self._live.explore(variant) if found.conflicts or taken != everything else found
        return variant, tuple(dict.fromkeys(self._left([each for each in flags if each not in taken], after)))

    def _flags(self) -> list[_Alteration]:
        """Those in the same place of the same kind of block are judged as one."""
        groups: defaultdict[str, set[int]] = defaultdict(set)
        seen: set[int] = set()

        def visit(layer: Any, place: str) -> None:
            if id(layer) not in seen:
                seen.add(id(layer))
                if vars(layer).get("inplace") is True:
                    groups[f"{place}:{type(layer).__name__}"].add(id(layer))
                is_container = type(layer).__module__.startswith("torch.")
                for name, child in layer.named_children():
                    visit(child, f"{place if is_container else type(layer).__qualname__}.{name}")

        visit(self._model, "")
        return [_Alteration(place, frozenset(layers)) for place, layers in groups.items()]

    def _options(self, found: LiveWrites) -> list[list[_Alteration]]:
        """For each write, the rules' edits that lie within one method."""
        code = self._live.code
        for cls in dict.fromkeys(cls for layer in self._live.layers.values() for cls in type(layer).__mro__):
            members = () if is_revised(cls) or cls.__module__.startswith("torch.") else vars(cls).items()
            for name, member in members:
                if type(member) is FunctionType and (written := code.written(member)):
                    self._methods[cls, name] = written
        resolver = Resolver(code.workspace)
        resolver.editable = frozenset(code.texts)
        writes = found.writes | {key: conflict.write for key, conflict in found.conflicts.items()}
        return [list(self._edits(resolver, write, found.conflicts.get(key))) for key, write in writes.items()]

    def _edits(self, resolver: Resolver, write: Write, conflict: Conflict | None) -> Iterator[_Alteration]:
        proposed = candidates(resolver, conflict) if conflict else rungs(resolver, write, None)
        usable = [each for each in proposed if isinstance(each, Candidate) and not each.needs_run]
        # Nobody reads this code, so the form that also holds under autocast need not wait for the plainer one.
        for candidate in sorted(usable, key=lambda each: (each.is_guess, each.kind, -len(each.edits))):
            edits = edits_of([candidate])
            for method, written in self._methods.items():
                if all(self._is_within(edit, written) for edit in edits):
                    yield _Alteration(self._code_of(write), method=method, edits=edits)
                    break

    def _is_within(self, edit: TextEdit, written: Written) -> bool:
        if edit.path != written.path:
            return False
        line = self._live.code.workspace.source(edit.path).line_at(edit.start)
        return written.node.lineno < line <= (written.node.end_lineno or 0)

    def _hold(self, pending: Sequence[_Alteration], taken: Sequence[_Alteration]) -> bool:
        objection = self._objection([*taken, *pending], pending)
        if objection and len(pending) == 1:
            self._objections.setdefault(pending[0].about, objection)
        return not objection

    def _objection(self, alterations: Sequence[_Alteration], new: Sequence[_Alteration]) -> str | None:
        if any(self._edited(edits) is None for edits in _by_method(alterations).values()):
            return "it does not fit together with another edit"
        news = self._variant(new)
        return self._live.objection(self._variant(alterations), {*news.flags_off, *news.classes})

    def _edited(self, edits: set[TextEdit]) -> Workspace | None:
        original = self._live.code.workspace
        patch = Patch.of(original, edits)
        changed = patch.workspace.changed.items() if patch else ()
        captures = any(change_between(original.source(path), source).captured_name for path, source in changed)
        return patch.workspace if patch and not captures else None

    def _variant(self, alterations: Sequence[_Alteration]) -> Variant:
        revisions = [self._revision(method, edits) for method, edits in _by_method(alterations).items()]
        classes = {
            key: revised(type(layer), own)
            for key, layer in self._live.layers.items()
            if (own := tuple(each for each in revisions if each.owner in type(layer).__mro__))
        }
        return Variant(frozenset().union(*(each.flags for each in alterations)), classes)

    def _revision(self, method: tuple[type, str], edits: set[TextEdit]) -> Revision:
        """Its text is the one statement of the file that holds the method, on the same lines."""
        (path, _, top), edited = self._methods[method], self._edited(edits)
        assert edited
        source = edited.source(path)
        [last] = [each.end_lineno or 0 for each in source.tree.body if first_line(each) == first_line(top)]
        text = (
            "\n" * (first_line(top) - 1) + source.text[source.offset(first_line(top), 0) : source.offset(last + 1, 0)]
        )
        return Revision(*method, inspect.getsource(vars(method[0])[method[1]].__code__), text)

    def _code_of(self, write: Write) -> str:
        return self._live.code.workspace.source(write.at.path).line_text(write.at.line).strip()

    def _left(self, flags: Sequence[_Alteration], found: LiveWrites) -> Iterator[str]:
        for each in flags:
            yield f"`inplace=True` of {self._listed(each.flags)}: {self._objections[each.about]}"
        for write in (conflict.write for conflict in found.conflicts.values()):
            code, file = self._code_of(write), write.at.path.name.partition(", out of place")[0]
            if not (flags and write.form is Form.FLAG and "inplace" not in code):  # or a layer that is named above
                yield f"`{code}` at {file}:{write.at.line}: {self._objections.get(code, _NO_EDIT)}"
        if found.unread:
            yield f"the forward of {self._listed(found.unread)}: its source is missing, or is not the code that runs"

    def _listed(self, layers: frozenset[int] | set[int]) -> str:
        return ", ".join(name for key, name in self._names.items() if key in layers)


def _by_method(alterations: Sequence[_Alteration]) -> dict[tuple[type, str], set[TextEdit]]:
    edits: dict[tuple[type, str], set[TextEdit]] = {}
    for each in alterations:
        if each.method:
            edits.setdefault(each.method, set()).update(each.edits)
    return edits
