"""Several codes side by side in a word, as other tools pack them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

import qplanes as qp

from . import _arguments, _core
from ._arguments import positive
from ._operands import as_tensor, one_axis
from ._planes import Planes

if TYPE_CHECKING:
    from ._tensor import QTensor

BitOrder: TypeAlias = Literal["big", "little"]
_FIRST_LOW: dict[BitOrder, int] = {"big": 0, "little": 1}


def _arguments_for(
    tensor: QTensor,
    axis: SupportsIndex | None,
    bitorder: BitOrder,
    bits: int,
    word_bits: int,
    signed: bool,
) -> tuple[_core.Tensor, int | None, tuple[int, int, int, bool]]:
    first_low = _arguments.choice("bitorder", bitorder, _FIRST_LOW)
    options = positive("bits", bits), positive("word_bits", word_bits), first_low, signed
    # As in NumPy, a single element counts as having an axis.
    along = None if axis is None else one_axis(axis, tensor.ndim or 1)
    return tensor._handle, along if tensor.ndim else None, options


def packbits(
    a: ArrayLike,
    /,
    axis: SupportsIndex | None = None,
    bitorder: BitOrder = "big",
    *,
    bits: int = 1,
    word_bits: int = 8,
    signed: bool = False,
) -> Any:
    """Fields of 1, 2, 4 or 8 bits in unsigned words: a QTensor for a QTensor, or else an array."""
    if isinstance(a, Planes):
        tensor = as_tensor(a)
    else:
        array = _arguments.to_array(a)
        is_bytes = array.dtype.kind in "iu" and array.itemsize == 1
        tensor = as_tensor(array.view(bool) if bits == 1 and is_bytes else array)
    words = type(tensor)(
        _core.pack_fields(*_arguments_for(tensor, axis, bitorder, bits, word_bits, signed))
    )
    return words if tensor is a else words.unpack()


def to_fields(
    a: QTensor,
    bits: int,
    axis: SupportsIndex | None = None,
    bitorder: BitOrder = "big",
    *,
    word_bits: int = 8,
) -> Any:
    """An array of words. A signed tensor gives fields in two's complement."""
    tensor = as_tensor(a)
    words: QTensor = packbits(
        tensor, axis, bitorder, bits=bits, word_bits=word_bits, signed=tensor.signed
    )
    return words.unpack()


def from_fields(
    words: ArrayLike,
    bits: int,
    axis: SupportsIndex | None = None,
    count: int | None = None,
    bitorder: BitOrder = "big",
    *,
    word_bits: int | None = None,
    signed: bool = False,
) -> QTensor:
    """A tensor of the fields in the words, whose default size is their dtype's, or 8 in a list."""
    if isinstance(words, list | tuple) and word_bits is None:
        word_bits = 8
    if not isinstance(words, Planes):
        array = _arguments.to_array(words)
        if array.dtype.kind in "iu" and word_bits in (None, 8 * array.itemsize):
            sign = _arguments.sign_code(array.dtype.kind == "i")
            handle = _core.pack(_arguments.array_argument(array), 8 * array.itemsize, sign)
            words = qp.QTensor(handle)
        else:
            words = as_tensor(array)
    tensor = as_tensor(words)
    if tensor.dtype == np.bool_:
        raise TypeError("words are integers, not bools")
    word_bits = 8 * tensor.dtype.itemsize if word_bits is None else word_bits
    arguments = _arguments_for(tensor, axis, bitorder, bits, word_bits, signed)
    return type(tensor)(_core.unpack_fields(*arguments, *([] if count is None else [count])))


def unpackbits(
    a: ArrayLike,
    /,
    axis: SupportsIndex | None = None,
    count: int | None = None,
    bitorder: BitOrder = "big",
    *,
    bits: int = 1,
    word_bits: int | None = None,
    signed: bool = False,
) -> Any:
    """The fields in the words: a QTensor for a QTensor, or else an array."""
    if bits == 1 and word_bits is None and isinstance(a, np.ndarray | Planes) and a.dtype != "u1":
        raise TypeError("as in NumPy, the words must be uint8, unless word_bits is given")
    fields = from_fields(a, bits, axis, count, bitorder, word_bits=word_bits, signed=signed)
    return fields if isinstance(a, Planes) else fields.unpack()
