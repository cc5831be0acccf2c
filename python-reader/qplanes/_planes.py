"""What a tensor holds: its sizes, type, parameters and bits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _arguments, _core
from ._arguments import BIAS, OFFSET, SCALE, Array, Negatives, ShapeLike
from ._device import Borrowed, DeviceArray

_Decoder: TypeAlias = "Callable[[_core.Tensor, int, _core._Array], None]"


class Quality(NamedTuple):
    """What the quantizer measured. Errors are the RMSE over the values' root mean square."""

    method: str
    error: float
    worst_row_error: float


class _Facts(NamedTuple):
    shape: tuple[int, ...]
    size: int
    bits: int
    signed: bool
    dropped: int
    folds: bool
    nbytes: int
    planes_nbytes: int
    group_axis: int
    group_size: int
    source_dtype: str
    code_dtype: str
    value_dtype: str
    scaled: bool
    writable: bool
    device: str


def array_dtype(value_dtype: str) -> np.dtype[Any]:
    is_narrow_float = "float" in value_dtype and value_dtype != "float64"
    return np.dtype("float32" if is_narrow_float else value_dtype)


def parameter_argument(
    value: ArrayLike | None,
) -> _core._Param:
    if value is None:
        return None
    if isinstance(value, Planes):
        return value._handle
    array = _arguments.to_array(value)
    if array.ndim:
        return _arguments.array_argument(array)
    return float(array.to_host() if isinstance(array, Borrowed) else array)


def _as_array(copied: _core._Copied) -> Array | DeviceArray:
    contents, dtype, shape = copied
    if isinstance(contents, bytes):
        return np.frombuffer(contents, dtype).reshape(shape)
    return DeviceArray(shape, dtype, contents)


