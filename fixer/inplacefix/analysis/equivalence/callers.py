"""Whether the passes have been through every call of a function or a layer. What was not seen is no evidence."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from inplacefix.analysis.equivalence.changes import Change
from inplacefix.analysis.equivalence.outcomes import Observed
from inplacefix.analysis.equivalence.routes import lines_of
from inplacefix.analysis.equivalence.trail import Callee
from inplacefix.index.mentions import Mentions
from inplacefix.index.scanning import Mention, Use, Way
from inplacefix.index.syntax import Nodes, last_name, tree_of
from inplacefix.sources.roots import is_package
from inplacefix.sources.workspace import Workspace


def is_public(callee: Callee) -> bool:
    names = (callee.owner or "", "" if callee.is_layer else callee.name)
    is_hidden = callee.is_nested or any(name.startswith("_") for name in names)
    return callee.path is not None and not is_hidden and is_package(callee.path.parent)


def never_passed(workspace: Workspace, mentions: Mentions, path: Path, name: str) -> frozenset[str]:
    """The optional parameters of a class's constructor for which no line of the project gives an argument."""
    classes = [each for each in Nodes(tree_of(workspace.source(path))).of(ast.ClassDef) if each.name == name]
    inits = [
        node for each in classes for node in each.body if isinstance(node, ast.FunctionDef) and node.name == "__init__"
    ]
    if len(inits) != 1 or classes[0].decorator_list:
        return frozenset()
    positional = [each.arg for each in inits[0].args.args[1:]]
    left = {*positional[len(positional) - len(inits[0].args.defaults) :], *(a.arg for a in inits[0].args.kwonlyargs)}
    for mention in mentions.of(name):
        if mention.use not in (Use.CALL, Use.BASE):
            return frozenset()
        nodes = Nodes(tree_of(workspace.source(mention.path)))
        calls = [each for each in nodes.of(ast.Call) if last_name(each) == name]
        for heir in (each for each in nodes.of(ast.ClassDef) if name in map(last_name, each.bases)):
            if not (own := [each for each in Nodes(heir).of(ast.Call) if last_name(each) == "__init__"]):
                return frozenset()
            calls += own
        for call in calls:
            if any(isinstance(each, ast.Starred) for each in call.args) or not all(each.arg for each in call.keywords):
                return frozenset()
            left -= {*positional[: len(call.args)], *(each.arg for each in call.keywords)}
    return frozenset(left)


class Callers:
    def __init__(self, mentions: Mentions, outcomes: Sequence[Observed], changes: Collection[Change]) -> None:
        self.calls = {call for each in outcomes for call in each.calls}
        self._mentions = mentions
        self._edited = frozenset(name for change in changes for name in change.definitions or ())
        is_shared = any(call.callee.is_shared for call in self.calls)
        self._is_anywhere = is_shared or any(change.definitions is None for change in changes)
        self._visited = lines_of({lines for each in outcomes for lines in each.reached})
        self._blind = {place for each in outcomes for place in each.blind}
        self._handed_over = {name for each in outcomes for name in each.handed_over}
        self._called = {(call.callee.owner, call.callee.name) for call in self.calls if not call.is_invented}

    def unknown(self, callee: Callee) -> str | None:
        """Why it may have a caller that no pass has been through."""
        if callee.path and not callee.is_nested:
            if is_public(callee):
                return "it is public in a package"
            if (callee.owner, callee.name) not in self._called and callee.name != "forward":
                return "nothing in the project is seen to call it"
        reason = self.unknown_in_project(callee)
        if reason is None and callee.path and not (callee.holders or (callee.owner, callee.name) in self._called):
            return "nothing in the project is seen to call it"
        return reason

    def unknown_in_project(self, callee: Callee) -> str | None:
        return next(self._reasons(callee), None)

    def was_followed(self, mention: Mention, name: str = "") -> bool:
        place = mention.path, mention.line
        return place in self._visited and self._blind.isdisjoint([(*place, ""), (*place, name)])

    def can_get_the_model(self, mention: Mention) -> bool:
        return self._is_anywhere or self._mentions.can_meet(mention, self._edited)

    def _reasons(self, callee: Callee) -> Iterator[str]:
        if callee.is_shared:
            yield "a decorator, a base class or a global variable can hand it to anyone"
        is_bare = any(not holder.attribute for holder in callee.holders) and "Sequential" in self._handed_over
        is_own = callee.path is not None or callee.is_given or not callee.holders
        if is_bare or (is_own and callee.owner in self._handed_over) or callee.name in self._handed_over:
            yield "it reaches code that was not followed"
        if callee.path:
            yield from self._by_name(callee)
        for holder in callee.holders:
            for mention in self._mentions.of(holder.attribute) if holder.attribute else ():
                is_meant = mention.is_attribute is not False and mention.own_class in (None, *holder.classes)
                is_meant &= mention.use is not Use.REPLACE
                is_whole = holder.is_container and mention.use is Use.CALL
                if is_meant and not is_whole and not self.was_followed(mention, holder.attribute):
                    yield f"the use of `{holder.attribute}` at {mention} was not followed"
        classes = {callee.owner, *(name for holder in callee.holders for name in holder.classes)}
        for way, at in self._mentions.ways:
            if way is Way.LAYER and callee.owner and at.own_class in (None, *classes) and not self.was_followed(at):
                yield from [f"{at} calls layers that it finds by itself"] if self.can_get_the_model(at) else []
            elif (way in (Way.DEFINITION, Way.TARGET) and callee.path and not callee.is_nested) or (
                way is Way.DEFINITION and callee.is_given
            ):
                yield f"{at} looks code up by a computed name"
            elif way is Way.PICKLE and callee.path and callee.owner:
                yield f"{at} loads a whole model"

    def _by_name(self, callee: Callee) -> Iterator[str]:
        name = str(callee)
        if not name.isidentifier():
            yield "it has no name by which its callers could be found"
        is_method = callee.owner is not None and not callee.is_layer
        for mention in self._mentions.of(name):
            if mention.use in (Use.BASE, Use.REPLACE) or (is_method and mention.is_attribute is False):
                continue
            if mention.use is Use.OTHER or not self.was_followed(mention, name):
                yield f"the use of `{name}` at {mention} was not followed"
