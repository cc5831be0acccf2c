"""The ways to make a tensor."""

from __future__ import annotations

from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _arguments, _core
from ._arguments import (
    Array,
    Compression,
    GroupSize,
    Negatives,
    ShapeLike,
    array_argument,
    positive,
)
from ._elementwise import cast
from ._operands import Result, as_operand, as_tensor, handle_of, run
from ._planes import parameter_argument
from ._tensor import QTensor


def empty(shape: ShapeLike, bits: int = 1, signed: bool = False, *, device: str = "cpu") -> QTensor:
    """A tensor whose codes are undefined, to pass as `out`."""
    sizes = _arguments.shape_tuple(shape)
    return QTensor(_core.empty(sizes, bits - bool(signed), signed, str(device)))


def full(shape: ShapeLike, fill_value: ArrayLike, **how: Unpack[Result]) -> QTensor:
    """The value at every position, by default in the narrowest type that holds it."""
    value = as_operand(fill_value)
    return run(_core.full, (_arguments.shape_tuple(shape), handle_of(value)), how, value)


def zeros(shape: ShapeLike, bits: int = 1, signed: bool = False, *, device: str = "cpu") -> QTensor:
    return full(shape, 0, out=empty(shape, bits, signed, device=device))


def ones(shape: ShapeLike, bits: int = 1, signed: bool = False, *, device: str = "cpu") -> QTensor:
    return full(shape, 1, out=empty(shape, bits, signed, device=device))


def full_like(a: ArrayLike, fill_value: ArrayLike) -> QTensor:
    """The value, in the shape and type of a tensor of integers."""
    result = empty_like(a)
    return full(result.shape, fill_value, out=result)


def empty_like(a: ArrayLike) -> QTensor:
    return cast(as_tensor(a))


def zeros_like(a: ArrayLike) -> QTensor:
    return full_like(a, 0)


def ones_like(a: ArrayLike) -> QTensor:
    return full_like(a, 1)


def arange(start: int, stop: int | None = None, step: int = 1, **how: Unpack[Result]) -> QTensor:
    """The integers of Python's `range`."""
    numbers = range(0, start, step) if stop is None else range(start, stop, step)
    ends = (numbers[0], numbers[-1]) if numbers else ()
    return run(_core.arange, (numbers.start, numbers.stop, numbers.step), how, *ends)


def pack(
    ints: ArrayLike,
    bits: int | None = None,
    signed: bool | None = None,
    *,
    out: QTensor | None = None,
) -> QTensor:
    """Pack bools or integers, by default into the narrowest type that holds them.

    A value that does not fit raises OverflowError, and leaves the codes of `out` undefined.
    """
    if isinstance(ints, QTensor):
        if out is not None:
            return cast(ints, out=out, bits=bits, signed=signed)
        narrowest = ints.fit()
        signed = narrowest.signed if signed is None else signed
        fewest = min(max(narrowest.precision + signed, 1), 64)
        return cast(narrowest, bits=fewest if bits is None else bits, signed=signed)
    values = array_argument(ints)
    if out is None:
        return QTensor(_core.pack(values, positive("bits", bits), _arguments.sign_code(signed)))
    if bits not in (None, out.bits) or signed not in (None, out.signed):
        raise ValueError("bits and signed differ from those of out")
    _core.pack_into(values, out._handle)
    return out


def quantize(
    floats: ArrayLike,
    bits: int | None = None,
    group_size: GroupSize | None = None,
    symmetric: bool = False,
    *,
    bpw: float | None = None,
    compression: Compression = "auto",
) -> QTensor:
    """Quantize to 1 to 16 `bits` (4), with parameters for each group (32), "row" or "tensor".

    Or give `bpw` alone: the bits per weight, 2 to 8, once it is saved with that `compression`.
    """
    options = _arguments.quantize_options(bits, group_size, symmetric, bpw, compression)
    return QTensor(_core.quantize(array_argument(floats), options))


def from_codes(
    codes: ArrayLike,
    scale: ArrayLike,
    bits: int | None = 4,
    zero_point: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    levels: ArrayLike | None = None,
    group_size: int | None = None,
    *,
    signed: bool | None = None,
    bias: ArrayLike | None = None,
    group_axis: int | None = None,
) -> QTensor:
    """Keep your own codes and parameters exactly.

    The values are ``scale * (level(code) - zero_point) + offset``. Each parameter is a number or
    has the shape ``[rows, groups]``. `group_size` may be left out if groups are whole rows, or a
    power of two that divides them.
    """
    table = None if levels is None else _arguments.to_array(levels)
    if isinstance(table, np.ndarray) and table.dtype.kind in "iu":
        table = table.astype(np.float64)
    return QTensor(
        _core.from_codes(
            codes._handle if isinstance(codes, QTensor) else array_argument(codes),
            positive("bits", bits),
            _arguments.sign_code(signed),
            parameter_argument(scale),
            parameter_argument(bias),
            parameter_argument(zero_point),
            parameter_argument(offset),
            None if table is None else array_argument(table),
            group_axis is not None,
            group_axis or 0,
            positive("group_size", group_size),
        )
    )


def from_caffe2(
    buffer: bytes | bytearray | memoryview | Array,
    shape: ShapeLike,
    precision: int,
    signed: bool = False,
    scale: float = 1.0,
    bias: float = 0.0,
    negatives: Negatives = None,
) -> QTensor:
    """Read Caffe2's buffer. If a sign bit is set, `negatives` must say how to read it."""
    sizes, form = _arguments.shape_tuple(shape), _arguments.negatives_code(negatives)
    tensor = QTensor(_core.from_caffe2(buffer, sizes, precision, signed, form))
    tensor.scale = float(scale)
    tensor.bias = float(bias)
    return tensor
