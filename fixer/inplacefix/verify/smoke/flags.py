"""`--model` and `--input`: read into a request, and written from a plan as the line to try."""

from __future__ import annotations

import ast
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from inplacefix.errors import UsageError
from inplacefix.probe.smoke.shapes import expression_tree
from inplacefix.probe.syntax import literal
from inplacefix.probe.wire.plans import VARARGS, Plan, Request, as_arguments
from inplacefix.sources.workspace import Workspace

RUN_HINT = "--run 'YOUR TRAINING COMMAND'"
_MODEL = re.compile(r"\s*((?:[A-Za-z]:)?[^:()]+):(.+)", re.DOTALL)
_MODEL_FORM = "write it as 'pkg.mod:Net(3, width=8)' or 'path/to/file.py:Net'"


def model_request(text: str, workspace: Workspace) -> Request:
    found = _MODEL.fullmatch(text)
    if found is None:
        raise UsageError(f"--model {text!r} names no module: {_MODEL_FORM}")
    file, expression = str(_file_of(found[1].strip(), workspace)), found[2].strip()
    tree = _parse("--model", text, expression, _MODEL_FORM)
    if isinstance(tree, ast.Name):
        return Request(Plan(file, tree.id, settings={}))
    while isinstance(tree, ast.Attribute) or (isinstance(tree, ast.Subscript) and _is_number(tree.slice)):
        tree = tree.value
    model, bracket, member = expression.rpartition(")")
    if isinstance(tree, ast.Call):
        return Request(Plan(file, model + bracket, member=member), given_model=True)
    return Request(Plan(file, expression), given_model=True)


def parse_inputs(texts: Sequence[str]) -> dict[str, str]:
    inputs: dict[str, str] = {}
    for text in texts:
        name, equals, value = map(str.strip, text.partition("="))
        if not (equals and name.isidentifier()) or value.startswith("="):
            name, value = "", text.strip()
        _parse("--input", text, value, "write it as 2x3x64x64, 2x40:int64:0..29, mask=2x5:bool or a Python value")
        if name in inputs:
            raise UsageError(f"--input {name} is given twice")
        inputs[name or f"{VARARGS}{len(inputs)}"] = value
    return inputs


def with_inputs(request: Request, inputs: dict[str, str]) -> Request:
    if not inputs:
        return request
    return replace(request, plan=replace(request.plan, inputs=inputs), wanted_inputs={}, given_inputs=True)


def line_to_try(plan: Plan | None, workspace: Workspace, has_failed: bool = False) -> str:
    """A whole command with the plan's arguments; or, if those have failed, with blanks for the user's own."""
    command = ["inplacefix", "apply", _shown(workspace.files[0] if len(workspace.files) == 1 else workspace.root)]
    if plan is None or plan.title:
        return f"{shlex.join(command)} {RUN_HINT}"
    if has_failed:
        settings = plan.settings and dict.fromkeys(plan.settings, "VALUE")
        plan = replace(plan, settings=settings, inputs=dict.fromkeys(plan.inputs, "SHAPE"), fields={})
        if not (plan.settings or plan.inputs):
            return f"{shlex.join(command)} {RUN_HINT}"
    command += ["--model", f"{_shown(Path(plan.file))}:{plan.model_flag()}"]
    command += [word for text in as_arguments(plan.inputs) for word in ("--input", text)]
    return " ".join(map(_quoted, command))


def _is_number(node: ast.expr) -> bool:
    return type(literal(node.operand if isinstance(node, ast.UnaryOp) else node)) is int


def _quoted(word: str) -> str:
    """Double quotes read better around a word that holds single ones."""
    return f'"{word}"' if "'" in word and not re.search(r'["$`\\!]', word) else shlex.quote(word)


def _shown(path: Path) -> str:
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else str(path)


def _parse(flag: str, text: str, expression: str, form: str) -> ast.expr:
    try:
        return expression_tree(expression)
    except SyntaxError:
        raise UsageError(f"{flag} {text!r} cannot be read: {form}") from None
    except ValueError as error:
        raise UsageError(f"{flag} {text!r}: {error}") from None


def _file_of(module: str, workspace: Workspace) -> Path:
    if module.endswith((".py", ".ipynb")):
        endings = [Path(module)]
    else:
        stem = module.replace(".", "/")
        endings = [Path(f"{stem}.py"), Path(stem, "__init__.py")]
    for folder in (Path.cwd(), *workspace.import_roots):
        for ending in endings:
            if (folder / ending).is_file():
                return (folder / ending).resolve()
    # The script's own folder is an import root too, and it can be anywhere.
    files = [file for file in workspace.project_files if any(file.parts[-len(e.parts) :] == e.parts for e in endings)]
    if len(files) > 1:
        raise UsageError(f"--model: {module} could be {' or '.join(map(_shown, files[:4]))}; give the file's path")
    if not files:
        raise UsageError(f"--model: there is no {endings[0]} under {_shown(workspace.root)}; {_MODEL_FORM}")
    return files[0]
