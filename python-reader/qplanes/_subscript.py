"""``a[index]`` and ``a[index] = values``, by NumPy's rules."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._index import Update, nonzero, put, take
from ._operands import (
    NotIntegersError,
    Operand,
    as_indices,
    as_operand,
    handle_of,
    handles_of,
    reshaped,
)
from ._shape import transpose

if TYPE_CHECKING:
    from ._tensor import QTensor

_WHOLE = slice(None)


def _read_item(item: Any, indexed: QTensor) -> Any:
    """None, Ellipsis, a slice, an int, or a tensor of indices or bools."""
    if item is None or item is Ellipsis or type(item) in (int, slice):
        return item
    if isinstance(item, np.integer):
        return operator.index(item)
    try:
        tensor = as_indices(item, indexed)
    except NotIntegersError:
        raise IndexError(
            "only integers, slices, ..., None, and arrays of integers or bools index a QTensor"
        ) from None
    return tensor if tensor.ndim or tensor.dtype == bool else operator.index(tensor)


def _is_mask(item: Any) -> bool:
    return getattr(item, "dtype", None) == np.bool_


def _axes_used(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return int(item.ndim) if _is_mask(item) else 1


def _entry(index: int, length: int) -> slice:
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of range for an axis of size {length}")
    return slice(index % length, index % length + 1)


class _Plan:
    """An index as two steps: slices give a window, and then tensors pick from some of its axes."""

    def __init__(self, shape: tuple[int, ...], items: list[Any]) -> None:
        self.ranges: list[slice] = []
        self.sizes: list[int] = []  # of the window, with its new axes
        self.is_new: list[bool] = []
        self.picked: list[int] = []  # the window's axes that an integer or a tensor indexes
        self.indices: list[tuple[QTensor, int]] = []  # each with the length of its axis
        self._shape = shape
        spare = len(shape) - sum(map(_axes_used, items))
        ellipses = sum(item is Ellipsis for item in items)
        if spare < 0:
            raise IndexError(f"too many indices for a tensor of rank {len(shape)}")
        if ellipses > 1:
            raise IndexError("an index can have only one ellipsis")
        picking = []
        for place, item in enumerate(items if ellipses else [*items, ...]):
            if item is None:
                self._add_axis(None)
            elif item is Ellipsis:
                for _ in range(spare):
                    self._add_axis(_WHOLE)
            elif isinstance(item, slice):
                self._add_axis(item)
            else:
                picking.append(place)
                self._pick(item)
        self.picks_are_apart = bool(picking) and picking[-1] - picking[0] >= len(picking)
        self.gives_element = not ellipses and len(self.picked) == len(self.sizes)
        while self.ranges and self.ranges[-1] == _WHOLE:
            self.ranges.pop()

    def _add_axis(self, span: slice | None) -> int:
        size = 1
        if span is not None:
            size = len(range(*span.indices(self._shape[len(self.ranges)])))
            self.ranges.append(span)
        self.sizes.append(size)
        self.is_new.append(span is None)
        return size

    def _pick(self, item: int | QTensor) -> None:
        first, axis = len(self.sizes), len(self.ranges)
        if isinstance(item, int):
            self._add_axis(_entry(item, self._shape[axis]))
        elif not _is_mask(item):
            self.indices.append((item, self._add_axis(_WHOLE)))
        elif item.shape != self._shape[axis : axis + item.ndim]:
            raise IndexError(
                f"a mask of the shape {item.shape} does not match {self._shape[axis:]}"
            )
        else:
            for _ in range(item.ndim or 1):
                self._add_axis(_WHOLE if item.ndim else None)
            self.indices.append((nonzero(reshaped(item, (item.size,)))[0], item.size))
        self.picked += range(first, len(self.sizes))

    def window(self, tensor: QTensor) -> QTensor:
        return type(tensor)(_core.sliced(None, tensor._handle, tuple(self.ranges)))

    @property
    def kept_sizes(self) -> tuple[int, ...]:
        return tuple([size for axis, size in enumerate(self.sizes) if axis not in self.picked])

    def _order(self) -> list[int]:
        """The window's axes, with the picked ones first if they are apart."""
        axes = range(len(self.sizes))
        return sorted(axes, key=lambda i: self.picks_are_apart and i not in self.picked)

    def table(self, window: QTensor) -> tuple[QTensor, int]:
        """The window with its picked axes made into one, and that axis."""
        if self.picks_are_apart:
            window = transpose(reshaped(window, tuple(self.sizes)), self._order())
        axis, kept = 0 if self.picks_are_apart else self.picked[0], self.kept_sizes
        length = math.prod([self.sizes[i] for i in self.picked])
        return reshaped(window, (*kept[:axis], length, *kept[axis:])), axis

    def window_from(self, table: QTensor, shape: tuple[int, ...]) -> QTensor:
        order = self._order()
        axes = reshaped(table, tuple([self.sizes[i] for i in order]))
        return reshaped(transpose(axes, map(order.index, range(len(order)))), shape)

    def positions(self) -> QTensor:
        tensors = [tensor for tensor, _ in self.indices]
        if len(tensors) == 1:
            return tensors[0]
        try:
            np.broadcast_shapes(*[tensor.shape for tensor in tensors])
        except ValueError:
            shapes = ", ".join(str(tensor.shape) for tensor in tensors)
            raise IndexError(f"indices of the shapes {shapes} do not broadcast") from None
        lengths = tuple([length for _, length in self.indices])
        return type(tensors[0])(_core.ravel_indices(handles_of(tensors), lengths))

    def window_values(self, values: Operand) -> Operand:
        """Values for ``a[index]``, with the axes of the window."""
        if isinstance(values, int) or not values.ndim:
            return values
        wanted = self.kept_sizes
        extra = max(values.ndim - len(wanted), 0)
        given = (1,) * (len(wanted) - values.ndim) + values.shape[extra:]
        if math.prod(values.shape[:extra]) != 1 or any(
            size not in (1, limit) for size, limit in zip(given, wanted, strict=True)
        ):
            raise ValueError(f"the shape {values.shape} does not broadcast to {wanted}")
        sizes = iter(given)
        spread = [1 if axis in self.picked else next(sizes) for axis in range(len(self.sizes))]
        return reshaped(
            values, tuple([size for size, new in zip(spread, self.is_new, strict=True) if not new])
        )


