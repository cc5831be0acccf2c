"""Models that are too large for one machine. Every worker must see the same files."""

from __future__ import annotations

import itertools
import os
import secrets
import shutil
from collections.abc import Sequence
from typing import Any

import dask.array
import distributed
import numpy as np

from . import _arguments, _core
from ._arguments import Array, Compression, GroupSize, Path, Rules
from ._read import File, split_index
from ._write import Writer

__all__ = ["open_array", "quantize"]

# Bytes of the source in one task, and of values in one chunk.
_TASK_BYTES = 1 << 30
_CHUNK_BYTES = 128 << 20


def _runs_up_to(sizes: Sequence[int], limit: int) -> list[range]:
    """The positions, cut where the next size would pass the limit, as a writer cuts shards."""
    starts: list[int] = []
    total = 0
    for position, size in enumerate(sizes):
        if not starts or total + size > limit:
            starts.append(position)
            total = 0
        total += size
    return list(itertools.starmap(range, itertools.pairwise([*starts, len(sizes)])))


def _quantize_part(
    source: bytes,
    part: range,
    path: str,
    options: _core._Options,
    rules: _core._Rules,
    compression: Compression,
) -> list[tuple[str, str, int]]:
    """Gives each tensor's file, its name, and its bytes in a shard."""
    with Writer(path, compression=compression) as writer:
        opened = _core.open_source(source)
        writer._call(_core.add_model, opened, options, rules, part.start, part.stop, True)
    with File(path) as file:
        return [(path, name, file._details(name).shard_bytes) for name in file._tensors]


def _write_shard(tensors: list[tuple[str, str, int]], path: str) -> str:
    with Writer(path) as writer:
        for part, members in itertools.groupby(tensors, lambda tensor: tensor[0]):
            with File(part) as file:
                for _, name, _ in members:
                    writer._call(_core.add_copy, file._open(), name)
    return path


def _run_all(client: Any, function: Any, calls: list[tuple[Any, ...]]) -> list[Any]:
    futures = [client.submit(function, *arguments, pure=False) for arguments in calls]
    try:
        return list(client.gather(futures))
    finally:
        client.cancel(futures)


def _remove_folder(folder: str) -> None:
    """Renaming it first stops a task that is still running from adding to it."""
    os.rename(folder, folder + "-done")
    shutil.rmtree(folder + "-done", ignore_errors=True)


def quantize(
    source: Path,
    path: Path,
    bits: int | None = None,
    *,
    bpw: float | None = None,
    max_shard_size: int | str = "5GB",
    rules: Rules = None,
    group_size: GroupSize | None = None,
    symmetric: bool = False,
    compression: Compression = "auto",
    client: distributed.Client | None = None,
) -> None:
    """Write the very files that ``qplanes quantize --max-shard-size`` would, on a cluster.

    A shard's contents depend on the packed sizes, so the workers quantize first and then copy.
    """
    client = client or distributed.get_client()
    options, widths = (
        _arguments.quantize_options(bits, group_size, symmetric, bpw),
        _arguments.rule_widths(rules),
    )
    limit, origin = _arguments.shard_size(max_shard_size), os.path.abspath(os.fsencode(source))
    opened = _core.open_source(origin)
    if _core.source_reads(opened, os.fsencode(path)):
        raise ValueError(f"{os.fsdecode(path)}: the output is part of the input")
    beside = os.path.dirname(os.path.realpath(os.fsdecode(path)))
    folder = os.path.join(beside, f".qplanes-{secrets.token_hex(8)}")
    with Writer(path, compression=compression, max_shard_size=limit) as writer:
        writer._call(_core.add_model, opened, options, widths, 0, 0, False)
        parts = _runs_up_to(_core.source_sizes(opened), min(limit, _TASK_BYTES))
        os.mkdir(folder)
        try:
            calls = [
                (origin, part, f"{folder}/part-{part.start}", options, widths, compression)
                for part in parts
            ]
            tensors = list(itertools.chain(*_run_all(client, _quantize_part, calls)))
            shards = _runs_up_to([nbytes for *_, nbytes in tensors], limit)
            copies = [(tensors[s.start : s.stop], f"{folder}/shard-{s.start}") for s in shards]
            for shard in _run_all(client, _write_shard, copies):
                writer._call(_core.add_shard, os.fsencode(shard))
            writer._commit()
        finally:
            _remove_folder(folder)


class _StoredValues:
    """What Dask slices. It holds no open file, so that it can be sent to a worker."""

    def __init__(self, path: Path, name: str, max_bits: int | None) -> None:
        self.path, self.name, self.max_bits = os.path.abspath(os.fsdecode(path)), name, max_bits
        with File(path) as file:
            stored = file.get_slice(name)
            self.shape, self.ndim, self.dtype = stored.shape, stored.ndim, stored.dtype
            self.details = file._details(name)

    def __getitem__(self, index: Any) -> Array:
        runs, within = split_index(index, self.shape)
        # Whole entries, from one that starts a group.
        start = runs[0].start - runs[0].start % (self.details.group_size or 1) if runs else 0
        with File(self.path) as file:
            if file._details(self.name) != self.details:
                raise _core.Error(
                    f"{self.path}: tensor {self.name!r} has changed since it was opened"
                )
            stored = file.get_slice(self.name, self.max_bits)
            values = np.asarray(stored[start : runs[0].stop] if runs else stored[...])
        box = [slice(run.start, run.stop) for run in runs]
        return np.asarray(
            values[(slice(runs[0].start - start, None), *box[1:]) if runs else ...][within]
        )


def open_array(path: Path, name: str, max_bits: int | None = None, rows: int | None = None) -> Any:
    """A stored tensor's values as a lazy Dask array, with `rows` of the first axis in a chunk."""
    values = _StoredValues(path, name, max_bits)
    row_bytes = max(int(np.prod(values.shape[1:])) * values.dtype.itemsize, 1)
    rows = _arguments.positive("rows", rows) or max(_CHUNK_BYTES // row_bytes, 1)
    return dask.array.from_array(  # type: ignore[no-untyped-call]
        values,
        chunks=(rows, *values.shape[1:])[: values.ndim],
        name=False,
        fancy=False,
        meta=np.empty((0,) * values.ndim, values.dtype),
    )
