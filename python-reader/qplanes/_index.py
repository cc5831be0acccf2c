"""Reading and writing by index and by mask."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, SupportsIndex, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _arguments, _core
from ._operands import (
    Overflow,
    Result,
    as_indices,
    as_operand,
    as_tensor,
    handle_of,
    optional_axis,
    overflow_code,
    reshaped,
    run,
    wrap_all,
)
from ._planes import Planes

if TYPE_CHECKING:
    from ._tensor import QTensor

Update: TypeAlias = Literal["assign", "add", "multiply", "min", "max"]
_UPDATES: dict[Update, int] = {"assign": 0, "add": 1, "multiply": 2, "min": 3, "max": 4}


def take(
    a: ArrayLike, indices: ArrayLike, axis: SupportsIndex | None = None, **how: Unpack[Result]
) -> QTensor:
    """Whole entries of an axis, which the indices' own axes replace."""
    tensor = as_tensor(a)
    arguments = (
        tensor._handle,
        optional_axis(axis, tensor),
        as_indices(indices, tensor)._handle,
        False,
    )
    return run(_core.take, arguments, how, tensor)


def take_along_axis(
    a: ArrayLike, indices: ArrayLike, axis: SupportsIndex | None = -1, **how: Unpack[Result]
) -> QTensor:
    """One element for each index."""
    tensor = as_tensor(a)
    arguments = (
        tensor._handle,
        optional_axis(axis, tensor),
        as_indices(indices, tensor)._handle,
        True,
    )
    return run(_core.take, arguments, how, tensor)


def gather_nd(a: ArrayLike, indices: ArrayLike, **how: Unpack[Result]) -> QTensor:
    """The last axis of the indices holds a position in the first axes of `a`."""
    tensor = as_tensor(a)
    return run(_core.gather_nd, (tensor._handle, as_indices(indices, tensor)._handle), how, tensor)


def masked_select(a: ArrayLike, mask: ArrayLike, **how: Unpack[Result]) -> QTensor:
    """``a[mask]``, for a mask of any type."""
    tensor = as_tensor(a)
    return run(_core.mask_select, (tensor._handle, as_indices(mask, tensor)._handle), how, tensor)


def flatnonzero(a: ArrayLike) -> QTensor:
    tensor = as_tensor(a)
    return type(tensor)(_core.flat_nonzero(tensor._handle))


def nonzero(a: ArrayLike) -> tuple[QTensor, ...]:
    return wrap_all(_core.nonzero(as_tensor(a)._handle))


def _target(a: object) -> _core.Tensor:
    if not isinstance(a, Planes):
        raise TypeError(f"only a QTensor can be written in place, not {type(a).__name__}")
    return a._handle


def _rule(update: Update, overflow: Overflow) -> tuple[int, int]:
    return _arguments.choice("update", update, _UPDATES), overflow_code(overflow)


def put(
    a: QTensor,
    indices: ArrayLike,
    values: ArrayLike,
    *,
    axis: SupportsIndex | None = None,
    update: Update = "assign",
    overflow: Overflow = "error",
) -> None:
    """Write to the entries that `take` would read. Without an axis, the values repeat as needed.

    With repeated indices the last value is assigned, and the other updates accumulate.
    """
    target, places, items = _target(a), as_indices(indices, a), as_operand(values)
    if (
        axis is None
        and not isinstance(items, int)
        and items.size > 1
        and items.shape != places.shape
    ):
        if items.size != places.size:
            items = take(items, as_tensor(np.arange(places.size) % items.size).to(items.device))
        items = reshaped(items, places.shape)
    rule = _rule(update, overflow)
    _core.put(target, optional_axis(axis, a), places._handle, handle_of(items), *rule, False)


def put_along_axis(
    a: QTensor,
    indices: ArrayLike,
    values: ArrayLike,
    axis: SupportsIndex | None,
    *,
    update: Update = "assign",
    overflow: Overflow = "error",
) -> None:
    """Write to the elements that `take_along_axis` would read."""
    target, places, items = _target(a), as_indices(indices, a), handle_of(as_operand(values))
    _core.put(target, optional_axis(axis, a), places._handle, items, *_rule(update, overflow), True)


def scatter_nd(
    a: QTensor,
    indices: ArrayLike,
    values: ArrayLike,
    *,
    update: Update = "assign",
    overflow: Overflow = "error",
) -> None:
    """Write to the entries that `gather_nd` would read."""
    target, places, items = _target(a), as_indices(indices, a), handle_of(as_operand(values))
    _core.scatter_nd(target, places._handle, items, *_rule(update, overflow))