def _read_items(index: Any, tensor: QTensor) -> list[Any]:
    return [_read_item(item, tensor) for item in (index if isinstance(index, tuple) else (index,))]


def _is_one_mask(items: list[Any]) -> bool:
    return len(items) == 1 and _is_mask(items[0]) and items[0].ndim > 0


def get_item(tensor: QTensor, index: Any) -> QTensor:
    kind, shape = type(tensor), tensor.shape
    if shape and type(index) is int:
        entry = _core.reshape(
            _core.sliced(None, tensor._handle, (_entry(index, shape[0]),)), shape[1:]
        )
        # One element is a copy, as in NumPy, so that two can be swapped.
        return kind(entry if len(shape) > 1 else _core.copy(entry))
    if shape and type(index) is slice and index.step is None:
        return kind(_core.sliced(None, tensor._handle, (index,)))
    items = _read_items(index, tensor)
    if _is_one_mask(items):
        return kind(_core.mask_select(None, tensor._handle, items[0]._handle))
    plan = _Plan(shape, items)
    # Slicing several axes copies any parameters, which a lookup of whole rows does not need.
    is_whole = plan.indices and all(each == _WHOLE for each in plan.ranges)
    window = tensor if is_whole else plan.window(tensor)
    if plan.indices:
        table, axis = plan.table(window)
        return take(table, plan.positions(), axis)
    result = reshaped(window, plan.kept_sizes)
    if plan.gives_element:
        return result.copy()
    if tensor.writable and not window.writable:
        result._origin = tensor._handle, tuple(items)
    return result


def update_item(tensor: QTensor, index: Any, values: Any, update: Update = "assign") -> None:
    items, operand = _read_items(index, tensor), as_operand(values)
    if update == "assign" and _is_one_mask(items):
        _core.mask_assign(tensor._handle, items[0]._handle, handle_of(operand))
        return
    plan = _Plan(tensor.shape, items)
    if not plan.indices:
        if update == "assign":
            fitted = handle_of(plan.window_values(operand))
            _core.slice_assign(tensor._handle, tuple(plan.ranges), fitted)
            return
        # A true scalar picks the whole window once.
        plan = _Plan(tensor.shape, [as_indices(True, tensor), *items])
    window = plan.window(tensor)
    table, axis = plan.table(window)
    if table.writable or not tensor.writable:
        put(table, plan.positions(), operand, axis=axis, update=update)
        return
    table = table.copy()
    put(table, plan.positions(), operand, axis=axis, update=update)
    changed = plan.window_from(table, window.shape)
    _core.slice_assign(tensor._handle, tuple(plan.ranges), changed._handle)
