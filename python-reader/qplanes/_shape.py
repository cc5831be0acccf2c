"""Operations that rearrange one tensor.

Where NumPy gives a view, so do these if the elements stay one run. Otherwise the copy is read-only.
"""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any, SupportsIndex, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arguments import ShapeLike, shape_tuple
from ._index import take
from ._operands import Axes, Result, as_tensor, one_axis, optional_axis, reshaped, run, several_axes

if TYPE_CHECKING:
    from ._tensor import QTensor


def reshape(a: ArrayLike, shape: ShapeLike, *more: SupportsIndex) -> QTensor:
    """A view with another shape, in which one size may be -1."""
    tensor = as_tensor(a)
    sizes: tuple[Any, ...] = (shape, *more) if more else shape_tuple(shape)
    if -1 in sizes and sizes.count(-1) == 1 and (known := -math.prod(sizes)) > 0:
        sizes = tuple([tensor.size // known if size == -1 else size for size in sizes])
    return type(tensor)(_core.reshape(tensor._handle, sizes))


def ravel(a: ArrayLike) -> QTensor:
    """A view with one axis."""
    tensor = as_tensor(a)
    return reshape(tensor, (tensor.size,))


def expand_dims(a: ArrayLike, axis: ShapeLike) -> QTensor:
    tensor = as_tensor(a)
    ndim = tensor.ndim + len(shape_tuple(axis))
    added, sizes = several_axes(axis, ndim), iter(tensor.shape)
    return reshape(tensor, [1 if i in added else next(sizes) for i in range(ndim)])


def squeeze(a: ArrayLike, axis: Axes = None) -> QTensor:
    tensor = as_tensor(a)
    shape, named = tensor.shape, several_axes(axis, tensor.ndim)
    if axis is not None and any(shape[i] != 1 for i in named):
        raise ValueError(f"cannot squeeze the axis {axis} out of the shape {shape}")
    return reshape(tensor, [size for i, size in enumerate(shape) if size != 1 or i not in named])


def transpose(a: ArrayLike, axes: Axes = None, **how: Unpack[Result]) -> QTensor:
    tensor = as_tensor(a)
    order = several_axes(axes, tensor.ndim)
    return run(_core.permute, (tensor._handle, order[::-1] if axes is None else order), how, tensor)


def swapaxes(
    a: ArrayLike, axis1: SupportsIndex, axis2: SupportsIndex, **how: Unpack[Result]
) -> QTensor:
    tensor = as_tensor(a)
    order = list(range(tensor.ndim))
    first, second = one_axis(axis1, len(order)), one_axis(axis2, len(order))
    order[first], order[second] = second, first
    return run(_core.permute, (tensor._handle, tuple(order)), how, tensor)


def moveaxis(
    a: ArrayLike, source: ShapeLike, destination: ShapeLike, **how: Unpack[Result]
) -> QTensor:
    tensor = as_tensor(a)
    sources, places = several_axes(source, tensor.ndim), several_axes(destination, tensor.ndim)
    if len(sources) != len(places):
        raise ValueError("source and destination must name as many axes")
    moved = dict(zip(places, sources, strict=True))
    others = (axis for axis in range(tensor.ndim) if axis not in sources)
    order = [moved[i] if i in moved else next(others) for i in range(tensor.ndim)]
    return transpose(tensor, order, **how)


def flip(a: ArrayLike, axis: Axes = None, **how: Unpack[Result]) -> QTensor:
    tensor = as_tensor(a)
    return run(_core.flip, (tensor._handle, several_axes(axis, tensor.ndim)), how, tensor)


def broadcast_to(a: ArrayLike, shape: ShapeLike, **how: Unpack[Result]) -> QTensor:
    tensor = as_tensor(a)
    return run(_core.expand, (tensor._handle, shape_tuple(shape)), how, tensor)


def unfold(
    a: ArrayLike, axis: SupportsIndex, size: int, step: int = 1, **how: Unpack[Result]
) -> QTensor:
    """The axis then counts windows, `step` apart, and a new last axis runs through each."""
    tensor = as_tensor(a)
    return run(_core.unfold, (tensor._handle, one_axis(axis, tensor.ndim), size, step), how, tensor)


def repeat(
    a: ArrayLike, repeats: ArrayLike, axis: SupportsIndex | None = None, **how: Unpack[Result]
) -> QTensor:
    """Each entry of the axis several times in a row: one count, or one for each entry."""
    tensor = as_tensor(a)
    along = optional_axis(axis, tensor)
    if not isinstance(repeats, int):
        counts = np.asarray(repeats)
        if counts.size != 1:
            length = tensor.size if along is None else tensor.shape[along]
            places = as_tensor(np.repeat(np.arange(length), counts)).to(tensor.device)
            return take(tensor, places, along, **how)
        repeats = operator.index(counts.item())
    return run(_core.repeat, (tensor._handle, along, repeats, False), how, tensor)


def tile(a: ArrayLike, reps: ShapeLike, **how: Unpack[Result]) -> QTensor:
    """The whole tensor several times along each of its last axes."""
    tensor, counts = as_tensor(a), shape_tuple(reps)
    tensor = reshaped(tensor, (1,) * (len(counts) - tensor.ndim) + tensor.shape)
    steps = [(axis - len(counts), count) for axis, count in enumerate(counts) if count != 1]
    if not steps:
        return run(_core.sliced, (tensor._handle, ()), how, tensor) if how else tensor.copy()
    for axis, count in reversed(steps):
        arguments = tensor._handle, axis, count, True
        tensor = run(_core.repeat, arguments, how if axis == steps[0][0] else {}, tensor)
    return tensor
