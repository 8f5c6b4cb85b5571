"""Keeps typer from importing pydantic, which takes as long as a small `check`, where there is nothing to validate."""

from typing import Any

from typer.core import TyperGroup


class QuickGroup(TyperGroup):
    """Should typer stop asking for `get_runtime_param`, it calls the same parsers itself, and is only slower."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for command in (self, *self.commands.values()):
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
        return list(map(parse, value)) if param.type_descriptor.is_list else parse(value)
