"""What a call in code that does not run may do with a tensor. Only the callees listed here keep it private."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Sequence

from inplacefix.analysis.equivalence.ledger import Ledger
from inplacefix.analysis.equivalence.memory import DTypeName
from inplacefix.analysis.equivalence.options import (
    Blueprints,
    Items,
    Keywords,
    Options,
    Unbuilt,
    distinct,
    is_record,
    spread,
    tensors_among,
)
from inplacefix.analysis.interpreter.classes import Class, Instance, after
from inplacefix.analysis.interpreter.constants import MISSING, SCALARS
from inplacefix.analysis.interpreter.core import Frame, Object, Value, attributes_of
from inplacefix.analysis.interpreter.functions import Function
from inplacefix.analysis.interpreter.library import External, only_reads
from inplacefix.analysis.interpreter.namespaces import SourceModule
from inplacefix.analysis.interpreter.natives import Bound, Native
from inplacefix.analysis.interpreter.unknowns import Setting
from inplacefix.analysis.torch_model import dtypes, table
from inplacefix.analysis.torch_model.formats import words
from inplacefix.analysis.torch_model.module_containers import CONTAINERS, SEQUENTIAL
from inplacefix.analysis.torch_model.modules import MODULE, Module
from inplacefix.analysis.torch_model.opaque import Opaque, tensor_of
from inplacefix.analysis.torch_model.tensor import Root, Storage, Tensor, tensors_in

_HAND_BACK = words("list tuple dict set zip enumerate reversed sorted iter filter OrderedDict tqdm")
_PICK = words("next min max sum abs")
_STORE = words("append extend insert add update setdefault appendleft add_module")
_MAKE = words(
    "clone tensor where embedding nonzero unique zeros ones empty full rand randn randint arange eye linspace"
)
_CONVERT = words("to type type_as float double half bfloat16 long int short byte char bool")
_ALIAS = words("detach cpu cuda pin_memory unfold items values keys get pop copy")
_MEASURE = words("item tolist nelement is_floating_point backward")
_MOST_DEPTH, _MOST_CALLS, _MOST_DTYPES, _MOST_APART = 6, 30, 8, 24
_ANY_CALLEE = Object()
_CALLABLE = (Unbuilt, Function, Native)


class CallEffects(ABC):
    """What a walk has read, written and kept so far, and what each kind of call adds to that."""

    def __init__(self, ledger: Ledger, frame: Frame, blueprints: Blueprints) -> None:
        self.ledger = ledger
        self.frame = frame
        self.made: dict[Tensor, DTypeName | None] = {}  # each with its dtype, unless other code may hold it
        self.read: set[int] = set()
        self.written: dict[Tensor, None] = {}
        self.kept: Options = []
        self._arguments: set[ast.expr] = set()
        self._blueprints = blueprints
        self._entered: list[Function] = []
        self._count = 0

    @abstractmethod
    def enter(self, function: Function, variables: Keywords, receiver: Options) -> Options:
        """What a call of the function may return."""

    def conclude(self) -> None:
        """Let the pass go on as if all of that had happened."""
        if self.read:
            self.ledger.used(sorted(self.read))
        written = [tensor for tensor in self.written if tensor not in self.made]
        if any(gaps := self.ledger.gaps(written)):  # they decide whether a `reshape` on the way gave a view
            self.ledger.used(gaps)
        self.ledger.disturb(written)
        for value in {id(value): value for value in self.kept}.values():
            if type(value) not in SCALARS:
                self.ledger.trail.hand_over(value)
                (self.ledger.escaped if isinstance(value, Instance) else self.ledger.watch)(value)

    def foreign(self) -> Options:
        """Something that other code may hold."""
        if None not in self.made.values():
            self.ledger.foreign.append(self._made(None, self.ledger.unknown_dtype("foreign")))
        return [tensor for tensor, dtype in self.made.items() if dtype is None]

    def new(self, op: str, operands: Options, dtype: DTypeName | None = None) -> Options:
        """Nothing else holds it. Past a limit, one stands for all of its dtype."""
        tensors = tensors_among(operands)
        if not tensors and not dtype:
            return []
        if op in dtypes.LOW_PRECISION:  # it has the dtype of its weights; and not being run, it tells nothing more
            tensors = [Tensor.make(0, Root(), Storage())]
        dtype = dtype or ("bool" if op == "eq" else self.ledger.result_dtype(op, tensors, False)) or "int64"
        if len(set(self.made.values())) > _MOST_DTYPES and dtype not in self.made.values():
            dtype = self.ledger.unknown_dtype("any")
        alike: Options = [tensor for tensor, known in self.made.items() if known == dtype]
        return alike[-1:] if alike and len(self.made) > _MOST_APART else [self._made(dtype, dtype)]

    def _made(self, kind: DTypeName | None, dtype: DTypeName) -> Tensor:
        tensor = Tensor.make(
            0, Root(), Storage(is_sure=kind is not None), str(dtype) if dtype in dtypes.INTEGRAL else None
        )
        self.ledger.created(tensor, 0, dtype)
        self.made[tensor] = kind
        return tensor

    def write(self, options: Options) -> None:
        self.written.update(dict.fromkeys(tensors_among(options)))

    def store(self, containers: Sequence[Value], options: Options) -> None:
        for container in containers:
            if type(container) is Items:
                container[:] = distinct(each for each in (*container, *options) if each is not container)
            elif isinstance(container, Unbuilt):
                container.children.append([*options, None])
            else:
                self.kept += options
                for held in tensors_in(container):
                    self.ledger.may_be(held, [each for each in tensors_among(options) if not self.made.get(each)])

    def set_attribute(self, owners: Options, name: str, options: Options) -> None:
        for owner in owners:
            if isinstance(owner, Unbuilt):
                owner.options[name] = distinct((*owner.options.get(name, ()), *options))
            else:
                self.kept += [*options, *tensors_in(owner, 0)]

    def items(self, options: Options) -> Options:
        found: Options = []
        for option in options:
            if isinstance(option, (list, tuple, dict, set)):
                found += spread(option.values() if isinstance(option, dict) else option)
            elif isinstance(option, Unbuilt) and option.children:
                found += [child for children in option.children for child in children]
            elif isinstance(option, Module):
                found += [child for _, child in option.members()]
            elif isinstance(option, (Tensor, Opaque, Unbuilt)):
                found += [option, *([] if getattr(option, "is_sure", isinstance(option, Tensor)) else self.foreign())]
            else:
                found += tensors_in(option)
        return distinct(found)

    def attribute(self, owners: Options, name: str) -> Options:
        found: Options = []
        for owner in owners:
            if isinstance(owner, (Instance, Unbuilt)):
                found += self._of_object(owner, name)
            elif isinstance(owner, (SourceModule, External)):
                found.append(owner.get(self.frame, name))
            elif isinstance(owner, Class):
                found.append(owner.members.get(name, owner))
            elif type(owner) is Opaque and not owner.is_sure:
                found.append((owner.attributes or {}).get(name, owner))
            elif type(owner) not in SCALARS:
                found += self.items([owner])
        return found

    def _of_object(self, owner: Instance | Unbuilt, name: str) -> Options:
        if isinstance(owner, Unbuilt):
            held = owner.options.get(name, [])
            options = self.foreign() if tensors_among(held) and not is_record(owner) else held
        else:
            actual = owner.attributes.get(name)
            options = [] if name not in owner.attributes else [actual]
            if _is_none(actual) or isinstance(actual, Module):
                options += self.rivals(owner, name) or (self.foreign() if options and _is_none(actual) else [])
        member = MISSING if options else owner.cls.find(self.frame, name)
        if isinstance(member, Function) and member.is_property:
            return self.call([member], [[owner]], {})
        if isinstance(member, Function) and "staticmethod" not in member.decorators:
            return [Bound(member, owner)]
        return options or (self.foreign() if member is MISSING else [member])

    def rivals(self, owner: Instance, name: str) -> Options:
        """The other layers that the constructor may put under this name."""
        if owner.cls not in self._blueprints:
            self._blueprints[owner.cls] = blueprint = Unbuilt(owner.cls)
            initialiser = owner.cls.find(self.frame, "__init__")
            if isinstance(initialiser, Function) and initialiser.namespace.is_users:
                given: Keywords = {name: [] for name in initialiser.parameters}
                walk = type(self)(self.ledger, self.frame, self._blueprints)
                handed_over = set(self.ledger.trail.handed_over)  # the pass has run this constructor itself
                walk.enter(initialiser, given | {name: [blueprint] for name in initialiser.positional[:1]}, [blueprint])
                self.ledger.trail.handed_over = handed_over
        actual = owner.attributes.get(name)
        options = [each for each in self._blueprints[owner.cls].options.get(name, ()) if isinstance(each, _CALLABLE)]
        if isinstance(actual, Module) and (len(options) < 2 or actual.cls is not SEQUENTIAL):
            return [each for each in options if getattr(each, "cls", None) is not actual.cls]
        return [*options]

    def inherited(
        self, receivers: Options, function: Function | None, name: str, args: list[Options], kwargs: Keywords
    ) -> Options:
        found: Options = []
        for receiver in receivers:
            later = (
                after(function and function.owner, receiver.cls.mro)
                if isinstance(receiver, (Instance, Unbuilt))
                else []
            )
            method = next((cls.members[name] for cls in later if name in cls.members), None)
            if isinstance(method, Function):
                found += self.call([Bound(method, receiver)], args, kwargs)
            elif name == "forward" and method is not None and isinstance(receiver, (Instance, Unbuilt)):
                found += self._torch_layer(receiver, args, kwargs)
            elif name == "__init__" and isinstance(receiver, Unbuilt):
                self._build_torch_layer(receiver, args, kwargs)
            else:
                found += self._unread(args, kwargs)
        return found

    def method(self, owners: Options, name: str, args: list[Options], kwargs: Keywords) -> Options:
        found: Options = []
        for owner in distinct(owners):
            is_container = isinstance(owner, (list, tuple, dict, set)) or _is_torch(owner)
            if name in _STORE and (is_container or (name != "add" and tensor_of(owner, is_sure=False))):
                given = _flat(args, kwargs)
                self.store([owner], self.items(given) if name in ("extend", "update") else given)
            elif is_container and name in _ALIAS | {"children"}:
                found += [*self.items([owner]), *_flat(args, kwargs)[1:], Items(self.items([owner]))]
            elif tensor_of(owner, is_sure=False):
                found += self._operation(name, [[owner], *args], kwargs)
            elif isinstance(owner, (Module, Unbuilt)) and name in MODULE.members and name != "apply":
                found += self.call([owner], args, kwargs) if name == "__call__" else [owner]
            elif type(owner) is not str and not _is_none(owner):
                found += self.call(self.attribute([owner], name) or [_ANY_CALLEE], args, kwargs)
        return distinct(found)

    def call(self, callees: Options, args: list[Options], kwargs: Keywords) -> Options:
        callees = [each for each in callees if not _is_none(each)] or [_ANY_CALLEE]
        return distinct(option for callee in distinct(callees) for option in self._call(callee, args, kwargs))

    def _call(self, callee: Value, args: list[Options], kwargs: Keywords) -> Options:
        if isinstance(callee, Bound) and isinstance(callee.function, Function):
            return self._function(callee.function, [[callee.receiver], *args], kwargs)
        if isinstance(callee, Function):
            return self._function(callee, args, kwargs)
        if isinstance(callee, Class) and not callee.is_record:
            made = Unbuilt(callee)
            self.ledger.trail.hand_over(_flat(args, kwargs))  # it may call the layers that it is given
            initialiser = callee.find(self.frame, "__init__")
            if isinstance(initialiser, Function):
                self._function(initialiser, [[made], *args], kwargs)
            elif MODULE in callee.mro:
                self._build_torch_layer(made, args, kwargs)
            else:
                return self._unread(args, kwargs)
            return [made]
        if isinstance(callee, (Instance, Unbuilt)):
            with self.ledger.trail.walking(callee):
                return self._object(callee, args, kwargs)
        name = callee.name if isinstance(callee, (Native, External)) else getattr(callee, "origin", "")
        last = name.rpartition(".")[2]
        if only_reads(name):
            return []
        if isinstance(callee, Native) and (last in _HAND_BACK or last in _PICK):
            items = self.items(_flat(args, kwargs))
            return items if last in _PICK else [Items(items)]
        if isinstance(callee, Native) and name.startswith("torch."):
            return self._operation(last, args, kwargs)
        return self._unread(args, kwargs)

    def _function(self, function: Function, args: list[Options], kwargs: Keywords) -> Options:
        self._count += 1
        self.ledger.trail.hand_over(function)
        is_too_much = function in self._entered or len(self._entered) > _MOST_DEPTH or self._count > _MOST_CALLS
        if is_too_much or self.ledger.is_wrapped(self.frame, function):
            return self._unread(args, kwargs)
        variables = dict(zip(function.positional, args, strict=False))
        variables |= {name: options for name, options in kwargs.items() if name in function.parameters}
        if unnamed := [*kwargs.get("*", ()), *self.items(kwargs.get("**", []))]:
            variables |= {name: unnamed for name in function.parameters if name not in variables}
        rest = _flat(args[len(function.positional) :], {k: v for k, v in kwargs.items() if k not in variables})
        spec = function.node.args
        variables |= {each.arg: [Items(rest)] for each in (spec.vararg, spec.kwarg) if each}
        self._entered.append(function)
        try:
            return self.enter(function, variables, args[0] if function.owner and args else [])
        finally:
            self._entered.pop()

    def _object(self, callee: Instance | Unbuilt, args: list[Options], kwargs: Keywords) -> Options:
        hooks = self.ledger.premises.hooks
        if hooks.keep_inputs or hooks.keep_outputs or (isinstance(callee, Module) and callee.hooks):
            return self._unread(args, kwargs)
        method = callee.cls.find(self.frame, "__call__")
        if MODULE in callee.cls.mro and not isinstance(method, Function):
            method = attributes_of(callee).get("forward") or callee.cls.find(self.frame, "forward")
            if isinstance(method, Native):
                return self._torch_layer(callee, args, kwargs)
        return self._call(Bound(method, callee) if isinstance(method, Function) else _ANY_CALLEE, args, kwargs)

    def _build_torch_layer(self, made: Unbuilt, args: list[Options], kwargs: Keywords) -> None:
        if any(cls in made.cls.mro for cls in CONTAINERS.values()):
            listed = self.items([each for each in _flat(args, {}) if isinstance(each, (list, dict))])
            loose = [*listed, *kwargs.get("*", ())]
            made.children = [[*loose, None]] * 2 if loose else [list(each) for each in args]
        elif "inplace" in (parameters := (table.layer_row(made.cls.name) or {}).get("parameters", ())):
            given = dict(zip(parameters, args, strict=False)) | kwargs
            made.writes = given.get("inplace", [False]) != [False] or "**" in given or "*" in given

    def _torch_layer(self, layer: Instance | Unbuilt, args: list[Options], kwargs: Keywords) -> Options:
        given = _flat(args, kwargs)
        if SEQUENTIAL in layer.cls.mro:
            for children in layer.children if isinstance(layer, Unbuilt) else [[each] for each in self.items([layer])]:
                results = self.call(children, [given], {})
                given = distinct(results + (given if None in children else []))
            return given
        name = next(cls.name for cls in layer.cls.mro if cls.node is None)
        row = table.layer_row(name)
        if row is None:
            return self._unread(args, kwargs)
        if name == "Identity":
            return given
        writes = layer.writes if isinstance(layer, Unbuilt) else layer.attributes.get("inplace", False) is not False
        if row["operation"]:
            return self._operation(row["operation"], [given], {"inplace": [writes]})
        return self.new(name, given)

    def _operation(self, name: str, args: list[Options], kwargs: Keywords) -> Options:
        op, operands, first = table.operation(name), _flat(args, kwargs), (args or [kwargs.get("input", [])])[0]
        flag = args[op.flag_slot] if 0 <= op.flag_slot < len(args) else kwargs.get("inplace", [False])
        if name in table.names("writers") or flag != [False]:
            self.write(first)
            return first
        if "out" in kwargs:
            self.write(kwargs["out"])
            return kwargs["out"]
        if name in _MEASURE:
            return []
        if name in _CONVERT:
            wanted = [each.exact for each in operands if isinstance(each, dtypes.DType)] or [None]
            made = [one for each in wanted for one in self.new(name, first, each or self.ledger.unknown_dtype(name))]
            return [*made, *(each for each in tensors_among(first) if not self.made.get(each))]
        if name == "einsum":  # of one operand, it may give a view
            is_product = sum(bool(tensors_among(each)) for each in args) > 1
            return self.new(name, operands) if is_product else operands
        if name in _ALIAS or op.gives_views or "dropout" in name:
            return [*first, *self.new(op.name, first)]
        if name in _MAKE or name.endswith("_like") or name.startswith("new_") or op.is_probed:
            is_typed = "dtype" in kwargs or not tensors_among(operands)
            return self.new(op.name, operands, self.ledger.unknown_dtype(name) if is_typed else None)
        return self._unread(args, kwargs)

    def _unread(self, args: list[Options], kwargs: Keywords) -> Options:
        given = _flat(args, kwargs)
        self.write(given)
        self.kept += given
        return self.foreign()


def _flat(args: list[Options], kwargs: Keywords) -> Options:
    return distinct(option for options in (*args, *kwargs.values()) for option in options)


def _is_none(value: Value) -> bool:
    return value is None or (type(value) is Setting and value.value is None)


def _is_torch(value: Value) -> bool:
    return isinstance(value, (Module, Unbuilt)) and value.cls in CONTAINERS.values()
