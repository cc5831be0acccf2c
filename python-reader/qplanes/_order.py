"""Sorting, and the distinct elements."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, SupportsIndex, Unpack

from numpy.typing import ArrayLike

from . import _core
from ._operands import Result, as_tensor, optional_axis, run, wrap_all

if TYPE_CHECKING:
    from ._tensor import QTensor


def sort(
    a: ArrayLike,
    axis: SupportsIndex | None = -1,
    *,
    descending: bool = False,
    **how: Unpack[Result],
) -> QTensor:
    tensor = as_tensor(a)
    arguments = tensor._handle, optional_axis(axis, tensor), descending, False
    return run(_core.sort, arguments, how, tensor)


def argsort(a: ArrayLike, axis: SupportsIndex | None = -1, *, descending: bool = False) -> QTensor:
    """Equal elements keep their order."""
    tensor = as_tensor(a)
    return run(_core.sort, (tensor._handle, optional_axis(axis, tensor), descending, True), {})


def topk(
    a: ArrayLike, k: int, axis: SupportsIndex | None = -1, *, largest: bool = True
) -> tuple[QTensor, QTensor]:
    """The first `k` values in sorted order, and their indices. Ties go to the lowest index."""
    tensor = as_tensor(a)
    values, indices = wrap_all(_core.top_k(tensor._handle, optional_axis(axis, tensor), k, largest))
    return values, indices


def _distinct(a: ArrayLike, axis: SupportsIndex | None, consecutive: bool, *wanted: bool) -> Any:
    tensor = as_tensor(a)
    found = wrap_all(
        _core.unique(tensor._handle, optional_axis(axis, tensor), consecutive, *wanted)
    )
    return found if any(wanted) else found[0]


def unique(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    """The distinct elements or slices, ascending. With any flag, a tuple that starts with them."""
    return _distinct(a, axis, False, return_index, return_inverse, return_counts)


def unique_consecutive(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    """As `unique`, but it only merges equal neighbours."""
    return _distinct(a, axis, True, return_index, return_inverse, return_counts)
