"""Tensor operations that the table cannot describe: conversions, factories, and those on lists of tensors."""

from __future__ import annotations

from collections.abc import Callable

from inplacefix.analysis.interpreter import protocol
from inplacefix.analysis.interpreter.core import Args, Body, Frame, Kwargs, Value, argument, key_of, known
from inplacefix.analysis.interpreter.natives import Native
from inplacefix.analysis.interpreter.unknowns import Unknown, question
from inplacefix.analysis.torch_model import dtypes, ops, table, views, writes
from inplacefix.analysis.torch_model.dtypes import DType
from inplacefix.analysis.torch_model.observer import Result, observer_of
from inplacefix.analysis.torch_model.opaque import Opaque, tensor_of
from inplacefix.analysis.torch_model.tape import tape_of
from inplacefix.analysis.torch_model.tensor import Root, Tensor, fresh, tensors_in
from inplacefix.analysis.torch_model.writes import require_grad
from inplacefix.findings import Form

OnTensor = Callable[[Frame, Tensor, Args, Kwargs], Value]

_FACTORIES = {
    **dict.fromkeys(("zeros", "ones", "empty", "rand", "randn", "eye", "linspace", "logspace", "full"), "float32"),
    **dict.fromkeys(("randint", "randperm", "arange", "tril_indices", "triu_indices"), "int64"),
}
_LIKE = ("zeros_like", "ones_like", "empty_like", "full_like", "rand_like", "randn_like", "randint_like")
_NEW = ("new", "new_zeros", "new_ones", "new_empty", "new_full", "new_tensor")


