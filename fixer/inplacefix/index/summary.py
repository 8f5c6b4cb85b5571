"""What is worth keeping of a file's syntax tree: its definitions, and the lines that write or train."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakKeyDictionary

from inplacefix.index import sites
from inplacefix.index.syntax import Nodes, constant, last_name, owner_name, root_name, tree_of
from inplacefix.sources.source_file import SourceFile, UnreadableSource

_TRAINING_SPELLINGS = ("backward", "Trainer", "fit", "training_step", "optim", "grad")
_SUMMARIES: WeakKeyDictionary[SourceFile, FileSummary] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False, slots=True)
class Definition:
    """A class or function at the top of a file."""

    path: Path
    name: str
    lines: range
    is_class: bool
    bases: tuple[str, ...]  # as written
    methods: tuple[str, ...]
    parameters: tuple[str, ...]  # the positional ones; of a class, its constructor's after `self`
    required: tuple[str, ...]  # the parameters without a default
    registered_as: tuple[str, ...]  # its name and the strings in its decorator, if that seems to register it
    names: tuple[str, ...]  # its identifiers, those that it hands to `getattr`, and what the tables among them hold
    returns_value: bool
    writes: bool
    sets_flag: bool
    starts_backward: bool
    cuts_layers: bool  # it deletes an attribute of `self`, or calls a slice of one


@dataclass
class FileSummary:
    """Lines are in order. A file that cannot be parsed has no definitions and no writes, and may train."""

    definitions: list[Definition] = field(default_factory=list)
    write_lines: list[int] = field(default_factory=list)
    backward_lines: list[int] = field(default_factory=list)
    # Those that start a backward or unfreeze a tensor. Line 0, which nothing reaches, is training out of sight.
    training_lines: tuple[int, ...] = ()
    mentions_training: bool = False  # it names a backward, an optimizer or a framework's trainer
    called: frozenset[str] = frozenset()  # the last names of what it calls; `self.name` too, for its own methods
    # The other globals that a statement assigns, fills or renames, each with the names in that statement.
    variables: list[tuple[str, tuple[str, ...]]] = field(default_factory=list)

    def leading_to(self, names: Set[str]) -> set[str]:
        """Its globals that have or mention one of these names, directly or not."""
        uses = [*self.variables, *((each.name, each.names) for each in self.definitions)]
        found = {name for name, _ in uses if name in names}
        while names := {name for name, mentioned in uses if not names.isdisjoint(mentioned)} - found:
            found |= names
        return found

    def used_by(self, names: Set[str]) -> set[str]:
        """These names, and all that its globals among them mention, directly or not."""
        uses = [*self.variables, *((each.name, each.names) for each in self.definitions)]
        found = set(names)
        while names := {each for name, mentioned in uses if name in names for each in mentioned} - found:
            found |= names
        return found


def summary_of(source: SourceFile) -> FileSummary:
    """Made once for each version of a file."""
    if source not in _SUMMARIES:
        try:
            _SUMMARIES[source] = _summarise(source.path, tree_of(source))
        except UnreadableSource:
            _SUMMARIES[source] = FileSummary(training_lines=(0,))
    return _SUMMARIES[source]


def spells_training(text: str) -> bool:
    """A file for which this is false need not be parsed to learn that it does not train."""
    return any(part in text for part in _TRAINING_SPELLINGS)


def _summarise(path: Path, tree: ast.Module) -> FileSummary:
    summary, training, called, mentioned = FileSummary(), set[int](), set[str](), set[str]()
    tables = _tables(tree)
    for statement in tree.body:
        nodes = Nodes(statement)
        names = nodes.names()
        writes = sorted(set(sites.write_lines(nodes, names)))
        may_train = spells_training(" ".join(names))
        backwards = sorted(sites.backward_lines(nodes)) if may_train else []
        training.update(backwards, sites.unfreezing_lines(nodes) if may_train else ())
        functions = [call.func for call in nodes.of(ast.Call)]
        called.update(map(last_name, functions))
        called.update(f"self.{last_name(each)}" for each in functions if owner_name(each) == "self")
        mentioned |= names
        names |= {
            str(constant(call.args[1])) for call in nodes.of(ast.Call) if call.args[1:] and last_name(call) == "getattr"
        }
        summary.write_lines += writes
        summary.backward_lines += backwards
        if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
            names.update(*(tables[name] for name in names & tables.keys()))
            summary.definitions.append(_definition(path, statement, nodes, names, bool(writes), bool(backwards)))
        else:
            summary.variables += _variables(nodes, tuple(names))
    has_framework = "fit" in called or any(name.endswith("Trainer") for name in mentioned)
    has_step = any("training_step" in name for name in mentioned)
    is_out_of_sight = has_step or (has_framework and not training)
    summary.training_lines = (0,) * is_out_of_sight + tuple(sorted(training))
    summary.mentions_training = (
        has_framework or has_step or "optim" in mentioned or any(name.endswith("backward") for name in mentioned)
    )
    summary.called = frozenset(called)
    return summary


def _variables(nodes: Nodes, names: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    yield from ((each.asname, (each.name,)) for each in nodes.of(ast.alias) if each.asname)
    filled = [root_name(each.value) for each in nodes.of(ast.Subscript) if type(each.ctx) is ast.Store]
    assigned = [each.id for each in nodes.of(ast.Name) if type(each.ctx) is ast.Store]
    nested = [each.name for each in nodes.of(ast.ClassDef)] + [each.name for each in nodes.of(ast.FunctionDef)]
    yield from ((name, names) for name in {*filled, *assigned, *nested})


def _tables(tree: ast.Module) -> dict[str, set[str]]:
    """The names in each global such as `BLOCKS = {"basic": BasicBlock}`."""
    return {
        last_name(each.targets[0]): {item.id for item in each.value.values if isinstance(item, ast.Name)}
        for each in tree.body
        if isinstance(each, ast.Assign) and isinstance(each.value, ast.Dict)
    }


def _definition(
    path: Path, node: ast.FunctionDef | ast.ClassDef, nodes: Nodes, names: set[str], writes: bool, starts_backward: bool
) -> Definition:
    is_class = isinstance(node, ast.ClassDef)
    methods = {each.name: each for each in node.body if is_class and isinstance(each, ast.FunctionDef)}
    function = node if isinstance(node, ast.FunctionDef) else methods.get("__init__")
    parameters, required = _parameters(function.args, skipped=is_class) if function else ((), ())
    registering = [each for each in map(Nodes, node.decorator_list) if "egist" in " ".join(each.names())]
    deleted = [target for each in nodes.of(ast.Delete) for target in each.targets]
    items = (call.func for call in nodes.of(ast.Call) if type(call.func) is ast.Subscript)
    sliced = [item.value for item in items if isinstance(item.slice, ast.Slice)]
    return Definition(
        path,
        node.name,
        lines=range(node.lineno, (node.end_lineno or node.lineno) + 1),
        is_class=is_class,
        bases=tuple(map(ast.unparse, getattr(node, "bases", ()))),
        methods=tuple(methods),
        parameters=parameters,
        required=required,
        registered_as=tuple(key for each in registering for key in (node.name, *each.strings())),
        names=tuple(names),
        returns_value=any(each.value for each in nodes.of(ast.Return)),
        writes=writes,
        sets_flag=writes and sites.sets_flag(nodes, names),
        starts_backward=starts_backward,
        cuts_layers=any(owner_name(each) == "self" for each in (*deleted, *sliced)),
    )


def _parameters(arguments: ast.arguments, skipped: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The positional ones, and the required ones."""
    positional = tuple(each.arg for each in arguments.posonlyargs + arguments.args)[skipped:]
    named = (each.arg for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not default)
    return positional, (*positional[: max(len(positional) - len(arguments.defaults), 0)], *named)
