"""Reading files."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from . import _arguments, _core
from ._arguments import FILES, METADATA, TENSORS, Array, Path, positive
from ._device import DeviceArray
from ._planes import array_dtype
from ._tensor import QTensor

Loaded: TypeAlias = QTensor | Array | DeviceArray
_Result = TypeVar("_Result")


class _Entry(NamedTuple):
    name: str
    bits: int
    dtype: str
    shape: tuple[int, ...]
    tied_to: str | None


class _Details(NamedTuple):
    value_dtype: str
    group_size: int
    shard_bytes: int
    digest: int


class _Owner:
    """Shows NumPy the library's memory, and keeps it."""

    def __init__(self, memory: _core.Memory, address: int, nbytes: int) -> None:
        self.memory = memory
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (nbytes,),
            "data": (address, False),
        }


class File:
    """An open file or set of shards. Every read is checked, and threads may share it."""

    def __init__(
        self, path: Path, device: str = "cpu", mmap: bool = False, salvage: bool = False
    ) -> None:
        self._path, self._device, self._mmap = os.fsdecode(path), str(device), mmap
        if self._device != "cpu":
            _core.gpu_number(self._device)
        self._handle: _core.File | None = _core.open_file(os.fsencode(path), salvage)
        self._tensors = {entry.name: entry for entry in self._entries(TENSORS)}

    def _open(self) -> _core.File:
        handle = self._handle
        if handle is None:
            raise ValueError(f"{self._path}: the file is closed")
        return handle

    def _entries(self, section: int) -> Iterator[_Entry]:
        return map(_Entry._make, _core.list_entries(self._open(), section))

    def _find(self, name: str) -> _Entry:
        if name not in self._tensors:
            raise KeyError(f"{self._path}: there is no tensor {name!r}")
        return self._tensors[name]

    def _details(self, name: str) -> _Details:
        return _Details(*_core.details(self._open(), name))

    def _read_into(
        self, section: int, name: str, out: Any, load: _core._Load = ("cpu", 0, (), (), False)
    ) -> Any:
        _core.read_into(self._open(), section, name, load, _arguments.array_argument(out))
        return out

    def _read(self, entry: _Entry, max_bits: int | None, part: list[range]) -> Any:
        starts, stops = tuple([r.start for r in part]), tuple([r.stop for r in part])
        load = self._device, positive("max_bits", max_bits), starts, stops, self._mmap
        if entry.bits:
            return QTensor(_core.read_tensor(self._open(), entry.name, load))
        shape = (*map(len, part), *entry.shape[len(part) :])
        if not self._mmap or self._device != "cpu":
            out = _arguments.new_array(shape, entry.dtype, self._device)
            return self._read_into(TENSORS, entry.name, out, load)
        nbytes = math.prod(shape) * np.dtype(entry.dtype).itemsize
        owner = _Owner(*_core.read_array(self._open(), entry.name, load), nbytes)
        return np.asarray(owner).view(entry.dtype).reshape(shape)

    def _contents(self, section: int) -> dict[str, bytes]:
        return {
            entry.name: self._read_into(
                section, entry.name, np.empty(entry.shape, np.uint8)
            ).tobytes()
            for entry in self._entries(section)
        }

    def keys(self) -> list[str]:
        """The tensors' names, in the order saved."""
        return list(self._tensors)

    def metadata(self) -> dict[str, str]:
        return {key: text.decode() for key, text in self._contents(METADATA).items()}

    def files(self) -> dict[str, bytes]:
        """The companion files, such as config.json."""
        return self._contents(FILES)

    def get_shape(self, name: str) -> tuple[int, ...]:
        """A tensor's shape, without reading it."""
        return self._find(name).shape

    def get_tensor(self, name: str, max_bits: int | None = None) -> Loaded:
        """With `max_bits`, only that many top planes of a quantized tensor are read."""
        loaded: Loaded = self._read(self._find(name), max_bits, [])
        return loaded

    def get_slice(self, name: str, max_bits: int | None = None) -> Slice:
        """A tensor that is read as it is indexed, as in ``get_slice(name)[:, 64:128]``."""
        return Slice(self, self._find(name), max_bits)

    def _load_all(self, load: Callable[[str], _Result]) -> dict[str, _Result]:
        loaded: dict[str, _Result] = {}
        for name, entry in self._tensors.items():
            loaded[name] = load(name) if entry.tied_to is None else loaded[entry.tied_to]
        return loaded

    def close(self) -> None:
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def split_index(index: Any, shape: tuple[int, ...]) -> tuple[list[range], tuple[Any, ...]]:
    """For each axis, the run that an index reaches, and then the index within those runs."""
    items = list(index) if isinstance(index, tuple) else [index]
    spare = len(shape) - sum(item is not ... and item is not None for item in items)
    if spare < 0 or sum(item is ... for item in items) > 1:
        raise IndexError(f"too many indices for a tensor of rank {len(shape)}")
    place = next((i for i, item in enumerate(items) if item is ...), len(items))
    items[place : place + 1] = [slice(None)] * spare
    runs: list[range] = []
    within: list[Any] = []
    for item in items:
        if item is None:
            within.append(None)
            continue
        if not isinstance(item, slice) and (
            np.ndim(item) or np.asarray(item).dtype.kind not in "iu"
        ):
            raise IndexError("only integers, slices, ... and None index a stored tensor")
        picked = range(shape[len(runs)])[item if isinstance(item, slice) else operator.index(item)]
        if isinstance(picked, int):
            runs.append(range(picked, picked + 1))
            within.append(0)
        else:
            ascending = picked if picked.step > 0 else picked[::-1]
            runs.append(range(ascending[0], ascending[-1] + 1) if picked else range(0))
            within.append(slice(None, None, picked.step if picked.step != 1 else None))
    return runs, tuple(within)


class Slice:
    """A stored tensor. It is indexed as a loaded one is, and reads only the rows needed."""

    def __init__(self, file: File, entry: _Entry, max_bits: int | None) -> None:
        self._file, self._entry, self._max_bits = file, entry, max_bits
        self.shape, self.ndim = entry.shape, len(entry.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of a part as a NumPy array."""
        if not self._entry.bits:
            return np.dtype(self._entry.dtype)
        return array_dtype(self._file._details(self._entry.name).value_dtype)

    def get_shape(self) -> list[int]:
        return list(self.shape)

    def __getitem__(self, index: Any) -> Any:
        runs, within = split_index(index, self.shape)
        part = self._file._read(self._entry, self._max_bits, runs)
        if all(item == slice(None) for item in within):
            return part
        if isinstance(part, DeviceArray):
            raise IndexError("on a GPU, a kept tensor takes only slices with no step")
        picked = part[within]
        return picked if part.size == picked.size and self._file._mmap else picked.copy()


def safe_open(
    path: Path, *, device: str = "cpu", mmap: bool = False, salvage: bool = False
) -> File:
    """Open a file, reading only its index. Its tensors will be read onto the device.

    With `mmap`, large data that is not compressed is used where it lies in the file. With
    `salvage`, a missing or wrong shard fails only the reads of its own tensors.
    """
    return File(path, device, mmap, salvage)


def load_file(
    path: Path, max_bits: int | None = None, *, device: str = "cpu", mmap: bool = False
) -> dict[str, Loaded]:
    """Load every tensor, packed or kept as it was saved. Tied names give one object."""
    with File(path, device, mmap) as file:
        return file._load_all(lambda name: file.get_tensor(name, max_bits))
