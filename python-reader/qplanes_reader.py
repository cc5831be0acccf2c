"""Reads qplanes files, format version 1, with only NumPy, h5py and hdf5plugin.

    import qplanes_reader
    weights = qplanes_reader.load_file("model.h5")

It follows the specification and shares no code with the library. It does not check checksums,
which needs XXH3; `qplanes verify` does. NumPy lacks some types, so a kept bfloat16 tensor comes
back widened to float32, and a kept 8-bit float tensor as its bits in uint8.
"""

import math
import os
from typing import Any
from urllib.parse import unquote

import h5py
import hdf5plugin  # noqa: F401 - registers the LZ4 and zstd filters
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Path = str | os.PathLike[str]

VERSION = 1
ATTRIBUTES = {"shape", "source_dtype", "block_size", "bits", "precision", "signed", "scale", "bias"}
ATTRIBUTES |= {"offset", "group_axis", "group_size", "dropped", "method", "error"}
ATTRIBUTES |= {"worst_row_error", "folded"}
MEMBERS = {"planes", "scale", "bias", "offset", "levels", "data", "checksums"}


def _open(path: Path) -> h5py.File:
    file = h5py.File(path, "r", locking=False)
    problem = None
    if not np.array_equal(file.attrs.get("format"), np.bytes_(b"qplanes")):
        problem = "not a qplanes file"
    elif file.attrs["version"] > VERSION:
        problem = f"format version {file.attrs['version']} is newer than this reader's {VERSION}"
    if problem:
        file.close()
        raise ValueError(f"{path}: {problem}")
    return file


def _entries(file: h5py.File, kind: str) -> list[tuple[str, ...]]:
    """The name, HDF5 link, shape, digest and tie of each entry of one kind."""
    rows = [line.split("\t") for line in file["index"][()].decode().split("\n")[1:-1]]
    return [("" if r[1] == "%" else unquote(r[1]), r[1], *r[4:]) for r in rows if r[0] == kind]


def _array(dataset: h5py.Dataset) -> Array:
    stored = dataset.id.get_type()
    is_float = isinstance(stored, h5py.h5t.TypeFloatID)
    if not (is_float and stored.get_size() == 2 and stored.get_ebias() == 127):
        return np.asarray(dataset[()])
    words = np.zeros(dataset.shape, "<u2")
    if words.size:
        dataset.id.read(h5py.h5s.ALL, h5py.h5s.ALL, words, mtype=stored)
    return np.asarray(words.astype(np.uint32) << 16).view(np.float32)


def _check_known(group: h5py.Group) -> None:
    for name in (set(group.attrs) - ATTRIBUTES) | (set(group) - MEMBERS):
        if not name.startswith("x_"):
            raise ValueError(f"{group.name} has {name!r}, which this reader does not know")


def read_codes(group: h5py.Group) -> Array:
    """A packed tensor's codes, as int64 if they are signed and uint64 if not."""
    shape, bits = tuple(group.attrs["shape"]), int(group.attrs["bits"])
    codes = np.zeros(math.prod(shape), np.uint64)
    planes = _array(group["planes"])
    if group.attrs.get("folded"):
        planes[:-1] ^= planes[-1]
    for position, plane in enumerate(planes):
        codes |= np.unpackbits(plane, count=codes.size).astype(np.uint64) << np.uint64(position)
    if group.attrs["signed"]:
        return ((codes << np.uint64(64 - bits)).view(np.int64) >> (64 - bits)).reshape(shape)
    return codes.reshape(shape)


def _saturate(values: Array | float, real: type[np.floating[Any]]) -> Array:
    limit = np.float64(np.finfo(real).max)
    return np.asarray(np.clip(np.asarray(values, np.float64), -limit, limit)).astype(real)


def _parameter(group: h5py.Group, name: str, real: type[np.floating[Any]]) -> Array | None:
    """One value, or one for each element. None if it is absent."""
    if name not in group:
        value = group.attrs.get(name, 0.0)
        return _saturate(value, real) if value or name == "scale" else None
    member = group[name]
    table = read_values(member, np.float32) if isinstance(member, h5py.Group) else _array(member)
    shape = tuple(group.attrs["shape"])
    columns = np.arange(math.prod(shape[group.attrs["group_axis"] :]))
    return _saturate(table, real)[:, columns // group.attrs["group_size"]].reshape(shape)


def read_values(group: h5py.Group, real: type[np.floating[Any]]) -> Array:
    """A packed tensor's values, as float32 or float64."""
    _check_known(group)
    codes = read_codes(group)
    values = _saturate(_array(group["levels"]), real)[codes] if "levels" in group else codes
    values = np.asarray(values).astype(real)
    if dropped := int(group.attrs.get("dropped", 0)):
        span = real(2.0**dropped)
        values = values * span + (span - 1) / 2
    with np.errstate(over="ignore"):
        for name, operation in ("bias", np.add), ("scale", np.multiply), ("offset", np.add):
            if (parameter := _parameter(group, name, real)) is not None:
                values = operation(values, parameter)
    return _saturate(values, real)


def read_tensor(group: h5py.Group) -> Array:
    """The values: integers or bools for a tensor that was packed from them and has no scale."""
    _check_known(group)
    if "data" in group:
        return _array(group["data"])
    attributes, source = group.attrs, group.attrs["source_dtype"].decode()
    numbers = [attributes.get(name, 0) for name in ("scale", "bias", "offset", "dropped")]
    if "float" in source or numbers != [1, 0, 0, 0] or {"bias", "offset", "levels"} & set(group):
        return read_values(group, np.float64 if source == "float64" else np.float32)
    signed, precision = int(attributes["signed"]), int(attributes["precision"])
    for name in [source, *(f"{'' if signed else 'u'}int{width}" for width in (8, 16, 32, 64))]:
        low, high = (0, 1) if name == "bool" else (np.iinfo(name).min, np.iinfo(name).max)
        if low <= -signed * 2**precision and 2**precision - 1 <= high:
            break
    return read_codes(group).astype(name)


def _read_tensors(file: h5py.File) -> dict[str, Array]:
    return {name: read_tensor(file["tensors"][link]) for name, link, *_ in _entries(file, "tensor")}


def _read_shard(path: Path, name: str, digest: str) -> dict[str, Array]:
    if "/" in name:
        raise ValueError(f"{path}: the shard {name!r} is not beside it")
    with _open(os.path.join(os.path.dirname(path), name)) as shard:
        if shard.attrs["index_digest"].decode() != digest:
            raise ValueError(f"{path}: the shard {name!r} does not match it")
        return _read_tensors(shard)


def load_file(path: Path) -> dict[str, Array]:
    """Every tensor's values, in the order saved."""
    with _open(path) as file:
        if not (shards := _entries(file, "shard")):
            return _read_tensors(file)
        tensors = _entries(file, "tensor")
    found: dict[str, Array] = {}
    for name, _, _, digest, _ in shards:
        found |= _read_shard(path, name, digest)
    return {name: found[name if tie == "-" else tensors[int(tie)][0]] for name, *_, tie in tensors}


def load_metadata(path: Path) -> dict[str, str]:
    with _open(path) as file:
        # h5py strips the NULs that a string ends in, and the index knows its length.
        return {
            name: file["metadata"][link][()].ljust(int(shape[1:-1]), b"\0").decode()
            for name, link, shape, *_ in _entries(file, "metadata")
        }


def load_companion_files(path: Path) -> dict[str, bytes]:
    with _open(path) as file:
        return {
            name: file["files"][link][()].tobytes() for name, link, *_ in _entries(file, "file")
        }
