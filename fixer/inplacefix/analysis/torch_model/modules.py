"""`nn.Module` and its containers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, MutableSet, Set
from typing import TypeAlias, TypeGuard

from inplacefix.analysis.interpreter import access, protocol
from inplacefix.analysis.interpreter.classes import Class
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Object, Point, Value, argument, key_of, known
from inplacefix.analysis.interpreter.library import NEVER_READ, first_argument, provides
from inplacefix.analysis.interpreter.natives import NativeProperty
from inplacefix.analysis.interpreter.unknowns import Unknown
from inplacefix.analysis.torch_model import dtypes, views, writes
from inplacefix.analysis.torch_model.observer import observer_of
from inplacefix.analysis.torch_model.opaque import Opaque, tensor_of
from inplacefix.analysis.torch_model.tape import tape_of
from inplacefix.analysis.torch_model.tensor import ModuleBase, Tensor
from inplacefix.analysis.torch_model.writes import require_grad
from inplacefix.findings import Form, Role


class Module(ModuleBase):
    flag_site: Point | None = None  # where `inplace` was set
    hooks: tuple[tuple[bool, Value], ...] = ()  # each with whether it runs before the forward
    has_backward_hooks = False
    hooked_at: Point | None = None  # where the first of those was attached
    is_out_of_place = False  # `inplacefix.out_of_place` has had it
    buffer_names: tuple[str, ...] = ()

    def __init__(self, frame: Frame, cls: Class, built_with: tuple[Args, Kwargs] = ((), {})) -> None:
        super().__init__(frame, cls, built_with)
        self.attributes["training"] = True
        self.built_at: Point = (frame, frame.step)
        self.is_global = frame.state.loading > 0

    def took_keywords(self, names: Set[str], point: Point) -> None:
        if "inplace" in names and self.flag_site:
            self.flag_site = point

    def set(self, frame: Frame, name: str, value: Value) -> None:
        if type(value) is Opaque and not value.is_data and not value.is_sure:
            value.holder, value.name = self, value.name or name
        elif isinstance(value, Tensor):
            tape_of(frame).kept_tensors += 1
            previous = self.attributes.get(name)
            if name in self.buffer_names:
                value.role = value.role or Role.BUFFER
            elif getattr(previous, "role", None) is Role.PARAMETER and previous is not value and value.role is None:
                frame.observer.used("torch refuses a tensor in place of a parameter")
        elif name == "inplace":
            self.flag_site = (frame, frame.step)
        super().set(frame, name, value)

    def members(self) -> list[tuple[str, Value]]:
        """The submodules, unread ones too, in order."""
        return [
            (name, value) for name, value in self.attributes.items() if isinstance(value, Module) or _is_unread(value)
        ]

    def walk(self, prefix: str = "", seen: MutableSet[int] | None = None) -> Iterator[tuple[str, Module]]:
        seen = {id(self)} if seen is None else seen
        yield prefix, self
        for name, child in list(self.attributes.items()):
            if isinstance(child, Module) and id(child) not in seen:
                seen.add(id(child))
                yield from child.walk(f"{prefix}.{name}" if prefix else name, seen)

    def tensors(self, role: Role | None) -> list[tuple[str, Tensor]]:
        """The parameters or the buffers; or both, for None."""
        found: dict[int, tuple[str, Tensor]] = {}
        for prefix, module in self.walk():
            for name, value in module.attributes.items():
                if isinstance(value, Tensor):
                    kind = (
                        Role.BUFFER
                        if name in module.buffer_names
                        else not value.is_view and value.role is Role.PARAMETER and value.role
                    )
                elif _is_unread(value):
                    value, kind = value.parameter(), Role.PARAMETER
                else:
                    continue
                if kind and role in (None, kind):
                    found.setdefault(id(value), (f"{prefix}.{name}" if prefix else name, value))
        return list(found.values())


OnModule: TypeAlias = Callable[[Frame, Module, Args, Kwargs], Value]


class _Members(Object):
    """`module._modules`"""

    def __init__(self, module: Module) -> None:
        self._module = module

    def get(self, frame: Frame, name: str) -> Value:
        return access.attribute(frame, dict(self._module.members()), name)

    def item(self, frame: Frame, index: Value) -> Value:
        return access.item(frame, dict(self._module.members()), index)

    def set_item(self, frame: Frame, index: Value, value: Value) -> None:
        add_member(frame, self._module, index, value)

    def items(self, frame: Frame, count: int | None) -> list[Value]:
        return [name for name, _ in self._module.members()]

    def length(self, frame: Frame) -> Value:
        return len(self._module.members())

    def contains(self, frame: Frame, value: Value) -> Value:
        return access.has_key(frame, dict(self._module.members()), value)


def _is_unread(value: Value) -> TypeGuard[Opaque]:
    return (
        type(value) is Opaque
        and not value.is_sure
        and (value.is_module or value.weight is not None or (value.holder is not None and bool(value.origin)))
    )


def add_member(frame: Frame, module: Module, name: Value, value: Value) -> None:
    name = known(frame, name)
    if type(value) is Opaque:
        value.is_module = True
    module.set(frame, name if type(name) is str else f"?{key_of(name)}", value)


MODULE = Class("Module", instance_type=Module)
MODULE.members["_modules"] = NativeProperty(
    "_modules", lambda frame, args, kwargs: _Members(args[0]) if isinstance(args[0], Module) else None
)


def module_method(cls: Class, *names: str) -> Callable[[OnModule], None]:
    """Add a method. Called on anything but a module, it gives an unknown."""

    def add(function: OnModule) -> None:
        def body(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
            if args and isinstance(args[0], Module):
                return function(frame, args[0], args[1:], kwargs)
            return Opaque(hash(names)).pass_through(frame, args, kwargs)

        cls.method(*names)(body)

    return add


@module_method(MODULE, "__call__", "_call_impl")
def call_module(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    tape = tape_of(frame)
    frame.state.work += 1
    tape.infers |= not tape.grad_enabled or module.attributes.get("training") is False
    outer = tape.module
    tape.module = (module, outer)
    try:
        for hook in [hook for is_before, hook in module.hooks if is_before] if module.hooks else ():
            changed = protocol.call(frame, hook, (module, tuple(args)), {})
            args = args if changed is None else changed if isinstance(changed, tuple) else (changed,)
        if module.has_backward_hooks:
            args = [_hooked(frame, value) for value in args]
        forward = module.get(frame, "forward")
        returned = observer_of(frame).calling_layer(frame, module, forward, args, kwargs)
        result = protocol.call(frame, forward, args, kwargs)
        returned(result)
        for hook in [hook for is_before, hook in module.hooks if not is_before] if module.hooks else ():
            changed = protocol.call(frame, hook, (module, tuple(args), result), {})
            result = result if changed is None or (type(changed) is Opaque and not changed.is_sure) else changed
        return _hooked(frame, result) if module.has_backward_hooks else result
    finally:
        tape.module = outer


def _hooked(frame: Frame, value: Value) -> Value:
    """A backward hook sends a module's inputs and outputs through a custom Function."""
    if type(value) is tuple:
        return tuple([_hooked(frame, item) for item in value])
    if not isinstance(value, Tensor) or not value.root.grad or not tape_of(frame).grad_enabled:
        return value
    return views.function_view(frame, value, "backward hook")


