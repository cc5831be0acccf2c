"""Reductions, running totals and counts."""

from __future__ import annotations

import builtins
import math
from typing import TYPE_CHECKING, Any, SupportsIndex, Unpack

import numpy as np
from numpy.typing import ArrayLike

import qplanes as qp

from . import _core
from ._arguments import Array
from ._operands import (
    Axes,
    NotIntegersError,
    Result,
    as_tensor,
    optional_axis,
    reshaped,
    run,
    run_reshaped,
    several_axes,
    wrap_all,
)
from ._order import unique
from ._shape import transpose

if TYPE_CHECKING:
    from ._tensor import QTensor

# The values of the C library's qp_reduction.
SUM, PRODUCT, MIN, MAX, ARGMIN, ARGMAX, MEAN, ANY, ALL, COUNT_NONZERO = range(10)


def _kept_shape(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])


def _reduce(reduction: int, a: ArrayLike, axis: Axes, keepdims: bool, how: Result) -> QTensor:
    if axis is None and not keepdims and not how and type(a) is qp.QTensor:
        return qp.QTensor(_core.reduce(None, reduction, a._handle, None))
    tensor = as_tensor(a)
    if not keepdims and (axis is None or type(axis) is int):
        arguments = reduction, tensor._handle, optional_axis(axis, tensor)
        return run(_core.reduce, arguments, how, tensor)
    shape, axes = tensor.shape, tuple(sorted(several_axes(axis, tensor.ndim)))
    others = [i for i in range(len(shape)) if i not in axes]
    rest = tuple([shape[i] for i in others])
    # The axes become one: where they are if they are neighbours, and otherwise at the end.
    are_neighbours = axes and axes[-1] - axes[0] < len(axes)
    place = axes[0] if are_neighbours else len(rest)
    # The library refuses a scaled tensor with a better message than a reshape would.
    if not tensor.scaled:
        tensor = tensor if are_neighbours else transpose(tensor, (*others, *axes))
        length = math.prod(shape[i] for i in axes)
        tensor = reshaped(tensor, (*rest[:place], length, *rest[place:]))
    shapes = rest, _kept_shape(shape, axes) if keepdims else rest
    return run_reshaped(_core.reduce, (reduction, tensor._handle, place), how, tensor, shapes)


def sum(
    a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, **how: Unpack[Result]
) -> QTensor:
    return _reduce(SUM, a, axis, keepdims, how)


def prod(
    a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, **how: Unpack[Result]
) -> QTensor:
    return _reduce(PRODUCT, a, axis, keepdims, how)


def min(
    a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, **how: Unpack[Result]
) -> QTensor:
    return _reduce(MIN, a, axis, keepdims, how)


def max(
    a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, **how: Unpack[Result]
) -> QTensor:
    return _reduce(MAX, a, axis, keepdims, how)


def argmin(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    *,
    keepdims: bool = False,
    **how: Unpack[Result],
) -> QTensor:
    """Ties go to the lowest index."""
    return _reduce(ARGMIN, a, axis, keepdims, how)


def argmax(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    *,
    keepdims: bool = False,
    **how: Unpack[Result],
) -> QTensor:
    """Ties go to the lowest index."""
    return _reduce(ARGMAX, a, axis, keepdims, how)


def trunc_mean(
    a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, **how: Unpack[Result]
) -> QTensor:
    """The mean, rounded towards zero."""
    return _reduce(MEAN, a, axis, keepdims, how)


def any(
    a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, **how: Unpack[Result]
) -> QTensor:
    return _reduce(ANY, a, axis, keepdims, how)


def all(
    a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, **how: Unpack[Result]
) -> QTensor:
    return _reduce(ALL, a, axis, keepdims, how)


def count_nonzero(
    a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, **how: Unpack[Result]
) -> QTensor:
    return _reduce(COUNT_NONZERO, a, axis, keepdims, how)