def on_tensor(*names: str, methods_only: bool = False) -> Callable[[OnTensor], OnTensor]:
    """Register an operation whose first argument is a tensor."""

    def register(function: OnTensor) -> OnTensor:
        def body(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
            tensor = tensor_of(argument(args, kwargs, 0, "input"), is_sure=True)
            if tensor is None:
                return Opaque(hash(names)).pass_through(frame, args, kwargs)
            return function(frame, tensor, args[1:], kwargs)

        (table.SPECIAL_METHODS if methods_only else table.SPECIAL).update(dict.fromkeys(names, body))
        return function

    return register


def made(frame: Frame, name: str, args: Args, kwargs: Kwargs, dtype: str | None, like: Tensor | None = None) -> Tensor:
    """A factory's result."""
    key = like.key if like and name in _LIKE else None
    given = known(frame, kwargs.get("dtype"))
    tensor = fresh(
        hash((name, key_of(args))) if key is None else key, given.name or None if isinstance(given, DType) else dtype
    )
    _note_device(frame, kwargs.get("device"))
    if "requires_grad" in kwargs:
        require_grad(frame, tensor, kwargs["requires_grad"])
    observer_of(frame).made(tensor, name, args, given, like)
    if target := tensor_of(kwargs.get("out"), is_sure=False):
        return writes.write(frame, target, Form.OUT, name, Root(), Result(tensor))
    return tensor


def cast(frame: Frame, tensor: Tensor, dtype: str | None, like: Value = None) -> Tensor:
    """`like` is what the program gives for the type: a dtype, a tensor or something unknown."""
    like = dtypes.dtype(dtype) if like is None else like
    if observer_of(frame).has_dtype(tensor, dtype, like):
        return tensor
    result = views.maybe_copy(frame, tensor, "to")
    result.dtype, result.shape = dtype, tensor.shape
    if dtype in dtypes.INTEGRAL:
        result.root = Root()
    observer_of(frame).converted(result, tensor, like)
    return result


def from_data(frame: Frame, data: Value, kwargs: Kwargs, dtype: str | None = None) -> Tensor:
    leaf = known(frame, data)
    while isinstance(leaf, (list, tuple)) and leaf:
        leaf = leaf[0]
    if isinstance(leaf, Tensor):
        dtype = dtype or leaf.dtype
    elif isinstance(leaf, Unknown) and leaf.origin.startswith("numpy") and not leaf.origin.endswith("32"):
        dtype = dtype or dtypes.NUMPY
    tensor = made(frame, "tensor", (data,), kwargs, dtype or {int: "int64", bool: "bool"}.get(type(leaf)))
    if type(data) is int:
        tensor.shape = ()
    return tensor


class TensorType(Native):
    """`torch.FloatTensor` and its like."""

    def __init__(self, name: str, element_type: str) -> None:
        super().__init__(name, self._make)
        self.element_type = element_type

    def _make(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        tensor = from_data(frame, list(args), {}, self.element_type)
        if len(args) == 1 and isinstance(known(frame, args[0]), (Unknown, Tensor)):
            observer_of(frame).wrapped(tensor, args)  # an array or a tensor of this type is not copied
        return tensor

    def get(self, frame: Frame, name: str) -> Value:
        return Native(name, lambda frame, args, kwargs: ops.call(frame, name, args, kwargs, is_method=True))


def _note_device(frame: Frame, device: Value) -> bool:
    is_cuda = type(device := known(frame, device)) is str and device.startswith("cuda")
    tape_of(frame).on_cuda |= is_cuda
    return is_cuda


def _factory(name: str, dtype: str) -> Body:
    def body(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        values = [known(frame, value) for value in args]
        tensor = made(frame, name, args, kwargs, "float32" if float in map(type, values) else dtype)
        sizes = next(
            (value for value in values if isinstance(value, (tuple, list))), values if dtype == "float32" else ()
        )
        if sizes and "space" not in name and all(type(size) is int for size in sizes):
            tensor.shape = tuple(size for size in sizes if type(size) is int)
        return tensor

    return body


def _like(name: str) -> OnTensor:
    def body(frame: Frame, tensor: Tensor, args: Args, kwargs: Kwargs) -> Value:
        return made(frame, name, args, kwargs, tensor.dtype, tensor)

    return body


def _cast_to(dtype: str) -> OnTensor:
    return lambda frame, tensor, args, kwargs: cast(frame, tensor, dtype)


def _measure(name: str) -> OnTensor:
    def body(frame: Frame, tensor: Tensor, args: Args, kwargs: Kwargs) -> Value:
        if name in ("stride", "is_contiguous", "data_ptr"):
            frame.observer.escaped(tensor)
        return frame.state.unknown(tensor.key, name, key_of(args))

    return body


table.SPECIAL.update({name: _factory(name, dtype) for name, dtype in _FACTORIES.items()})
table.SPECIAL["tensor"] = lambda frame, args, kwargs: from_data(frame, argument(args, kwargs, 0, "data"), kwargs)
for _name in (*_LIKE, *_NEW):
    on_tensor(_name)(_like(_name))
for _name in ("float", "double", "half", "bfloat16", "long", "int", "short", "byte", "char", "bool"):
    on_tensor(_name, methods_only=True)(_cast_to(dtypes.SPELLINGS[_name]))
for _name in ("numel", "nelement", "stride", "is_contiguous", "get_device", "element_size", "data_ptr"):
    on_tensor(_name)(_measure(_name))
on_tensor("clone")(lambda frame, tensor, args, kwargs: views.copy(frame, tensor))
on_tensor("detach")(lambda frame, tensor, args, kwargs: views.detached(frame, tensor, tensor.storage))
on_tensor("dim", "ndimension")(lambda frame, tensor, args, kwargs: tensor.size(frame).length(frame))
on_tensor("is_floating_point")(lambda frame, tensor, args, kwargs: tensor.dtype not in dtypes.INTEGRAL)
on_tensor("is_complex")(lambda frame, tensor, args, kwargs: question(False, "is_complex"))
on_tensor("pin_memory")(lambda frame, tensor, args, kwargs: tensor)
on_tensor("unfold", methods_only=True)(
    lambda frame, tensor, args, kwargs: views.view(frame, tensor, "unfold", tuple(args))
)
on_tensor("where", methods_only=True)(
    lambda frame, tensor, args, kwargs: ops.compute(frame, "where", (*args[:1], tensor, *args[1:]), kwargs)
)


@on_tensor("size", methods_only=True)
def _size(frame: Frame, tensor: Tensor, args: Args, kwargs: Kwargs) -> Value:
    dim = known(frame, argument(args, kwargs, 0, "dim"))
    return tensor.size(frame) if dim is None else tensor.size(frame).item(frame, dim)


@on_tensor("retain_grad", "register_hook", "share_memory_")
def _watched(frame: Frame, tensor: Tensor, args: Args, kwargs: Kwargs) -> Value:
    """These tie something to this very tensor, which a new one under its name would lack."""
    frame.observer.escaped(tensor)
    return tensor


@on_tensor("numpy", methods_only=True)
def _numpy(frame: Frame, tensor: Tensor, args: Args, kwargs: Kwargs) -> Value:
    frame.observer.escaped(tensor)
    array = frame.state.unknown(tensor.key, "numpy")
    array.origin = "numpy.float32"
    return array


@on_tensor("requires_grad_", methods_only=True)
def _require_grad(frame: Frame, tensor: Tensor, args: Args, kwargs: Kwargs) -> Value:
    require_grad(frame, tensor, argument(args, kwargs, 0, "requires_grad", True))
    return tensor


@on_tensor("detach_")
def _detach_in_place(frame: Frame, tensor: Tensor, args: Args, kwargs: Kwargs) -> Value:
    tensor.root = Root()
    return tensor


@on_tensor("resize_", "resize_as_", methods_only=True)
def _resize(frame: Frame, tensor: Tensor, args: Args, kwargs: Kwargs) -> Value:
    frame.observer.used("resize", args)  # it counts as a write only if the size changes, which is rare
    return tensor


def _moved(frame: Frame, tensor: Tensor, to_cuda: bool) -> Tensor:
    """What is computed is on its device already; data and leaves get there by a copy."""
    is_computed = tensor.root.grad and not tensor.root.is_leaf
    return tensor if is_computed or not (to_cuda or tensor.root.is_leaf) else views.maybe_copy(frame, tensor, "to")


@on_tensor("cuda", methods_only=True)
def _cuda(frame: Frame, tensor: Tensor, args: Args, kwargs: Kwargs) -> Value:
    tape_of(frame).on_cuda = True
    return _moved(frame, tensor, True)


@on_tensor("cpu", methods_only=True)
def _cpu(frame: Frame, tensor: Tensor, args: Args, kwargs: Kwargs) -> Value:
    uses_cuda = tape_of(frame).on_cuda or (frame.state.is_invented and "cuda" in frame.namespace.text)
    return views.maybe_copy(frame, tensor, "to") if uses_cuda else tensor


@on_tensor("to", "type", "type_as", methods_only=True)
def _to(frame: Frame, tensor: Tensor, args: Args, kwargs: Kwargs) -> Value:
    if not args and not kwargs:
        return frame.state.unknown(tensor.key, "type")
    for keyword, given in (*((None, value) for value in args), *kwargs.items()):
        value = known(frame, given)
        if keyword == "copy" and value is True:
            tensor = views.copy(frame, tensor)
        elif isinstance(value, DType):
            tensor = cast(frame, tensor, value.name or None, value)
        elif isinstance(value, TensorType):
            tensor = cast(frame, tensor, value.element_type)
        elif other := tensor_of(value, is_sure=False):
            tensor = cast(frame, tensor, other.dtype, other)
        elif type(value) is str and value == "cpu" and tape_of(frame).on_cuda:
            tensor = views.maybe_copy(frame, tensor, "to")
        elif type(value) is str:
            tensor = _moved(frame, tensor, True) if _note_device(frame, value) else tensor
        elif isinstance(value, Unknown) and keyword != "non_blocking":
            may_be_dtype = keyword is None and observer_of(frame).may_be_dtype(value)
            if keyword == "dtype" or may_be_dtype:
                tensor = cast(frame, tensor, None if keyword else tensor.dtype, value)
            else:
                tensor = _moved(frame, tensor, False)
    return tensor


def _as_tensor(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    data = argument(args, kwargs, 0, "data")
    if tensor := tensor_of(data, is_sure=False):
        return _to(frame, tensor, args[1:], kwargs) if args[1:] or kwargs else data
    return _from_numpy(frame, args, kwargs)


def _from_numpy(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    tensor = from_data(frame, argument(args, kwargs, 0, "ndarray"), kwargs)
    tensor.is_foreign = True  # the array shows every write
    observer_of(frame).aliased(tensor, None)
    return tensor


def _einsum(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    given = args[1] if len(args) == 2 and isinstance(args[1], (list, tuple)) else args[1:]
    operands = [tensor for value in given if (tensor := tensor_of(value, is_sure=True))]
    if len(operands) == 1 and _only_rearranges(known(frame, args[0])):
        result = views.view(frame, operands[0], "einsum", args[0])
        result.is_scrambled = result.is_permuted = True
        return result
    if len(operands) == 1:
        return views.maybe_copy(frame, operands[0], "einsum", args[0])
    result = ops.result_of(frame, "einsum", operands, (), args[:1])
    for tensor in operands:
        grad = max((other.root.grad for other in operands if other is not tensor), default=tensor.root.grad)
        if grad and result.root.node:
            tape_of(frame).save(frame, result.root.node, tensor, "einsum", grad)
    return result


def _only_rearranges(equation: Value) -> bool:
    if type(equation) is not str or table.form("einsum", "rearranged").returns is not table.Returns.VIEW:
        return False
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    return bool(arrow) and set(given) == set(wanted)


def _broadcast(name: str) -> Body:
    def body(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        given = args[0] if len(args) == 1 and isinstance(args[0], (list, tuple)) else args
        found = [tensor_of(value, is_sure=True) for value in given]
        return tuple([tensor and views.view(frame, tensor, name, key_of(given)) for tensor in found])

    return body


def _where(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    if len(args) + len(kwargs) > 1:
        return ops.compute(frame, "where", args, kwargs)
    return _nonzero(frame, args, {"as_tuple": True})


def _nonzero(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    indices = made(frame, "nonzero", args[:1], {}, "int64")
    return views.Pieces(frame, indices, "tensor_split", (None,)) if kwargs.get("as_tuple") else indices


def _unique(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    count = 1 + sum(kwargs.get(extra) is True for extra in ("return_inverse", "return_counts"))
    results = tuple([made(frame, f"unique{position}", args[:1], {}, "int64") for position in range(count)])
    return results if count > 1 else results[0]


def foreach(name: str) -> Body:
    """`torch._foreach_<name>`, which is the operation on each tensor of a list."""

    def body(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        rows = range(len(protocol.listed(frame, args[0]))) if args else ()
        columns = [
            protocol.listed(frame, value) if i == 0 or isinstance(value, (list, tuple)) else None
            for i, value in enumerate(args)
        ]
        picked = [
            [
                column[min(row, len(column) - 1)] if column else value
                for column, value in zip(columns, args, strict=True)
            ]
            for row in rows
        ]
        return [ops.call(frame, name, one, kwargs) for one in picked]

    return body


def _embedding(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    weight = tensor_of(argument(args, kwargs, 1, "weight"), is_sure=True)
    if weight and known(frame, argument(args, kwargs, 3, "max_norm")) is not None:
        writes.write_without_graph(frame, weight, Form.CALL, "embedding_renorm_")
    return ops.compute(frame, "embedding", args, kwargs)


def _multi_dot(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    operands = list(tensors_in(args))
    return ops.result_of(frame, "matmul", operands, operands)


table.SPECIAL.update(
    as_tensor=_as_tensor, asarray=_as_tensor, from_numpy=_from_numpy, einsum=_einsum, where=_where, nonzero=_nonzero,
    unique=_unique, embedding=_embedding, meshgrid=_broadcast("meshgrid"), broadcast_tensors=_broadcast("broadcast"),
    chain_matmul=_multi_dot,
)  # fmt: skip