def _named(role: Role) -> None:
    word = f"{role.value}s"
    module_method(MODULE, f"named_{word}")(lambda frame, module, args, kwargs: module.tensors(role))
    module_method(MODULE, word)(lambda frame, module, args, kwargs: [tensor for _, tensor in module.tensors(role)])


_named(Role.PARAMETER)
_named(Role.BUFFER)
module_method(MODULE, "named_modules")(lambda frame, module, args, kwargs: list(module.walk()))
module_method(MODULE, "modules")(lambda frame, module, args, kwargs: [child for _, child in module.walk()])
module_method(MODULE, "named_children")(lambda frame, module, args, kwargs: module.members())
module_method(MODULE, "children")(lambda frame, module, args, kwargs: [child for _, child in module.members()])
module_method(MODULE, "eval")(
    lambda frame, module, args, kwargs: (access.call_method(frame, module, "train", False) and module) or module
)
module_method(MODULE, "cpu", "share_memory", "to_empty", "compile")(lambda frame, module, args, kwargs: module)
module_method(MODULE, "add_module", "register_module", "register_parameter")(
    lambda frame, module, args, kwargs: add_member(
        frame,
        module,
        argument(args, kwargs, 0, "name"),
        args[1] if args[1:] else kwargs.get("module", kwargs.get("param")),
    )
)


