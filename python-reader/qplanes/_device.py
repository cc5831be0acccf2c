"""Streams, and plain arrays on a GPU."""

from __future__ import annotations

import contextlib
import math
import operator
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core

# DLPack's numbers for CUDA's plain and managed memory, and for two streams.
_CUDA, _MANAGED = 2, 13
_DEFAULT_STREAM, _NO_WAIT = 1, -1

# Memory is freed on the stream that made it, so no stream that we have used may be destroyed.
_streams_used: dict[int, object] = {}


def _stream_handle(stream: Any) -> int:
    if hasattr(stream, "cuda_stream"):
        stream = stream.cuda_stream
    elif hasattr(stream, "ptr"):
        stream = stream.ptr
    handle = operator.index(stream)
    if handle < 0:
        raise ValueError(f"{handle} is not a stream")
    return 0 if handle == _DEFAULT_STREAM else handle


@contextlib.contextmanager
def stream(cuda_stream: Any) -> Iterator[None]:
    """Runs this thread's calls on a PyTorch or CuPy stream, or on a ``cudaStream_t`` as an int.

    They come after its calls before the block, and before those after it.
    """
    inner, outer = _stream_handle(cuda_stream), _core.get_stream()
    if not isinstance(cuda_stream, int):
        _streams_used.setdefault(inner, cuda_stream)
    _core.order_streams(outer, inner)
    _core.set_stream(inner)
    try:
        yield
    finally:
        _core.set_stream(outer)
        _core.order_streams(inner, outer)


class Borrowed(NamedTuple):
    """An array on a GPU, for one call. Our stream already waits for its values."""

    capsule: object
    owner_stream: int | None
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def view(self, dtype: DTypeLike) -> Borrowed:
        return self._replace(dtype=np.dtype(dtype))

    def argument(self) -> _core._Array:
        return self.capsule, self.dtype.name, self.owner_stream

    def to_host(self) -> NDArray[Any]:
        array = np.empty(self.shape, self.dtype)
        _core.copy_array(self.argument(), (array, self.dtype.name, False))
        return array


def is_on_gpu(values: Any) -> bool:
    where = getattr(values, "__dlpack_device__", None)
    return where is not None and where()[0] in (_CUDA, _MANAGED)


def borrow(producer: Any, owner_stream: int | None = None) -> Borrowed:
    """DLPack orders our work after the owner's. With the owner's stream, we order the rest."""
    if isinstance(producer, DeviceArray):
        owner_stream = producer._stream
    elif "cupy" in sys.modules and isinstance(producer, sys.modules["cupy"].ndarray):
        owner_stream = sys.modules["cupy"].cuda.get_current_stream().ptr
    # The stream belongs to our GPU, so the producer must not see it if it is on another.
    _core.gpu_number(f"cuda:{producer.__dlpack_device__()[1]}")
    own = _core.get_stream() or _DEFAULT_STREAM
    try:
        capsule = producer.__dlpack__(stream=own, max_version=(1, 1))
    except TypeError:
        # As the protocol asks, for a producer from before DLPack 1.
        capsule = producer.__dlpack__(stream=own)
    shape, dtype = _core.describe_dlpack(capsule)
    return Borrowed(capsule, owner_stream, shape, np.dtype(dtype))


class DeviceArray:
    """A row-major array on the GPU. ``torch.from_dlpack`` and ``cupy.from_dlpack`` share it."""

    __slots__ = ("_dtype", "_memory", "_shape", "_stream")
    device = "cuda"

    def __init__(
        self, shape: tuple[int, ...], dtype: DTypeLike, memory: _core.Memory | None = None
    ) -> None:
        self._shape, self._dtype, self._stream = shape, np.dtype(dtype), _core.get_stream()
        if not self._dtype.isnative:
            raise ValueError("the result must be in this machine's byte order")
        self._memory = _core.allocate(self.nbytes) if memory is None else memory

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def copy(self) -> DeviceArray:
        result = DeviceArray(self.shape, self.dtype)
        _core.copy_array(borrow(self).argument(), borrow(result).argument())
        return result

    def to(self, device: str) -> Any:
        """A NumPy array for "cpu"."""
        if str(device) == "cpu":
            return borrow(self).to_host()
        _core.gpu_number(str(device))
        return self

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, _core.gpu_number("cuda")

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError("the array is on cuda; move it with .to()")
        array = self.copy() if copy else self
        consumer = None if stream == _NO_WAIT else _stream_handle(stream or 0)
        if consumer is not None:
            _core.order_streams(array._stream, consumer)
        versioned = max_version is not None and max_version[0] >= 1
        return _core.export_dlpack(
            array._memory,
            self.shape,
            self.dtype.name,
            versioned,
            bool(copy),
            consumer != array._stream,
        )

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError('the array is on cuda; call .to("cpu") for a NumPy array')

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device='cuda')"
