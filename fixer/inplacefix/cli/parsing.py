"""Keeps typer from importing pydantic, which takes as long as a small `check`, where there is nothing to validate."""

from typing import Any

import typer
from typer.core import TyperGroup

# This rests on typer's internals. Any other release calls the same parsers itself, and is only slower.
IS_KNOWN_TYPER = typer.__version__.startswith(("0.30.", "0.31."))


class QuickGroup(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for command in (self, *self.commands.values()) if IS_KNOWN_TYPER else ():
            for parameter in command.get_params(ctx):
                parameter.get_runtime_param = _DirectCoercion  # type: ignore[attr-defined]
        return super().parse_args(ctx, args)


class _DirectCoercion:
    """Calls a parameter's own `parser`. A value for one that has none is left to typer."""

    def coerce(self, value: Any, param: Any, ctx: object) -> object:
        if value is None:
            return None
        if (parse := param.type_descriptor.parameter_info.parser) is None:
            return type(param).get_runtime_param(param).coerce(value, param=param, ctx=ctx)
        return list(map(parse, value)) if param.multiple or param.nargs != 1 else parse(value)