class Planes:
    """The part of QTensor that needs no operations."""

    __slots__ = ("__weakref__", "_handle", "_known", "_origin")

    def __init__(self, handle: _core.Tensor) -> None:
        self._handle = handle
        self._known: _Facts | None = None
        # For a read-only copy of a slice: the tensor and the index that gave it.
        self._origin: tuple[_core.Tensor, Any] | None = None

    def _adopt(self, handle: _core.Tensor) -> None:
        Planes.__init__(self, handle)

    @property
    def _facts(self) -> _Facts:
        if self._known is None:
            self._known = _Facts(*_core.describe(self._handle))
        return self._known

    @property
    def shape(self) -> tuple[int, ...]:
        return self._facts.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._facts.size

    @property
    def bits(self) -> int:
        """The number of planes: the precision, and one for a sign."""
        return self._facts.bits

    @property
    def precision(self) -> int:
        return self.bits - self.signed

    @property
    def signed(self) -> bool:
        return self._facts.signed

    @property
    def dropped(self) -> int:
        """How many low planes `top_planes` has left out."""
        return self._facts.dropped

    @property
    def nbytes(self) -> int:
        """The bytes of the planes and parameters."""
        return self._facts.nbytes

    @property
    def planes_nbytes(self) -> int:
        """The bytes of the planes alone, which is the length of Caffe2's buffer."""
        return self._facts.planes_nbytes

    @property
    def device(self) -> str:
        return self._facts.device

    @property
    def writable(self) -> bool:
        """False for a copy where NumPy would give a view, since a write to it would be lost."""
        return self._facts.writable

    @property
    def scaled(self) -> bool:
        """Whether any parameter makes a value differ from its code."""
        return self._facts.scaled

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of ``np.asarray(self)``."""
        return array_dtype(self._facts.value_dtype)

    @property
    def source_dtype(self) -> np.dtype[Any]:
        """The type that the tensor was made from."""
        return np.dtype(self._facts.source_dtype)

    @property
    def value_dtype(self) -> np.dtype[Any]:
        """The type to restore it to: the source's, where that holds its values."""
        return np.dtype(self._facts.value_dtype)

    @property
    def group_axis(self) -> int | None:
        return self._facts.group_axis if self.group_size else None

    @property
    def group_size(self) -> int | None:
        """None unless some parameter is per group."""
        return self._facts.group_size or None

    @property
    def quality(self) -> Quality | None:
        """None unless the tensor is as the quantizer made it."""
        recorded = Quality(*_core.quality(self._handle))
        return recorded if recorded.method else None

    def _parameter(self, role: int) -> float | Array | DeviceArray | Self:
        value = _core.get_param(self._handle, role)
        if isinstance(value, tuple):
            return _as_array(value)
        return value if isinstance(value, float | int) else type(self)(value)

    def _set_parameter(self, role: int, value: ArrayLike) -> None:
        self._adopt(_core.with_param(self._handle, role, parameter_argument(value)))

    @property
    def scale(self) -> float | Array | DeviceArray | Self:
        """A number, or a copy of the ``[rows, groups]`` array or tensor. So are bias and offset."""
        return self._parameter(SCALE)

    @scale.setter
    def scale(self, value: ArrayLike) -> None:
        self._set_parameter(SCALE, value)

    @property
    def bias(self) -> float | Array | DeviceArray | Self:
        """Minus the usual zero point."""
        return self._parameter(BIAS)

    @bias.setter
    def bias(self, value: ArrayLike) -> None:
        self._set_parameter(BIAS, value)

    @property
    def offset(self) -> float | Array | DeviceArray | Self:
        return self._parameter(OFFSET)

    @offset.setter
    def offset(self, value: ArrayLike) -> None:
        self._set_parameter(OFFSET, value)

    @property
    def levels(self) -> Array | DeviceArray | None:
        """The table that the codes index, if there is one."""
        copied = _core.levels(self._handle)
        return None if copied is None else _as_array(copied)

    def _decode(self, call: _Decoder, dtype: DTypeLike | None, default: str, out: Any) -> Any:
        if out is None:
            out = _arguments.new_array(self.shape, default if dtype is None else dtype, self.device)
        target = _arguments.to_output(out)
        if target.shape != self.shape or (dtype is not None and target.dtype != dtype):
            raise ValueError(f"out needs the shape {self.shape}, and the dtype if one is given")
        call(self._handle, 0, _arguments.array_argument(target))
        return out

    def unpack(self, dtype: DTypeLike | None = None, *, out: Any = None) -> Any:
        """The codes, by default in the source's type where they fit it.

        The result is `out`, or else a NumPy array or a DeviceArray on the tensor's device.
        """
        return self._decode(_core.unpack, dtype, self._facts.code_dtype, out)

    def dequantize(self, dtype: DTypeLike | None = None, *, out: Any = None) -> Any:
        """The values, as `unpack` gives the codes: float32 unless the source was float64."""
        is_wide = self._facts.source_dtype == "float64"
        return self._decode(_core.dequantize, dtype, "float64" if is_wide else "float32", out)

    def _read_values(self, first: int, out: Array) -> Array:
        """Fills `out` from a row-major position on."""
        decode = _core.dequantize if out.dtype.kind == "f" else _core.unpack
        decode(self._handle, first, _arguments.array_argument(out))
        return out

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a QTensor cannot become an array without a copy")
        values = self._read_values(0, np.empty(self.shape, self.dtype))
        return values if dtype is None else values.astype(dtype, copy=False)

    @property
    def codes(self) -> Self:
        """A view of the codes as plain integers."""
        return type(self)(_core.codes(self._handle))

    def top_planes(self, count: int) -> Self:
        """A view at a lower precision. Each code stands for the middle of the dropped range."""
        return type(self)(_core.top_planes(self._handle, count))

    def to(self, device: str) -> Self:
        """The tensor on a device: a view, if it is there already."""
        return type(self)(_core.to_device(self._handle, str(device)))

    def fit(self) -> Self:
        """A copy in the narrowest type that holds the codes."""
        return type(self)(_core.fit(self._handle))

    def copy(self) -> Self:
        return type(self)(_core.copy(self._handle))

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def get_bit(self, plane: int, index: int) -> bool:
        """One bit of the element at a row-major index."""
        return _core.get_bit(self._handle, plane, index)

    def set_bit(self, plane: int, index: int, value: bool) -> None:
        _core.set_bit(self._handle, plane, index, value)

    def resize(self, shape: ShapeLike) -> None:
        """Keep the first codes in row-major order, and add zeros. Views keep the old planes."""
        self._adopt(_core.resized(self._handle, _arguments.shape_tuple(shape)))

    def set_type(self, precision: int, signed: bool = False) -> None:
        """Change the planes and keep every code. Views keep the old planes."""
        self._adopt(_core.with_type(self._handle, precision, signed))

    def size_to_axis(self, axis: int) -> int:
        """The product of the sizes before an axis."""
        return _core.sizes_around(self._handle, axis)[0]

    def size_from_axis(self, axis: int) -> int:
        """The product of the sizes from an axis on."""
        return _core.sizes_around(self._handle, axis)[1]

    def to_caffe2(self, negatives: Negatives = None) -> bytes:
        """Caffe2's buffer. If a code is negative, `negatives` must say how to write it."""
        return _core.to_caffe2(self._handle, _arguments.negatives_code(negatives))
