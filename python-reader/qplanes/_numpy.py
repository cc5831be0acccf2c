"""NumPy's functions on QTensors. Those without a packed form get the values as arrays."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

import qplanes as qp

from . import _elementwise, _index, _linear, _lists, _order, _reduce, _shape, _subscript
from ._operands import NotIntegersError, as_tensor
from ._planes import Planes

if TYPE_CHECKING:
    from ._tensor import QTensor

Function = Callable[..., Any]


def _unique(
    ar: QTensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    return _order.unique(ar, axis, return_index, return_inverse, return_counts)


def _stack_along(axis: int, least_rank: int) -> Function:
    def function(tensors: Any) -> QTensor:
        parts = [_shape.expand_dims(t, range(least_rank - t.ndim)) for t in map(as_tensor, tensors)]
        return _lists.concatenate(parts, min(axis, parts[0].ndim - 1))

    return function


def _dot(a: Any, b: Any) -> Any:
    ranks = np.ndim(a), np.ndim(b)
    if max(ranks) > 2:
        raise NotIntegersError
    return _linear.matmul(a, b) if min(ranks) else _elementwise.multiply(a, b)


def _split_with(split: Function) -> Function:
    def function(ary: QTensor, indices_or_sections: Any, axis: int = 0) -> list[QTensor]:
        tensor = as_tensor(ary)
        before = (slice(None),) * range(tensor.ndim)[axis]
        parts = split(np.arange(tensor.shape[axis]), np.asarray(indices_or_sections))
        return [tensor[(*before, slice(p[0], p[-1] + 1) if p.size else slice(0))] for p in parts]

    return function


_ADAPTERS: dict[str, Function] = {
    "amin": _reduce.min,
    "amax": _reduce.max,
    "argsort": lambda a, axis=-1, kind=None, *, stable=None: _order.argsort(a, axis),
    "sort": lambda a, axis=-1, kind=None, *, stable=None: _order.sort(a, axis),
    "argwhere": lambda a: _lists.stack(_index.nonzero(a), 1),
    "array_split": _split_with(np.array_split),
    "split": _split_with(np.split),
    "copy": lambda a: a.copy(),
    "dot": _dot,
    "outer": lambda a, b: _elementwise.multiply(as_tensor(a).reshape(-1, 1), _shape.ravel(b)),
    "matrix_transpose": lambda x: x.mT,
    "ndim": lambda a: a.ndim,
    "shape": lambda a: a.shape,
    "size": lambda a, axis=None: a.size if axis is None else a.shape[axis],
    "reshape": lambda a, shape: _shape.reshape(a, shape),
    "unique": _unique,
    "hstack": _stack_along(1, 1),
    "vstack": _stack_along(0, 2),
}
_UFUNC_ADAPTERS: dict[str, Function] = {
    "positive": _elementwise.cast,
    "divide": _elementwise.true_divide,
}
_NEED_OWN_DTYPE = {"can_cast", "copyto", "result_type", "save", "savez", "savez_compressed"}
_REDUCTIONS: dict[str, tuple[Function, Function | None, _index.Update | None]] = {
    "add": (_reduce.sum, _reduce.cumsum, "add"),
    "multiply": (_reduce.prod, _reduce.cumprod, "multiply"),
    "minimum": (_reduce.min, _reduce.cummin, "min"),
    "maximum": (_reduce.max, _reduce.cummax, "max"),
    "logical_and": (_reduce.all, None, None),
    "logical_or": (_reduce.any, None, None),
}


@functools.cache
def _twin(numpy_function: Function) -> Function | None:
    """Our function for one of NumPy's."""
    name = numpy_function.__name__
    if getattr(np, name, None) is not numpy_function:
        return None
    adapters = _UFUNC_ADAPTERS if isinstance(numpy_function, np.ufunc) else _ADAPTERS
    return adapters.get(name) or (getattr(qp, name) if name in qp.__all__ else None)


