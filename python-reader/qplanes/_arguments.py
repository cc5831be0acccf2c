"""Turns Python's arguments into those of the C extension."""

from __future__ import annotations

import functools
import operator
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Literal, SupportsIndex, TypeAlias, TypeVar, cast

import ml_dtypes  # noqa: F401 - teaches NumPy the names of bfloat16 and the 8-bit floats
import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core
from ._device import Borrowed, DeviceArray, borrow, is_on_gpu

Array: TypeAlias = NDArray[Any]
Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
ShapeLike: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
GroupSize: TypeAlias = int | Literal["row", "tensor"]
Rules: TypeAlias = Mapping[str, float | Literal["keep"]] | None
Compression: TypeAlias = Literal["auto", "lz4", "zstd", "none"]
Negatives: TypeAlias = Literal["twos_complement", "sign_magnitude"] | None

# The values of the C library's enums.
SCALE, BIAS, OFFSET = range(3)
TENSORS, METADATA, FILES = range(3)
_NEGATIVES: dict[Negatives, int] = {None: 0, "twos_complement": 1, "sign_magnitude": 2}
_COMPRESSION: dict[Compression, int] = {"auto": 0, "lz4": 1, "zstd": 2, "none": 3}
_GROUPS = {"row": -1, "tensor": -2}

_Key = TypeVar("_Key")


def choice(what: str, value: _Key, choices: Mapping[_Key, int]) -> int:
    if value not in choices:
        raise ValueError(f"{what} must be one of {list(choices)}, not {value!r}")
    return choices[value]


def positive(what: str, value: int | None) -> int:
    """In C, 0 asks for the default, so only None may become it."""
    if value is not None and operator.index(value) < 1:
        raise ValueError(f"{what} must be positive, not {value}")
    return value or 0


def sign_code(signed: bool | None) -> int:
    return 0 if signed is None else 2 if signed else 1


def negatives_code(negatives: Negatives) -> int:
    return choice("negatives", negatives, _NEGATIVES)


def compression_code(compression: Compression) -> int:
    return choice("compression", compression, _COMPRESSION)


def positive_real(what: str, value: float) -> float:
    if not value > 0:
        raise ValueError(f"{what} must be positive, not {value}")
    return value


def quantize_options(
    bits: int | None,
    group_size: GroupSize | None,
    symmetric: bool,
    bpw: float | None,
    compression: Compression = "auto",
) -> _core._Options:
    return (
        positive("bits", bits),
        choice("group_size", str(group_size), _GROUPS)
        if isinstance(group_size, str)
        else positive("group_size", group_size),
        symmetric,
        0 if bpw is None else positive_real("bpw", bpw),
        compression_code(compression),
    )


def rule_widths(rules: Rules) -> _core._Rules:
    def width_of(width: float | str) -> float:
        if isinstance(width, str):
            return choice("a rule that is not a width", width, {"keep": 0})
        return positive_real("a rule's width", width)

    return tuple((pattern, width_of(width)) for pattern, width in (rules or {}).items())


def shard_size(size: int | str | None) -> int:
    return _core.parse_size(size) if isinstance(size, str) else positive("max_shard_size", size)


def shape_tuple(shape: ShapeLike) -> tuple[int, ...]:
    if type(shape) is not tuple and (
        not isinstance(shape, Iterable) or not getattr(shape, "ndim", 1)
    ):
        return (operator.index(cast(SupportsIndex, shape)),)
    return tuple(map(operator.index, shape))


@functools.cache
def dtype_name(dtype: np.dtype[Any]) -> str:
    # NumPy builds the name anew each time, which takes longer than packing a small tensor.
    return dtype.name


def _torch_is_on_gpu(tensor: Any) -> bool:
    return tensor.is_cuda and not sys.modules["torch"].version.hip


def _from_torch(tensor: Any, to_host: bool) -> Array | Borrowed:
    """DLPack would refuse a parameter, and in older releases some types."""
    torch = sys.modules["torch"]
    if tensor.is_meta or tensor.is_quantized or tensor.layout != torch.strided:
        raise TypeError("meta, sparse and PyTorch-quantized tensors are not supported")
    name = str(tensor.dtype).removeprefix("torch.")
    if tensor.is_complex() or name not in np.sctypeDict:
        raise TypeError(f"the type {name} is not supported")
    words = tensor.detach().resolve_neg().view(getattr(torch, f"int{8 * tensor.element_size()}"))
    if to_host or not _torch_is_on_gpu(tensor):
        array: Array = words.cpu().numpy()
        return array.view(name)
    with torch.cuda.device_of(words):
        return borrow(words, torch.cuda.current_stream().cuda_stream).view(name)


class _Disguised:
    """Hands NumPy a producer's tensor as a type that it imports, and notes the real one."""

    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self.real_dtype: str | None = None

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._producer.__dlpack__(**options)
        self.real_dtype = _core.disguise_floats(capsule)
        return capsule


def _from_dlpack(producer: Any) -> Array:
    disguised = _Disguised(producer)
    array = np.from_dlpack(disguised)
    return array if disguised.real_dtype is None else array.view(disguised.real_dtype)


def is_torch_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def to_array(values: Any, to_host: bool = False) -> Array | Borrowed:
    """An array on a GPU stays there, unless it is wanted on the host."""
    if type(values) is np.ndarray or type(values) is Borrowed:
        return values
    if isinstance(values, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; fill it first")
    if is_torch_tensor(values):
        return _from_torch(values, to_host)
    if is_on_gpu(values):
        return borrow(values).to_host() if to_host else borrow(values)
    if hasattr(values, "__dlpack__") and not hasattr(values, "__array__"):
        return _from_dlpack(values)
    return np.asarray(values)


def array_argument(values: object, to_host: bool = False) -> _core._Array:
    array = to_array(values, to_host)
    if isinstance(array, Borrowed):
        return array.argument()
    return array, dtype_name(array.dtype), array.dtype.byteorder == ">"


def new_array(shape: tuple[int, ...], dtype: DTypeLike, device: str) -> Array | DeviceArray:
    if device == "cpu":
        return np.empty(shape, dtype)
    _core.gpu_number(device)
    return DeviceArray(shape, dtype)


def to_output(out: Any) -> Array | Borrowed:
    """The array's own memory. Anything that `to_array` might copy is refused."""
    if isinstance(out, np.ndarray):
        return out
    if _torch_is_on_gpu(out) and not out.is_neg() if is_torch_tensor(out) else is_on_gpu(out):
        return to_array(out)
    raise TypeError(f"out must be a NumPy array or an array on a GPU, not {type(out).__name__}")
