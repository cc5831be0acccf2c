"""Writing files."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, Literal, Self, TypeAlias

from . import _arguments, _core
from ._arguments import FILES, METADATA, Path
from ._tensor import QTensor

Compression: TypeAlias = Literal["auto", "lz4", "none"]
_COMPRESSION: dict[Compression, int] = {"auto": 0, "lz4": 1, "none": 2}


@contextlib.contextmanager
def _naming(path: str, kind: str, name: object) -> Iterator[None]:
    """The library names the entry in its own errors. This does so for those raised before it."""
    try:
        if not isinstance(name, str):
            raise TypeError("its name is not a string")
        yield
    except TypeError as error:
        raise TypeError(f"{path}: {kind} {name!r}: {error}") from None


def view_key(tensor: Any) -> Hashable:
    """Equal for two live objects that are the same tensor."""
    if (
        _arguments.is_torch_tensor(tensor)
        and str(tensor.layout) == "torch.strided"
        and tensor.numel()
    ):
        layout = tensor.shape, tensor.stride(), tensor.is_neg()
        return tensor.device, tensor.data_ptr(), tensor.dtype, layout
    interface = getattr(tensor, "__array_interface__", None)
    if interface and getattr(tensor, "ndim", 0) and tensor.size:
        return interface["data"], tensor.dtype, tensor.shape, interface["strides"]
    return id(tensor)


class Writer:
    """Writes a file one tensor at a time.

    Use it in a ``with`` block. The file appears, whole, when the block ends without an exception;
    until then an older file at `path` stays as it is.
    """

    def __init__(
        self,
        path: Path,
        metadata: Mapping[str, str] | None = None,
        files: Mapping[str, bytes | str] | None = None,
        *,
        compression: Compression = "auto",
    ) -> None:
        self._path = os.fsdecode(path)
        self._lock = threading.Lock()
        code = _arguments.choice("compression", compression, _COMPRESSION)
        self._handle: _core.Writer | None = _core.open_writer(os.fsencode(path), code)
        try:
            for key, text in (metadata or {}).items():
                with _naming(self._path, "metadata", key):
                    if not isinstance(text, str):
                        raise TypeError(f"its value is {type(text).__name__}, not str")
                    self._call(_core.add_bytes, METADATA, key, text)
            for name, contents in (files or {}).items():
                with _naming(self._path, "file", name):
                    self._call(_core.add_bytes, FILES, name, contents)
        except BaseException:
            self._handle = None
            raise

    def _call(self, function: Callable[..., None], *arguments: object) -> None:
        # No variable holds the handle, or a traceback would keep the temporary file alive.
        with self._lock:
            if self._handle is None:
                raise ValueError(f"{self._path}: the writer is closed")
            function(self._handle, *arguments)

    def _array(self, name: str, tensor: object) -> _core._Array:
        with _naming(self._path, "tensor", name):
            argument = _arguments.array_argument(tensor, to_host=True)
            if not _core.supports(argument[1]):
                raise TypeError(f"{type(tensor).__name__} of {argument[1]} is not supported")
            return argument

    def add(self, name: str, tensor: object) -> None:
        """Add a QTensor, or keep an array or DLPack tensor bit for bit."""
        if isinstance(tensor, QTensor):
            with _naming(self._path, "tensor", name):
                self._call(_core.add_tensor, name, tensor._handle)
        else:
            self._call(_core.add_array, name, self._array(name, tensor))

    def tie(self, name: str, target: str) -> None:
        """Give the tensor already added as `target` a second name."""
        self._call(_core.add_tie, name, target)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        try:
            if failure is None:
                self._call(_core.commit)
        finally:
            self._handle = None


def save_file(
    tensors: Mapping[str, object],
    path: Path,
    metadata: Mapping[str, str] | None = None,
    files: Mapping[str, bytes | str] | None = None,
    *,
    compression: Compression = "auto",
) -> None:
    """Save QTensors, arrays and DLPack tensors, atomically. A repeated tensor is stored once."""
    # Holding each tensor keeps its address from being used by another.
    seen: dict[Hashable, tuple[str, object]] = {}
    with Writer(path, metadata, files, compression=compression) as writer:
        for name, tensor in tensors.items():
            first_name, _ = seen.setdefault(view_key(tensor), (name, tensor))
            if first_name == name:
                writer.add(name, tensor)
            else:
                writer.tie(name, first_name)
