"""Whether the passes have been through every reader of an edited key. A reader has to spell the key, or its table."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from inplacefix.analysis.equivalence.trail import Line
from inplacefix.index.configuration import Scalar, table_of
from inplacefix.index.syntax import Nodes, has_word, last_name, owner_name, tree_of
from inplacefix.sources.source_file import SourceFile, UnreadableSource
from inplacefix.sources.workspace import Workspace

_REFERENCE = re.compile(r"\$\{(?:[\w.]+:)?\s*(?P<dots>\.*)(?P<path>[\w.\[\]]+)")


class EditedKeys:
    """Those of one file whose values an edit changes."""

    def __init__(self, patched: Workspace, source: SourceFile) -> None:
        self._workspace = patched
        self._keys: set[tuple[str, str, bool]] = set()  # each table's name, its key, and whether it describes a layer
        self._above = set(source.path.relative_to(patched.root).parent.parts)  # Hydra names a table after its folder
        self._differs: dict[int, bool] = {}  # of each table and value, which an alias or a merge may bring up again
        self._is_shared = False
        self._source = source
        self._compare(table_of(source.original), table_of(source), "")
        self._folder = source.path.parent.name

    def _compare(self, old: object, new: object, name: str) -> bool:
        if id(old) in self._differs:
            self._is_shared |= self._differs[id(old)]
        elif isinstance(old, Scalar) and isinstance(new, Scalar):
            self._differs[id(old)] = old.value != new.value
            self._is_shared |= old.value != new.value and self._source.text[new.start] == "*"
        elif isinstance(old, dict | list) and isinstance(new, type(old)):
            is_table = isinstance(old, dict)
            self._differs[id(old)] = False
            self._is_shared |= is_table and list(old) != list(new)
            for key in () if self._is_shared else old if is_table else range(len(old)):
                if self._compare(old[key], new[key], inner := str(key) if is_table else name):
                    self._differs[id(old)] = True
                    if isinstance(old[key], Scalar):
                        self._keys.add((name, inner, is_table and "_target_" in old))
                    else:
                        self._above.add(inner)
        return self._differs.get(id(old), False)

    def unfollowed_readers(self, visited: Collection[Line]) -> Iterator[str]:
        """`visited` holds the lines that ran with this file's values."""
        yield from ["an alias or a merge gives the value to another key too"] if self._is_shared else ()
        yield from self._references()
        yield from self._other_loaders(visited)
        for table, key, is_layer in sorted(self._keys):
            table = table or self._folder
            if not is_layer:
                yield from self._uses({key, "inplace"}, visited, only_as="inplace")
            is_spelt = is_layer or any(self._reads({key}, with_variables=False))
            yield from self._uses({table}, visited, only_as="" if is_spelt else None)  # it travels with its table

    def _other_loaders(self, visited: Collection[Line]) -> Iterator[str]:
        """A script that is told which file to load may go through all its tables without naming one."""
        readers = {"yaml", "OmegaConf", *["json"] * (self._source.path.suffix == ".json")}
        for source in self._workspace.readable((*self._workspace.project_files, *self._workspace.ignored_files)):
            with suppress(UnreadableSource):  # `_reads` objects to such a file
                for call in Nodes(tree_of(source)).of(ast.Call) if "load" in source.text else ():
                    name = last_name(call)
                    is_loader = name in ("safe_load", "full_load") or (
                        "load" in name and owner_name(call.func) in readers
                    )
                    if is_loader and (source.path, call.lineno) not in visited:
                        yield f"{source.path.name}:{call.lineno} may load the file too, and was not followed"

    def _references(self) -> Iterator[str]:
        for source in self._workspace.readable(self._workspace.configuration_files):
            for found in _REFERENCE.finditer(source.text):
                *outer, last = re.findall(r"\w+", found["path"]) or [""]
                is_key = any(
                    last == key and (outer[-1] in (table, self._folder) if outer else found["dots"] or not table)
                    for table, key, _ in self._keys
                )
                if is_key or last in self._above:
                    yield f"{source.path.name}:{source.line_at(found.start())} refers to the key too"

    def _uses(self, names: set[str], visited: Collection[Line], only_as: str | None) -> Iterator[str]:
        """`only_as`, unless empty, is the one keyword that may take the value: a variable would hide its readers."""
        for line, keyword in self._reads(names, with_variables=only_as != ""):
            if line not in visited or (only_as != "" and keyword != only_as):
                yield f"{line[0].name}:{line[1]} may read the key too, in a way that was not followed"

    def _reads(self, names: set[str], with_variables: bool) -> Iterator[tuple[Line, str | None]]:
        """Each with the keyword that it is the value of: None for `**`, and "" for any other place."""
        for path in (*self._workspace.project_files, *self._workspace.ignored_files):
            try:
                source = self._workspace.source(path)
                nodes = list(ast.walk(tree_of(source))) if any(has_word(source.text, each) for each in names) else []
            except UnreadableSource:
                yield (path, 1), ""
                continue
            keywords = {id(node.value): node.arg for node in nodes if isinstance(node, ast.keyword)}
            called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
            for node in nodes:
                match node:
                    case ast.Attribute(value=ast.Name(id="self")) if not with_variables:
                        continue
                    case ast.Attribute(attr=name, ctx=ast.Load()) if id(node) not in called:
                        pass
                    case ast.Subscript(slice=ast.Constant(value=str(name)), ctx=ast.Load()):
                        pass
                    case ast.Call(args=args) if spelt := names.intersection(_strings(args)):
                        name = min(spelt)
                    case ast.Name(id=name, ctx=ast.Load()) if with_variables:
                        pass
                    case ast.arg(arg=name) if not with_variables:
                        pass
                    case _:
                        continue
                if name in names:
                    yield (path, node.lineno), keywords.get(id(node), "")


def _strings(args: list[ast.expr]) -> Iterator[str]:
    """As in `cfg.get("drop")` and `OmegaConf.select(cfg, "model.drop.inplace")`."""
    for each in args:
        yield from each.value.split(".") if isinstance(each, ast.Constant) and isinstance(each.value, str) else ()
