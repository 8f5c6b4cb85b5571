"""Hydra: the configuration that `hydra.main` composes, and the objects that `instantiate` builds from it."""

from __future__ import annotations

import posixpath
from contextlib import suppress

from inplacefix.analysis.interpreter import access, protocol
from inplacefix.analysis.interpreter.configuration import Files
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Value, argument, known
from inplacefix.analysis.interpreter.library import PROVIDED, External, first_argument, provides
from inplacefix.analysis.interpreter.natives import Decorator, Native
from inplacefix.analysis.interpreter.stdlib import Partial
from inplacefix.index.configuration import Scalar, Table

_MAX_DEPTH = 6


class _Overridden(Exception):
    """A defaults list replaces an earlier choice. That is not followed, so the configuration is unknown."""


def _main(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    folder, name = argument(args, kwargs, 0, "config_path") or ".", argument(args, kwargs, 1, "config_name")

    def decorate(frame: Frame, functions: Args, _: Kwargs) -> Value:
        def task(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
            files, table = Files(frame), None
            with suppress(_Overridden):
                table = None if args or kwargs or type(name) is not str else _composed(files, str(folder), name, "", 0)
            return protocol.call(frame, functions[0], [files.as_settings(table)] if table else args, kwargs)

        return Native("task", task)

    return Native("hydra.main", decorate)


PROVIDED["hydra.main"] = Decorator("hydra.main", _main)


def _composed(files: Files, root: str, name: str, package: str, depth: int) -> Table:
    """The file `name` with its defaults list, placed under `package`. Later entries win, and its own keys come last."""
    path = posixpath.join(root, f"{name.removesuffix('.yaml')}.yaml")
    own = dict(files.read(path)) if depth < _MAX_DEPTH else {}
    match files.sources[path].text.split(maxsplit=3) if own else ():
        case ["#", "@package", declared, *_] if declared != "_group_":
            package = declared.removeprefix("_global_").lstrip(".")
    listed = own.pop("defaults", None)
    entries = [each.value if isinstance(each, Scalar) else each for each in listed] if isinstance(listed, list) else []
    result: Table = {}
    for key in reversed(package.split(".")) if package else ():
        own = {key: own}
    for entry in entries if "_self_" in entries else [*entries, "_self_"]:
        if entry == "_self_":
            _merge(result, own)
            continue
        group, option = next(iter(entry.items())) if isinstance(entry, dict) and entry else posixpath.split(str(entry))
        if group.startswith("override ") and "hydra/" not in group:
            raise _Overridden
        group, _, renamed = group.rpartition(" ")[2].partition("@")
        inner = ".".join(filter(None, (package, renamed or group.strip("/").replace("/", "."))))
        file = posixpath.join(posixpath.dirname(name), group, str(option.value if type(option) is Scalar else option))
        _merge(result, _composed(files, root, file.lstrip("/"), "" if renamed == "_global_" else inner, depth + 1))
    return result


def _merge(table: Table, later: Table) -> None:
    for key, value in later.items():
        if isinstance(earlier := table.get(key), dict) and isinstance(value, dict):
            table[key] = earlier = dict(earlier)  # the files' own tables outlast the pass
            _merge(earlier, value)
        else:
            table[key] = value


@provides("hydra.utils.instantiate", "hydra.utils.call")
def _instantiate(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    config = first_argument(frame, args, kwargs)
    if not isinstance(config, dict) or not args:
        return External("hydra.utils.instantiate").call(frame, args, kwargs)
    return _built(frame, config | kwargs, args[1:])


def _built(frame: Frame, config: Value, args: Args = ()) -> Value:
    frame.state.work += isinstance(config, (list, dict))  # with YAML's aliases, a small file can be a vast tree
    if frame.state.exhausted:
        return frame.state.opaque("not built")
    if type(config) is list:
        return [_built(frame, each) for each in config]
    if type(config) is not dict:
        return config
    step, is_deep = frame.step, known(frame, config.get("_recursive_", True))
    values = {str(key): _built(frame, each) if is_deep else each for key, each in config.items()}
    target = known(frame, values.get("_target_"))
    if type(target) is not str:
        return values
    module, _, member = target.rpartition(".")
    callee = access.attribute(frame, frame.state.project.module(frame, module, 0, member=member), member)
    args = args or protocol.listed(frame, values.get("_args_"))
    keywords = {key: value for key, value in values.items() if not (key.startswith("_") and key.endswith("_"))}
    frame.step = step
    if known(frame, values.get("_partial_")):
        return Partial(callee, args, keywords, frame)
    built = protocol.call(frame, callee, args, keywords)
    frame.observer.chose(frame, built)  # the command line may put another layer in its place
    return built