def _convert(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    given = [known(frame, value) for value in (*args, *kwargs.values())]
    names = [value.name or None for value in given if isinstance(value, dtypes.DType)]
    names += [dtypes.AUTOCAST] * isinstance(known(frame, kwargs.get("dtype")), Unknown)
    for _, tensor in module.tensors(None) if names else ():
        if tensor.dtype not in dtypes.INTEGRAL:
            tensor.dtype = None if names[0] == "float32" else names[0]
    return module


def _conversion(name: str) -> OnModule:
    return lambda frame, module, args, kwargs: _convert(frame, module, [dtypes.dtype(dtypes.SPELLINGS[name])], {})


module_method(MODULE, "to", "type")(_convert)
for _name in ("float", "double", "half", "bfloat16"):
    module_method(MODULE, _name)(_conversion(_name))


@module_method(MODULE, "cuda")
def _cuda(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    tape_of(frame).on_cuda = True
    return module


@module_method(MODULE, "register_buffer")
def _register_buffer(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> None:
    name, value = known(frame, argument(args, kwargs, 0, "name")), argument(args, kwargs, 1, "tensor")
    name = name if type(name) is str else f"?{key_of(name)}"
    module.buffer_names += (name,)
    module.set(frame, name, tensor_of(value, is_sure=True) or value)


@module_method(MODULE, "train")
def _train(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    module.attributes["training"] = mode = protocol.truth(frame, argument(args, kwargs, 0, "mode", True))
    for _, child in module.walk():
        child.attributes["training"] = mode
    return module


@module_method(MODULE, "apply")
def _apply(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    function = first_argument(frame, args, kwargs)
    unchanged: set[Class] = set()  # most such functions only give the weights their first values
    for _, child in reversed(list(module.walk())):
        if child.cls not in unchanged:
            before = _settings(child)
            protocol.call(frame, function, (child,), {})
            unchanged.update([child.cls] if _settings(child) == before else [])
    return module


def _settings(module: Module) -> list[object]:
    values = module.attributes.values()
    return [
        module.hooks,
        module.has_backward_hooks,
        *(each.root.grad if isinstance(each, Tensor) else each for each in values),
    ]


@module_method(MODULE, "requires_grad_")
def _require_grad(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    for _, parameter in module.tensors(Role.PARAMETER):
        require_grad(frame, parameter, argument(args, kwargs, 0, "requires_grad", True))
    return module


@module_method(MODULE, "zero_grad")
def _zero_grad(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> None:
    for _, parameter in module.tensors(Role.PARAMETER):
        parameter.root.gradient = False


@module_method(MODULE, "state_dict")
def _state_dict(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    return {name: views.detached(frame, tensor, tensor.storage) for name, tensor in module.tensors(None)}


@module_method(MODULE, "load_state_dict")
def _load_state_dict(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    frame.observer.used(args, kwargs)
    if kwargs.get("assign") is not True:
        for _, tensor in module.tensors(None):
            writes.write_without_graph(frame, tensor, Form.STEP, "load_state_dict")
    return frame.state.unknown("incompatible keys")


@module_method(MODULE, "get_submodule")
def _get_submodule(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    return access.item(frame, dict(module.walk()), first_argument(frame, args, kwargs))


def _hook_method(is_before: bool) -> OnModule:
    def register(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
        observer_of(frame).hooked(module, has_options=bool(kwargs.keys() - {"hook"}))
        entry = (is_before, first_argument(frame, args, kwargs))
        module.hooks += (entry,)
        return _Handle(module, entry)

    return register


class _Handle(Object):
    def __init__(self, module: Module, entry: object) -> None:
        self._module, self._entry = module, entry

    def get(self, frame: Frame, name: str) -> Value:
        return self  # `remove` is all that it has

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> None:
        self._module.hooks = tuple(other for other in self._module.hooks if other is not self._entry)


module_method(MODULE, "register_forward_hook")(_hook_method(is_before=False))
module_method(MODULE, "register_forward_pre_hook")(_hook_method(is_before=True))


@module_method(MODULE, "register_full_backward_hook", "register_full_backward_pre_hook")
def _backward_hook(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    module.has_backward_hooks, module.hooked_at = True, module.hooked_at or (frame, frame.step)
    return frame.state.unknown("handle")


NEVER_READ.add("inplacefix")


@provides("inplacefix.out_of_place")
def _out_of_place(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    """It keeps every value, so the writes stay in the pass. They only stop being faults."""
    model = first_argument(frame, args, kwargs)
    for _, module in model.walk() if isinstance(model, Module) else ():
        module.is_out_of_place = True
    return model
