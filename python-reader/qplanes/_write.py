"""Writing files."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Self

from . import _arguments, _core
from ._arguments import FILES, METADATA, TENSORS, Compression, GroupSize, Path
from ._rows import Rows, is_sliced
from ._tensor import QTensor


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
    until then an older file at `path` stays as it is. With `update`, the new file keeps each of
    the old one's entries that is not added or removed.
    """

    def __init__(
        self,
        path: Path,
        metadata: Mapping[str, str] | None = None,
        files: Mapping[str, bytes | str] | None = None,
        *,
        compression: Compression = "auto",
        max_shard_size: int | str | None = None,
        update: bool = False,
    ) -> None:
        self._path = os.fsdecode(path)
        self._lock = threading.Lock()
        code = _arguments.compression_code(compression)
        limit = _arguments.shard_size(max_shard_size)
        self._handle: _core.Writer | None = _core.open_writer(
            os.fsencode(path), code, limit, update
        )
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

    def _add_rows(self, name: str, source: object, *conversion: object) -> None:
        with _naming(self._path, "tensor", name):
            rows = Rows(source)
            if not _core.supports(rows.dtype):
                raise TypeError(f"{type(source).__name__} of {rows.dtype} is not supported")
        self._call(_core.add_source, name, rows.read, rows.dtype, rows.shape, *conversion)

    def add(self, name: str, tensor: object) -> None:
        """Add a QTensor, or keep an array bit for bit. One that can only be sliced is streamed."""
        if isinstance(tensor, QTensor):
            with _naming(self._path, "tensor", name):
                self._call(_core.add_tensor, name, tensor._handle)
        elif is_sliced(tensor):
            self._add_rows(name, tensor, None, False, 0, 0)
        else:
            self._call(_core.add_array, name, self._array(name, tensor))

    def quantize(
        self,
        name: str,
        source: object,
        bits: int | None = None,
        group_size: GroupSize | None = None,
        symmetric: bool = False,
        *,
        bpw: float | None = None,
    ) -> None:
        """Add what `qplanes.quantize` would give, taking some rows at a time from the source."""
        options = _arguments.quantize_options(bits, group_size, symmetric, bpw)
        self._add_rows(name, source, options, False, 0, 0)

    def pack(
        self, name: str, source: object, bits: int | None = None, signed: bool | None = None
    ) -> None:
        """The same for `qplanes.pack`."""
        width, sign = _arguments.positive("bits", bits), _arguments.sign_code(signed)
        self._add_rows(name, source, None, True, width, sign)

    def remove(self, name: str) -> None:
        """In an update, leave out one of the old file's tensors."""
        self._call(_core.remove_entry, TENSORS, name)

    def tie(self, name: str, target: str) -> None:
        """Give the tensor already added as `target` a second name."""
        self._call(_core.add_tie, name, target)

    def _commit(self) -> None:
        self._call(_core.commit)
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        try:
            if failure is None and self._handle is not None:
                self._commit()
        finally:
            self._handle = None


def _add_all(writer: Writer, tensors: Mapping[str, object]) -> None:
    # Holding each tensor keeps its address from being used by another.
    seen: dict[Hashable, tuple[str, object]] = {}
    for name, tensor in tensors.items():
        first_name, _ = seen.setdefault(view_key(tensor), (name, tensor))
        if first_name == name:
            writer.add(name, tensor)
        else:
            writer.tie(name, first_name)


def save_file(
    tensors: Mapping[str, object],
    path: Path,
    metadata: Mapping[str, str] | None = None,
    files: Mapping[str, bytes | str] | None = None,
    *,
    compression: Compression = "auto",
    max_shard_size: int | str | None = None,
) -> None:
    """Save QTensors, arrays and DLPack tensors, atomically. A repeated tensor is stored once."""
    with Writer(
        path, metadata, files, compression=compression, max_shard_size=max_shard_size
    ) as writer:
        _add_all(writer, tensors)


def update_file(
    path: Path,
    tensors: Mapping[str, object] | None = None,
    remove: Iterable[str] = (),
    *,
    metadata: Mapping[str, str] | None = None,
    files: Mapping[str, bytes | str] | None = None,
    compression: Compression = "auto",
) -> None:
    """Add, replace or remove tensors, atomically. Everything else stays, in its place."""
    with Writer(path, metadata, files, compression=compression, update=True) as writer:
        for name in [remove] if isinstance(remove, str) else remove:
            writer.remove(name)
        _add_all(writer, tensors or {})
