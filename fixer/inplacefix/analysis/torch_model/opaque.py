"""A value that could be anything. It becomes a tensor on evidence; as a callee it passes the graph on and no more."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from inplacefix.analysis.interpreter import operators, protocol, registries
from inplacefix.analysis.interpreter.constants import MISSING, SCALARS, Constant, Lean, Missing
from inplacefix.analysis.interpreter.core import (
    Args,
    Frame,
    Kwargs,
    Object,
    Value,
    attributes_of,
    key_of,
    known,
    name_of,
)
from inplacefix.analysis.interpreter.library import only_reads
from inplacefix.analysis.interpreter.unknowns import Unknown, question
from inplacefix.analysis.torch_model import table
from inplacefix.analysis.torch_model.dtypes import NUMPY
from inplacefix.analysis.torch_model.observer import observer_of
from inplacefix.analysis.torch_model.tape import tape_of
from inplacefix.analysis.torch_model.tensor import (
    Carrier,
    Grad,
    ModuleBase,
    Mutation,
    Root,
    Storage,
    Tensor,
    fresh,
    tensors_in,
)
from inplacefix.analysis.torch_model.writes import connect
from inplacefix.findings import Form, Role

METHODS: dict[str, Callable[[Frame, Opaque, Args, Kwargs], Value | Missing]] = {}
"""What a method of this name does on an object that cannot be read. MISSING where the call does not fit."""

_Result = TypeVar("_Result")
NEEDS_NO_GRADIENT = re.compile(
    r"mask|label|target|(^|_)(gt|ids?|idx|y|len|true|adj|pos|t)(_|s?$)|ind(ex|ic|s)|length|truth|token|pad|anno|cache|past"
    r"|shape|size|step|count|num_|epoch",
    re.IGNORECASE,
)
_HAS_NO_WEIGHTS = re.compile(
    r"loss|crit|act|drop|pool|transform|aug|metric|tokeni|process|log|fn|func|sampl|match|sched"
)
_CONVERSIONS = frozenset({"to", "cuda", "cpu", "float", "half", "double", "bfloat16", "type"})
_AMBIGUOUS = frozenset({"split", "values", "index", "add", "sort", "size", "item", "tolist", "put", "resize", "apply_"})
_FACTS = frozenset({"shape", "ndim", "dtype", "device", "is_cuda"})
_TENSOR_PROPERTIES = frozenset({"requires_grad", "grad", "is_leaf", "grad_fn"})


class Opaque(Unknown, Carrier):
    parent: Opaque | None = None
    is_data = False  # it comes from the inputs, not from the configuration
    is_module = False
    is_cache = False
    root: Root | None = None
    tensor: Tensor | None = None
    unconverted: Opaque | None = None  # it is this one in another dtype, so both are tensors or neither is
    weight: Tensor | None = None  # stands for all parameters, if this is a module
    elements: dict[int, tuple[Value, Value]] | None = None

    @property
    def is_sure(self) -> bool:
        return self.tensor is not None and self.tensor.storage.is_sure

    def as_tensor(self, is_sure: bool) -> Tensor:
        if self.tensor is None:
            root = Root(self.root.grad, self.root.node) if self.root else Root()
            self.tensor = Tensor.make(self.key, root, Storage(is_sure=False))
            if self.is_data and not root.grad:  # a loader makes float64 of arrays and of Python's floats
                self.tensor.dtype = NUMPY
            self.tensor.is_foreign, self.tensor.storage.is_cache = True, self.is_cache
        self.tensor.storage.is_sure |= is_sure
        if is_sure and self.unconverted:
            self.unconverted.as_tensor(is_sure)
        return self.tensor

    def carried(self) -> Iterator[Tensor]:
        if self.tensor or self.is_data:
            yield self.as_tensor(is_sure=False)
        yield from self.tensors_within()

    def tensors_within(self, depth: int = 3) -> Iterator[Tensor]:
        """The tensors among its attributes and items, as far as the program has used them."""
        for part in (*(self.attributes or {}).values(), *(item for _, item in (self.elements or {}).values())):
            tensor = part.tensor if type(part) is Opaque else part
            if isinstance(tensor, Tensor):
                yield tensor
            elif type(part) is Opaque and depth:
                yield from part.tensors_within(depth - 1)

    def parameter(self) -> Tensor:
        """One weight for the whole of a module, and for the modules within it."""
        if self.parent and self.parent.is_module:
            return self.parent.parameter()
        if self.weight is None:
            self.weight = fresh(hash((self.key, "weight")), role=Role.PARAMETER)
        return self.weight

    def _child(self, part: object, name: str, label: str | None) -> Opaque:
        child = Opaque(hash((self.key, part)))
        child.parent, child.name, child.label = self, name, label
        child.is_data, child.is_module, child.origin = self.is_data, self.is_module, self.origin
        child.is_cache = self.is_cache
        root = self.tensor.root if self.tensor else self.root
        if root and root.grad and not (name and NEEDS_NO_GRADIENT.search(name)):
            child.root = root
        return child

    def get(self, frame: Frame, name: str) -> Value:
        if self.tensor and self.tensor.storage.is_sure:
            return self.tensor.get(frame, name)
        observer_of(frame).lost_sight(name)
        if self.attributes is None:
            self.attributes = {}
        elif name in self.attributes:
            return self.attributes[name]
        if self.known(frame) is not self:
            return super().get(frame, name)
        if name in _FACTS or name in _TENSOR_PROPERTIES or (name in ("data", "T") and self.is_data):
            return self.as_tensor(is_sure=name in _TENSOR_PROPERTIES).get(frame, name)
        child = self.attributes[name] = self._child(name, name, self.label and f"{self.label}.{name}")
        return child

    def set(self, frame: Frame, name: str, value: Value) -> None:
        if self.is_sure or name == "requires_grad":
            self.as_tensor(is_sure=True).set(frame, name, value)
        else:
            self.attributes = (self.attributes or {}) | {name: value}
            frame.observer.escaped(value)

    def has(self, frame: Frame, name: str) -> Value:
        if self.tensor and self.is_sure:
            return self.tensor.has(frame, name)
        return name in (self.attributes or ()) or question(False, self.key, "has", name)

    def item(self, frame: Frame, index: Value) -> Value:
        index = known(frame, index)
        if self.is_sure or (self.is_data and _indexes_an_array(index)):
            return self.as_tensor(is_sure=self._needs_grad()).item(frame, index)
        if self.elements is None:
            self.elements = {}
        key = key_of(index)
        if key not in self.elements:
            if isinstance(index, slice):
                frame.observer.used(self)
            label = self.label and type(index) in SCALARS and f"{self.label}[{index!r}]"
            self.elements[key] = (index, self._child(key, index if type(index) is str else "", label or None))
        return self.elements[key][1]

    def set_item(self, frame: Frame, index: Value, value: Value) -> None:
        index = known(frame, index)
        is_array = _indexes_an_array(index) and self.is_data
        if self.is_sure or is_array or (self.tensor and self.tensor.storage.saves and type(index) is not str):
            self.as_tensor(is_sure=self._needs_grad() or bool(self.tensor and self.tensor.storage.saves)).set_item(
                frame, index, value
            )
        else:
            self.elements = (self.elements or {}) | {key_of(index): (index, value)}
            frame.observer.escaped(value)

    def items(self, frame: Frame, count: int | None) -> Sequence[Value]:
        if self.tensor and self.is_sure:
            return self.tensor.items(frame, count)
        if self.is_data or self.is_module or self.label:
            return super().items(frame, count)
        # A loader gives new batches on every pass.
        batches = [self._child(i, "", None) for i in range(frame.count(self.length(frame), count))]
        for batch in batches:
            batch.is_data = True
        return batches

    def length(self, frame: Frame) -> Value:
        return frame.state.unknown(self.key, "shape").item(frame, 0)

    def truth(self, frame: Frame, lean: Lean) -> bool:
        return self.tensor.truth(frame, lean) if self.tensor and self.is_sure else super().truth(frame, lean)

    def is_among(self, frame: Frame, options: Sequence[Constant], lean: Lean) -> bool:
        return not (self.is_sure or self.weight) and super().is_among(frame, options, lean)

    def may_be(self, constant: Constant) -> bool:
        return not self.is_data and super().may_be(constant)

    def is_instance(self, frame: Frame, cls: Value) -> Value:
        if self.tensor and self.is_sure:
            return self.tensor.is_instance(frame, cls)
        if self.known(frame) is not self:
            return super().is_instance(frame, cls)
        name = name_of(cls)
        likely = name.endswith(".Tensor") if self.is_data else name in ("int", "Module")
        return question(likely, self.key, "isinstance", key_of(cls))

    def _needs_grad(self) -> bool:
        root = self.tensor.root if self.tensor else self.root
        return root is not None and root.grad > Grad.NONE

    def _acts_as_tensor(self, frame: Frame, other: Value) -> bool:
        if self.is_sure:
            return True
        is_operand = isinstance(other, (int, float, Unknown, Tensor)) and type(known(frame, other)) is not str
        return is_operand and self.is_data and self.known(frame) is self

    def unary(self, frame: Frame, operator: str) -> Value:
        if not self._acts_as_tensor(frame, 0):
            return super().unary(frame, operator)
        return _wrapped(self.as_tensor(is_sure=False).unary(frame, operator))

    def binary(self, frame: Frame, operator: str, other: Value, reflected: bool) -> Value | Missing:
        is_test = operator in operators.COMPARISONS and not self.is_sure and not self._needs_grad()
        if self._acts_as_tensor(frame, other) and not (is_test and _is_tested(frame)):
            return _wrapped(self.as_tensor(is_sure=False).binary(frame, operator, other, reflected))
        if type(other) is Opaque and self.known(frame) is self and not other.is_data and not other.is_sure:
            return self.derive(operator, other, reflected)
        return super().binary(frame, operator, other, reflected)

    def augment(self, frame: Frame, operator: str, other: Value) -> Value | Missing:
        if not self.is_sure and not isinstance(other, Tensor) and not self._needs_grad():
            frame.observer.used("may be a list")
        if not self._acts_as_tensor(frame, other):
            return MISSING
        self.as_tensor(is_sure=False).augment(frame, operator, other)
        return self

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        parent, name = self.parent, self.name
        if parent is not None and name:
            if parent._takes_as_tensor(name, args):
                return protocol.call(frame, parent.as_tensor(is_sure=True).get(frame, name), args, kwargs)
            if name in _CONVERSIONS:
                return parent._converted(frame, name, args, kwargs)
            if name in METHODS and (result := METHODS[name](frame, parent, args, kwargs)) is not MISSING:
                return result
            if parent.origin and args and name in ("get", "build"):
                return _from_registry(frame, self, args, kwargs)
        return self.pass_through(frame, args, kwargs)

    def _converted(self, frame: Frame, name: str, args: Args, kwargs: Kwargs) -> Opaque:
        """It keeps its parts, in case it is a batch. If it is a tensor, the result may have another dtype."""
        given = (*args[:2], *filter(None, [kwargs.get("dtype")])) if name in ("to", "type") else (name,)
        wanted = [each for each in given if type(each) is not str or each in _CONVERSIONS - {"cuda", "cpu"}]
        if not self.is_data or not any(map(observer_of(frame).may_be_dtype, wanted)):
            return self
        self.attributes, self.elements = self.attributes or {}, self.elements or {}
        result = protocol.call(frame, self.as_tensor(is_sure=False).get(frame, name), args, kwargs)
        twin = copy.copy(self)
        twin.tensor, twin.unconverted = result if isinstance(result, Tensor) else self.tensor, self
        twin.attributes = {key: part for key, part in self.attributes.items() if key not in _CONVERSIONS}
        return twin

    def _takes_as_tensor(self, name: str, args: Args) -> bool:
        """Whether calling this method shows that the receiver is a tensor."""
        if self.is_sure:
            return True
        if not table.is_method(name) or self.is_module or self.weight or (name in _AMBIGUOUS and name != "size"):
            return False
        if name in table.names("shared"):
            return (
                self.is_data and (self._needs_grad() or name in ("view", "size")) and name not in ("to", "cuda", "cpu")
            )
        takes_tensor = bool(args) and isinstance(args[0], (Tensor, Opaque)) and (tensor_of(args[0], False) is not None)
        return self.is_data or name.endswith("_") or not (takes_tensor or self.origin)

    def pass_through(self, frame: Frame, args: Args, kwargs: Kwargs) -> Opaque:
        inputs = list(tensors_in((args, kwargs), 3))
        if self.parent and self.is_data:
            inputs.append(self.parent.as_tensor(is_sure=False))
        elif not inputs and tape_of(frame).module and isinstance(self.holder, ModuleBase):  # a library's batch
            inputs = [each.as_tensor(is_sure=False) for each in args[:1] if type(each) is Opaque and each.origin]
        if not self.origin.startswith("torch."):
            given = (*args, *kwargs.values())
            tape_of(frame).lends_module |= any(isinstance(each, ModuleBase) for each in given)
        elif self.origin.startswith("torch.nn.utils") and args[1:] and type(name := args[1]) is str:
            # Parametrizations and pruning put a computed tensor in a weight's place.
            attributes = attributes_of(args[0])
            if isinstance(weight := attributes.get(name), Tensor):
                attributes[f"{name}_orig"], attributes[name] = weight, self._result(frame, (weight,), {}, [weight])
        result = self._result(frame, args, kwargs, inputs)
        if only_reads(self.origin):
            frame.observer.used(self.key, args, kwargs)
        else:
            frame.observer.called_unread(frame, (self.key, args, kwargs, self.parent if self.is_data else None), result)
        return result

    def _result(self, frame: Frame, args: Args, kwargs: Kwargs, inputs: list[Tensor]) -> Opaque:
        result = Opaque(hash((self.key, key_of(args))))
        result.origin, result.is_cache = self.origin, self.is_cache
        if not inputs:
            if self.label and len(args) in (1, 2) and type(args[0]) is str:
                result.label = f"{self.label}({args[0]!r})"
            return result
        result.is_data = True
        if frame.step:
            tape_of(frame).unfollowed[frame.step[0]] = frame.namespace
        if tape_of(frame).suspects:
            for tensor in inputs:
                if tensor.storage.saves:
                    place = (frame, frame.step)
                    tape_of(frame).spoil(
                        Mutation(tensor, Form.CALL, "call", place, tape_of(frame).module, True, is_suspected=True)
                    )
        is_layer = self.is_module or self.weight is not None or isinstance(self.holder, ModuleBase)
        weights = [self.parameter()] if is_layer and not _HAS_NO_WEIGHTS.search(self.name) else []
        result.root = connect(frame, [*inputs, *weights])
        if result.root.node and weights:
            tape_of(frame).unread_layers.setdefault(weights[0], self.label or self.name)
            tape_of(frame).save(frame, result.root.node, weights[0], "linear", result.root.grad)
        return result


def tensor_of(value: Value, is_sure: bool) -> Tensor | None:
    """The value as a tensor, if it is one or may be. `is_sure` says that it is used where only a tensor will do."""
    if isinstance(value, Tensor):
        return value
    if type(value) is Opaque and (is_sure or value.is_data or value.tensor):
        return value.as_tensor(is_sure)
    return None


def is_sure_tensor(value: Value) -> bool:
    return isinstance(value, Tensor) or (type(value) is Opaque and value.is_sure)


def _wrapped(result: _Result) -> _Result | Opaque:
    """Arithmetic on what may be a number may give a number."""
    if not isinstance(result, Tensor) or result.storage.is_sure:
        return result
    wrapper = Opaque(result.key)
    wrapper.tensor, wrapper.is_data = result, True
    return wrapper


def _is_tested(frame: Frame) -> bool:
    test = getattr(frame.statement, "test", None)
    return test is not None and frame.step is not None and frame.step[0].lineno <= test.end_lineno


def _indexes_an_array(index: Value) -> bool:
    return isinstance(index, tuple) or index is None or index is ... or is_sure_tensor(index)


def _from_registry(frame: Frame, method: Opaque, args: Args, kwargs: Kwargs) -> Value:
    """`REGISTRY.get("Name")` and `REGISTRY.build(dict(type="Name"))`, for a registry that is not installed."""
    spec = args[0]
    cls = registries.registered_class(frame, known(frame, spec.get("type") if isinstance(spec, dict) else spec))
    if not isinstance(cls, Object):
        return method.pass_through(frame, args, kwargs)
    return cls.call(frame, (), {k: v for k, v in spec.items() if k != "type"}) if isinstance(spec, dict) else cls
