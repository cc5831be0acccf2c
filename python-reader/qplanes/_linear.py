"""Matrix products and Hamming distances."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from . import _arguments, _core
from ._arguments import Array, array_argument
from ._device import Borrowed
from ._operands import Result, as_tensor, run, wrap_all
from ._planes import Planes

if TYPE_CHECKING:
    from ._tensor import QTensor

Activations: TypeAlias = Literal["float", "int8"]
_ROUNDS: dict[Activations, bool] = {"float": False, "int8": True}
# Elements decoded at a time, for products in float64 or with a stack of matrices.
_PANEL = 1 << 18


def rounds(activations: Activations) -> bool:
    return bool(_arguments.choice("activations", activations, _ROUNDS))


def linear(
    x: ArrayLike,
    w: QTensor,
    bias: ArrayLike | None = None,
    *,
    inputs_first: bool = False,
    activations: Activations = "float",
    out: Any = None,
) -> Any:
    """``x @ w.T + bias`` for weights stored [out, in], or ``x @ w + bias`` with `inputs_first`.

    `x` is float32, float16 or bfloat16, and the result has its type. With `activations="int8"` it
    is first rounded, which is faster.
    """
    if not isinstance(w, Planes):
        raise TypeError(f"the weights must be a QTensor, not {type(w).__name__}")
    values = _arguments.to_array(x)
    shape = values.shape[:-1] + (w.shape[1:2] if inputs_first else w.shape[:1])
    dtype = values.dtype if values.dtype.isnative else values.dtype.newbyteorder()
    offsets = None if bias is None else _arguments.to_array(bias)
    if out is None:
        target = _arguments.to_output(out := _arguments.new_array(shape, dtype, w.device))
    else:
        target = _arguments.to_output(out)
        if target.shape != shape or target.dtype != dtype:
            raise ValueError(f"out needs the shape {shape} and the type {dtype}")
        values = _apart_from(target, values)
        offsets = None if offsets is None else _apart_from(target, offsets)
    _core.linear(
        array_argument(values),
        w._handle,
        None if offsets is None else array_argument(offsets),
        inputs_first,
        rounds(activations),
        array_argument(target),
    )
    return out


def _apart_from(target: Array | Borrowed, values: Array | Borrowed) -> Array | Borrowed:
    """A GPU has read all of `x` before it writes a result."""
    if isinstance(target, Borrowed) or isinstance(values, Borrowed):
        return values
    return values.copy() if np.may_share_memory(target, values) else values


def _multiply_panels(
    floats: Array,
    weights: Planes,
    first: int,
    shape: tuple[int, int],
    weights_first: bool,
    out: Array,
) -> None:
    """Adds the product with the matrix that starts at element `first` of the weights."""
    rows, columns = shape
    step = max(_PANEL // max(columns, 1), 1)
    buffer = np.empty((min(step, rows), columns), out.dtype)
    for start in range(0, rows, step):
        panel = weights._read_values(first + start * columns, buffer[: rows - start])
        if weights_first:
            np.matmul(panel, floats, out=out[..., start : start + step, :])
        else:
            out += floats[..., start : start + step] @ panel


def _real_matmul(floats: Array, weights: Planes, weights_first: bool) -> Any:
    shapes = (weights.shape, floats.shape) if weights_first else (floats.shape, weights.shape)
    if not all(shapes):
        raise ValueError("matmul needs at least one axis on each side")
    left = (1, *shapes[0]) if len(shapes[0]) == 1 else shapes[0]
    right = (*shapes[1], 1) if len(shapes[1]) == 1 else shapes[1]
    if left[-1] != right[-2]:
        raise ValueError(f"cannot multiply the shapes {shapes[0]} and {shapes[1]}")
    own, other = (left, right) if weights_first else (right, left)
    dtype = np.result_type(
        np.float32, weights.dtype, np.float64 if floats.itemsize > 4 else np.float32
    )
    if dtype == np.float32 and len(weights.shape) == 2:
        matrix, floats = cast("QTensor", weights), floats.astype(dtype, copy=False)
        if weights_first and floats.ndim > 1:
            return linear(floats.swapaxes(-1, -2), matrix).swapaxes(-1, -2)
        return linear(floats, matrix, inputs_first=not weights_first)
    batch = np.broadcast_shapes(left[:-2], right[:-2])
    floats = np.broadcast_to(floats.astype(dtype, copy=False).reshape(other), batch + other[-2:])
    out = np.zeros((*batch, left[-2], right[-1]), dtype)
    for number, position in enumerate(np.ndindex(own[:-2])):
        shared = [slice(None) if size == 1 else i for i, size in zip(position, own, strict=False)]
        part = (..., *shared, slice(None), slice(None))
        first = number * math.prod(own[-2:])
        _multiply_panels(floats[part], weights, first, (own[-2], own[-1]), weights_first, out[part])
    return out.reshape(batch + shapes[0][-2:-1] + (right[-1:] if len(shapes[1]) > 1 else ()))[()]


def matmul(a: ArrayLike, b: ArrayLike, /, **how: Unpack[Result]) -> Any:
    """The exact product of integers, as a QTensor. With one float operand, an array of floats."""
    for weights, other in ((a, b), (b, a)):
        if isinstance(weights, Planes) and not isinstance(other, Planes):
            floats = _arguments.to_array(other)
            if "float" in _arguments.dtype_name(floats.dtype):
                if how:
                    raise TypeError(f"a product with floats takes no {min(how)}")
                if not isinstance(floats, Borrowed) and weights.device == "cpu":
                    return _real_matmul(floats, weights, weights is a)
                if weights is a and floats.ndim != 1:
                    raise TypeError("on a GPU, the weights come second, or the floats are a vector")
                return linear(
                    cast(Any, floats), cast("QTensor", weights), inputs_first=weights is b
                )
    left, right = as_tensor(a), as_tensor(b)
    return run(_core.matmul, (left._handle, right._handle), how, left, right)


def hamming(a: ArrayLike, b: ArrayLike, **how: Unpack[Result]) -> QTensor:
    """For ``[m, d]`` and ``[n, d]``, the ``[m, n]`` counts of the places where two rows differ."""
    return run(_core.hamming, (as_tensor(a)._handle, as_tensor(b)._handle), how)


def hamming_nearest(a: ArrayLike, b: ArrayLike, k: int) -> tuple[QTensor, QTensor]:
    """For each row of `a`, the distances and indices of the `k` nearest rows of `b`."""
    distances, indices = wrap_all(
        _core.hamming_nearest(as_tensor(a)._handle, as_tensor(b)._handle, k)
    )
    return distances, indices
