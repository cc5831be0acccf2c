"""Joining tensors, and cutting them apart."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, SupportsIndex, Unpack

from numpy.typing import ArrayLike

from . import _core
from ._operands import Result, as_tensor, handles_of, optional_axis, run, wrap_all
from ._shape import expand_dims

if TYPE_CHECKING:
    from ._tensor import QTensor


def concatenate(
    tensors: Iterable[ArrayLike], axis: SupportsIndex | None = 0, **how: Unpack[Result]
) -> QTensor:
    parts = list(map(as_tensor, tensors))
    along = optional_axis(axis, parts[0]) if parts else None
    return run(_core.concatenate, (handles_of(parts), along), how, *parts)


def stack(tensors: Iterable[ArrayLike], axis: SupportsIndex = 0, **how: Unpack[Result]) -> QTensor:
    return concatenate([expand_dims(part, axis) for part in tensors], axis, **how)


def flatten(tensors: Iterable[ArrayLike], **how: Unpack[Result]) -> QTensor:
    """All the codes along one axis, in a type that holds them. A single tensor gives a view."""
    if hasattr(tensors, "shape"):
        raise TypeError("flatten takes a list of tensors; for one tensor, use ravel")
    parts = list(map(as_tensor, tensors)) if how.get("bits") else []
    return run(_core.flatten, (handles_of(parts or tensors),), how, *parts)


def unflatten(flat: ArrayLike, like: Iterable[ArrayLike]) -> list[QTensor]:
    """Writable views of `flat`, with its type and the shapes and parameters of `like`."""
    return list(wrap_all(_core.unflatten(as_tensor(flat)._handle, handles_of(like))))


def flatten_sparse(tensors: Iterable[tuple[ArrayLike, ArrayLike]]) -> tuple[QTensor, QTensor]:
    """Flatten the indices, and the values, of (indices, values) pairs."""
    pairs = list(tensors)
    return flatten([indices for indices, _ in pairs]), flatten([values for _, values in pairs])


def unflatten_sparse(
    flat: tuple[ArrayLike, ArrayLike], like: Iterable[tuple[ArrayLike, ArrayLike]]
) -> list[tuple[QTensor, QTensor]]:
    pairs = list(like)
    indices, values = (unflatten(flat[i], [pair[i] for pair in pairs]) for i in range(2))
    return list(zip(indices, values, strict=True))
