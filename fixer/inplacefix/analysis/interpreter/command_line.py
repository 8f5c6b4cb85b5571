"""`argparse`. Its options become settings that a replay may vary."""

from __future__ import annotations

from functools import cached_property

from inplacefix.analysis.interpreter.classes import Class, Instance
from inplacefix.analysis.interpreter.constants import MISSING, Missing
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Value
from inplacefix.analysis.interpreter.library import PROVIDED
from inplacefix.analysis.interpreter.stdlib import NAMESPACE
from inplacefix.analysis.interpreter.unknowns import Unknown, setting

_SWITCHES = {"store_true": False, "store_false": True}


class _Parser(Instance):
    @cached_property
    def defaults(self) -> dict[str, Value | Missing]:
        return {}


_PARSER = PROVIDED["argparse.ArgumentParser"] = Class("argparse.ArgumentParser", instance_type=_Parser)


@_PARSER.method("add_argument")
def _add_argument(frame: Frame, args: Args, kwargs: Kwargs) -> None:
    flags = [flag for flag in args[1:] if type(flag) is str]
    longest = next((flag for flag in flags if flag.startswith("--")), flags[0] if flags else "")
    name = kwargs.get("dest", longest.lstrip("-").replace("-", "_"))
    default = kwargs.get("default", _SWITCHES.get(str(kwargs.get("action")), MISSING))
    if type(name) is str and isinstance(args[0], _Parser):
        args[0].defaults[name] = default


@_PARSER.method("add_argument_group", "add_mutually_exclusive_group", "add_subparsers", "add_parser")
def _same_parser(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    return args[0]


@_PARSER.method("parse_args")
def _parse_args(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    frame.state.decisions.configured = True
    options = {}
    for name, default in args[0].defaults.items() if isinstance(args[0], _Parser) else ():
        value = MISSING if default is MISSING else setting(frame, f"--{name}", default)
        if value is MISSING:
            value = option = Unknown(hash(("option", name)))
            option.label = f"--{name}"
        options[name] = value
    return NAMESPACE.call(frame, (), options)


@_PARSER.method("parse_known_args")
def _parse_known_args(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    return (_parse_args(frame, args, kwargs), [])
