"""Reading files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self, TypeVar

from . import _arguments, _core
from ._arguments import FILES, METADATA, TENSORS, Array, Path
from ._device import DeviceArray
from ._tensor import QTensor

_Loaded = TypeVar("_Loaded")


class _Entry(NamedTuple):
    name: str
    bits: int
    dtype: str
    shape: tuple[int, ...]
    tied_to: str | None


class File:
    """An open file. Every read is checked, and threads may share it."""

    def __init__(self, path: Path, device: str = "cpu") -> None:
        self._path, self._device = os.fsdecode(path), str(device)
        if self._device != "cpu":
            _core.gpu_number(self._device)
        self._handle: _core.File | None = _core.open_file(os.fsencode(path))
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

    def _read_into(self, section: int, entry: _Entry, out: Any) -> Any:
        _core.read_into(self._open(), section, entry.name, _arguments.array_argument(out))
        return out

    def _read(self, section: int, entry: _Entry, device: str) -> Any:
        return self._read_into(
            section, entry, _arguments.new_array(entry.shape, entry.dtype, device)
        )

    def _contents(self, section: int) -> dict[str, bytes]:
        return {e.name: self._read(section, e, "cpu").tobytes() for e in self._entries(section)}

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

    def get_tensor(self, name: str) -> QTensor | Array | DeviceArray:
        entry = self._find(name)
        if entry.bits:
            return QTensor(_core.read_tensor(self._open(), name, self._device))
        kept: Array | DeviceArray = self._read(TENSORS, entry, self._device)
        return kept

    def _load_all(self, load: Callable[[str], _Loaded]) -> dict[str, _Loaded]:
        loaded: dict[str, _Loaded] = {}
        for name, entry in self._tensors.items():
            loaded[name] = load(name) if entry.tied_to is None else loaded[entry.tied_to]
        return loaded

    def close(self) -> None:
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def safe_open(path: Path, *, device: str = "cpu") -> File:
    """Open a file, reading only its index. Its tensors will be read onto the device."""
    return File(path, device)


def load_file(path: Path, *, device: str = "cpu") -> dict[str, QTensor | Array | DeviceArray]:
    """Load every tensor, packed or kept as it was saved. Tied names give one object."""
    with File(path, device) as file:
        return file._load_all(file.get_tensor)
