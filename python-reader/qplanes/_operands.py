"""What the operations share: their operands, axes and options for the result."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypeAlias, TypedDict

import numpy as np

# QTensor takes its methods from the modules that import this one, so it is looked up late.
import qplanes as qp

from . import _arguments, _core
from ._planes import Planes

if TYPE_CHECKING:
    from ._tensor import QTensor

Operand: TypeAlias = "QTensor | int"
Axes: TypeAlias = SupportsIndex | Iterable[SupportsIndex] | None
Overflow: TypeAlias = Literal["error", "wrap", "saturate"]
_OVERFLOW: dict[Overflow, int] = {"error": 0, "wrap": 1, "saturate": 2}


class Result(TypedDict, total=False):
    """Where a result goes, its type, and what becomes of a value that does not fit.

    With `bits` alone, the result is signed if an operand is. `device` is for a result with no
    tensor among its operands.
    """

    out: QTensor | None
    bits: int | None
    signed: bool | None
    overflow: Overflow
    device: str | None


_KEYWORDS = Result.__optional_keys__


class NotIntegersError(TypeError):
    """An argument that has no exact packed form."""


def as_tensor(values: object) -> QTensor:
    if isinstance(values, qp.QTensor):
        return values
    array = _arguments.to_array(values)
    if isinstance(values, list | tuple) and 0 in array.shape:
        array = np.empty(array.shape, np.int64)
    if array.dtype.kind not in "biu":
        raise NotIntegersError(f"the operation takes bools and integers, not {array.dtype}")
    return qp.QTensor(_core.pack(_arguments.array_argument(array), 0, 0))


def as_indices(indices: object, tensor: Planes) -> QTensor:
    """Python's own sequences and numbers are on no device, so they go to the tensor's."""
    packed = as_tensor(indices)
    is_plain = isinstance(indices, list | tuple | range | int)
    return packed.to(tensor.device) if is_plain and tensor.device != "cpu" else packed


def as_operand(values: object) -> Operand:
    if isinstance(values, int | qp.QTensor):
        return values
    if isinstance(values, np.integer | np.bool_):
        return values.item()
    return as_tensor(values)


def handle_of(operand: Operand) -> _core.Tensor | int:
    return operand if isinstance(operand, int) else operand._handle


def handles_of(tensors: Iterable[object]) -> tuple[_core.Tensor, ...]:
    return tuple([(t if isinstance(t, Planes) else as_tensor(t))._handle for t in tensors])


def wrap_all(handles: Iterable[_core.Tensor]) -> tuple[QTensor, ...]:
    return tuple(map(qp.QTensor, handles))


def overflow_code(overflow: Overflow) -> int:
    return _arguments.choice("overflow", overflow, _OVERFLOW)


def _options(how: Result, operands: tuple[Operand, ...]) -> _core._How:
    if not _KEYWORDS.issuperset(how):
        raise TypeError(f"unexpected keyword argument {min(how.keys() - _KEYWORDS)!r}")
    out, bits, signed = how.get("out"), how.get("bits"), how.get("signed")
    overflow = overflow_code(how["overflow"]) if "overflow" in how else 0
    device = None if how.get("device") is None else str(how["device"])
    if out is not None:
        if not isinstance(out, Planes):
            raise TypeError(f"out must be a QTensor, not {type(out).__name__}")
        if len(how) > 1 and (bits not in (None, out.bits) or signed not in (None, out.signed)):
            raise ValueError("bits and signed differ from those of out")
        return 0, False, overflow, out._handle, device
    if bits is None and signed is not None:
        raise ValueError("signed needs bits too")
    if bits is not None and signed is None:
        signed = any(x < 0 if isinstance(x, int) else x.signed for x in operands)
    return _arguments.positive("bits", bits), bool(signed), overflow, None, device


def run(
    call: Callable[..., _core.Tensor], arguments: tuple[Any, ...], how: Result, *operands: Operand
) -> QTensor:
    """Makes one of the extension's calls that take options for the result."""
    if not how:
        return qp.QTensor(call(None, *arguments))
    handle, out = call(_options(how, operands), *arguments), how.get("out")
    return qp.QTensor(handle) if out is None else out


def reshaped(tensor: QTensor, shape: tuple[int, ...]) -> QTensor:
    return tensor if shape == tensor.shape else qp.QTensor(_core.reshape(tensor._handle, shape))


def run_reshaped(
    call: Callable[..., _core.Tensor],
    arguments: tuple[Any, ...],
    how: Result,
    operand: QTensor,
    shapes: tuple[tuple[int, ...], tuple[int, ...]],
) -> QTensor:
    """The same for a call whose result has the first shape, where the second is wanted."""
    own, wanted = shapes
    out = how.get("out")
    if not isinstance(out, Planes):
        return reshaped(run(call, arguments, how, operand), wanted)
    if out.shape != wanted:
        raise ValueError(f"the result has the shape {wanted}, and the output {out.shape}")
    run(call, arguments, {**how, "out": reshaped(out, own)})
    return out


def one_axis(axis: SupportsIndex, ndim: int) -> int:
    index = operator.index(axis)
    if not -ndim <= index < ndim:
        raise np.exceptions.AxisError(index, ndim)
    return index % ndim


def optional_axis(axis: SupportsIndex | None, tensor: QTensor) -> int | None:
    return None if axis is None else one_axis(axis, tensor.ndim)


def several_axes(axes: Axes, ndim: int) -> tuple[int, ...]:
    if axes is None:
        return tuple(range(ndim))
    found = tuple([one_axis(axis, ndim) for axis in _arguments.shape_tuple(axes)])
    if len(set(found)) < len(found):
        raise ValueError(f"an axis is named twice in {axes}")
    return found