def mean(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """NumPy's mean, as floats. For integers it divides the exact sum."""
    tensor = as_tensor(a)
    axes = several_axes(axis, tensor.ndim)
    count = math.prod(tensor.shape[i] for i in axes)
    if not count:
        raise ValueError("there is no mean of no elements")
    if tensor.device != "cpu" and (tensor.scaled or count < tensor.size):
        raise TypeError(
            "on a GPU, mean gives only one number, from integers; use sum or trunc_mean"
        )
    if tensor.scaled:
        return np.asarray(tensor).mean(axes, keepdims=keepdims)
    if tensor.bits + count.bit_length() <= 64:
        return sum(tensor, axis, keepdims=keepdims).to("cpu").unpack() / count
    high, low = (
        sum(half, axis, keepdims=keepdims).to("cpu").unpack().astype(object)
        for half in (tensor >> 32, tensor & 0xFFFFFFFF)
    )
    return np.asarray((high * 2**32 + low) / count, np.float64)[()]


def _with_indices(
    reduction: int, a: ArrayLike, axis: SupportsIndex | None, keepdims: bool
) -> tuple[QTensor, QTensor]:
    tensor = as_tensor(a)
    handles = _core.reduce_with_indices(reduction, tensor._handle, optional_axis(axis, tensor))
    values, indices = wrap_all(handles)
    if not keepdims:
        return values, indices
    shape = _kept_shape(tensor.shape, several_axes(axis, tensor.ndim))
    return reshaped(values, shape), reshaped(indices, shape)


def min_with_indices(
    a: ArrayLike, axis: SupportsIndex | None = None, *, keepdims: bool = False
) -> tuple[QTensor, QTensor]:
    return _with_indices(MIN, a, axis, keepdims)


def max_with_indices(
    a: ArrayLike, axis: SupportsIndex | None = None, *, keepdims: bool = False
) -> tuple[QTensor, QTensor]:
    return _with_indices(MAX, a, axis, keepdims)


def _scan(reduction: int, a: ArrayLike, axis: SupportsIndex | None, how: Result) -> QTensor:
    tensor = as_tensor(a)
    return run(_core.scan, (reduction, tensor._handle, optional_axis(axis, tensor)), how, tensor)


def cumsum(a: ArrayLike, axis: SupportsIndex | None = None, **how: Unpack[Result]) -> QTensor:
    return _scan(SUM, a, axis, how)


def cumprod(a: ArrayLike, axis: SupportsIndex | None = None, **how: Unpack[Result]) -> QTensor:
    return _scan(PRODUCT, a, axis, how)


def cummin(a: ArrayLike, axis: SupportsIndex | None = None, **how: Unpack[Result]) -> QTensor:
    return _scan(MIN, a, axis, how)


def cummax(a: ArrayLike, axis: SupportsIndex | None = None, **how: Unpack[Result]) -> QTensor:
    return _scan(MAX, a, axis, how)


def bincount(x: ArrayLike, *, minlength: int = 0, **how: Unpack[Result]) -> QTensor:
    """Entry i counts the elements that equal i, in a tensor of any rank."""
    tensor = as_tensor(x)
    if minlength < 0:
        raise ValueError("minlength cannot be negative")
    bins = minlength
    if tensor.size and not tensor.scaled and (tensor.signed or minlength < 1 << tensor.bits):
        least, greatest = _core.extremes(tensor._handle)
        if least < 0:
            raise ValueError(f"bincount cannot count the negative element {least}")
        bins = builtins.max(minlength, greatest + 1)
    return run(_core.histogram, (tensor._handle, 0, bins), how)


def _bin_on_gpu(values: QTensor, counts: QTensor, bins: Any, span: Any) -> tuple[QTensor, Array]:
    """Only the extremes reach the host, for NumPy to place the edges."""
    ends = _core.extremes(values._handle) if values.size else (0, 0)
    if values.scaled or builtins.max(map(abs, ends)) >= 1 << 53:
        raise TypeError("on a GPU, histogram takes plain integers of up to 53 bits")
    edges = np.histogram_bin_edges(np.array(ends, values.dtype)[: 2 * values.size], bins, span)
    bounds = edges.astype(np.float64)
    limits = np.append(np.ceil(bounds[:-1]), np.floor(bounds[-1]) + 1).clip(ends[0], ends[1] + 1)
    is_below = values < as_tensor(limits.astype(np.int64)[:, None]).to(values.device)
    totals = sum(is_below * counts, axis=1)
    return qp.pack(totals[1:] - totals[:-1]), edges


def histogram(
    a: ArrayLike, bins: ArrayLike = 10, range: tuple[float, float] | None = None
) -> tuple[QTensor, Array]:
    """NumPy's counts and edges."""
    if isinstance(bins, str):
        raise NotIntegersError("bins must be a count or the edges")
    values, counts = unique(as_tensor(a), return_counts=True)
    if values.device != "cpu":
        return _bin_on_gpu(values, counts, bins, range)
    totals, edges = np.histogram(np.asarray(values), bins, range, weights=counts.unpack())
    return as_tensor(totals), edges