@functools.cache
def _accepts(function: Function, positional: int, keywords: tuple[str, ...]) -> bool:
    try:
        bound = inspect.signature(function).bind(*range(positional), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return set(bound.arguments.get("how", ())) <= {"out"}


def _has_floats(argument: Any) -> bool:
    if type(argument) in (list, tuple):
        return any(map(_has_floats, argument))
    is_array = isinstance(argument, np.ndarray | np.generic | Planes)
    return isinstance(argument, float) or (is_array and argument.dtype.kind == "f")


def _values(argument: Any, widens: bool) -> Any:
    if type(argument) in (list, tuple):
        return type(argument)(_values(item, widens) for item in argument)
    if not isinstance(argument, Planes):
        return argument
    is_narrow = argument.dtype.kind in "iu" and argument.precision < 64
    values = argument._read_values(
        0, np.empty(argument.shape, np.int64 if widens and is_narrow else argument.dtype)
    )
    # A write to this copy would be lost.
    values.flags.writeable = False
    return values


def _on_values(function: Function, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Any:
    outs = keywords.get("out")
    if any(isinstance(out, Planes) for out in (outs if isinstance(outs, tuple) else (outs,))):
        raise TypeError(f"{function.__name__} cannot write to a QTensor with these arguments")
    # In a tensor's own dtype, NumPy's sums and products would wrap.
    widens = function.__name__ not in _NEED_OWN_DTYPE and keywords.get("dtype") is None
    widens &= not (isinstance(function, np.ufunc) and _has_floats(arguments))
    named = {key: _values(value, widens) for key, value in keywords.items()}
    return function(*_values(arguments, widens), **named)


def _call_twin(
    twin: Function | None, arguments: tuple[Any, ...], keywords: Mapping[str, Any]
) -> Any:
    """NotImplemented where NumPy has to answer."""
    # These defaults of NumPy's are ours too.
    keywords = {k: x for k, x in keywords.items() if x is not None or k not in ("out", "dtype")}
    out = keywords.get("out")
    if isinstance(out, np.ndarray):
        del keywords["out"]
    if twin is None or not _accepts(twin, len(arguments), tuple(keywords)):
        return NotImplemented
    try:
        result = twin(*arguments, **keywords)
    except NotIntegersError:
        return NotImplemented
    if not isinstance(out, np.ndarray):
        return result
    # NumPy on the values would wrap in their dtype, however wide the output.
    is_checked = isinstance(result, Planes) and not result.scaled and out.dtype.kind in "iu"
    np.copyto(out, result.unpack(out.dtype.newbyteorder("=")) if is_checked else np.asarray(result))
    return out


def _ufunc_twin(ufunc: np.ufunc, method: str) -> Function | None:
    twin = _twin(ufunc)
    reduce, accumulate, update = _REDUCTIONS.get(ufunc.__name__, (None, None, None))
    if twin is None or method == "__call__":
        return twin
    if method == "outer":
        return _outer(twin)
    if method == "at":
        return update and _at(update)
    along = {"reduce": reduce, "accumulate": accumulate}.get(method)
    return along and _along_first_axis(along)


@functools.cache
def _outer(twin: Function) -> Function:
    return lambda a, b: twin(_shape.reshape(a, np.shape(a) + (1,) * np.ndim(b)), b)


@functools.cache
def _at(update: _index.Update) -> Function:
    def function(a: Any, indices: Any, values: Any) -> None:
        if not isinstance(a, qp.QTensor):
            raise NotIntegersError
        _subscript.update_item(a, indices, values, update)

    return function


@functools.cache
def _along_first_axis(function: Function) -> Function:
    return functools.partial(function, axis=0)


def call_ufunc(self: QTensor, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
    own = dict(keywords)
    if len(own.get("out", ())) == 1:
        own["out"] = own["out"][0]
    result = _call_twin(_ufunc_twin(ufunc, method), inputs, own)
    if result is not NotImplemented:
        return result
    if method == "at" and isinstance(inputs[0], Planes):
        raise TypeError(f"{ufunc.__name__}.at cannot write these values to a QTensor")
    return _on_values(ufunc if method == "__call__" else getattr(ufunc, method), inputs, keywords)


def call_function(
    self: QTensor,
    function: Function,
    types: Collection[type],
    arguments: tuple[Any, ...],
    keywords: Mapping[str, Any],
) -> Any:
    if not all(issubclass(kind, Planes | np.ndarray) for kind in types):
        return NotImplemented
    # An array that is indexed or written by a tensor stays NumPy's business.
    is_ours = not (
        function.__name__.startswith(("put", "take"))
        and arguments
        and not isinstance(arguments[0], Planes)
    )
    result = _call_twin(_twin(function), arguments, keywords) if is_ours else NotImplemented
    if result is not NotImplemented:
        return result
    if function.__name__ in ("put", "put_along_axis") and is_ours:
        raise TypeError(f"{function.__name__} cannot write to a QTensor with these arguments")
    return _on_values(function, arguments, keywords)
