"""Saving and loading PyTorch state dicts."""

import contextlib
from collections.abc import Hashable, Mapping
from typing import Any, cast

import numpy as np
import torch

from . import _arguments, _core
from ._arguments import TENSORS, Array, Compression, GroupSize, Path, Rules
from ._device import stream
from ._read import File
from ._tensor import QTensor
from ._write import Writer, view_key

__all__ = ["load_file", "save_file"]


def save_file(
    state_dict: Mapping[str, torch.Tensor],
    path: Path,
    bits: int | None = None,
    bpw: float | None = None,
    rules: Rules = None,
    *,
    group_size: GroupSize | None = None,
    symmetric: bool = False,
    metadata: Mapping[str, str] | None = None,
    files: Mapping[str, bytes | str] | None = None,
    compression: Compression = "auto",
    max_shard_size: int | str | None = None,
) -> None:
    """Quantize and save a state dict as ``qplanes quantize`` would. Tied weights are stored once.

    `rules` maps shell patterns to a value of `bits` or `bpw`, or "keep". The first match decides.
    """
    options = _arguments.quantize_options(bits, group_size, symmetric, bpw)
    widths = _arguments.rule_widths(rules)
    with Writer(
        path, metadata, files, compression=compression, max_shard_size=max_shard_size
    ) as writer:
        # One copy of a tied tensor from another device, so that the library sees the tie.
        on_host: dict[Hashable, tuple[torch.Tensor, _core._Array]] = {}
        arrays = []
        for name, tensor in state_dict.items():
            key = view_key(tensor)
            if key not in on_host:
                on_host[key] = tensor, writer._array(name, tensor)
            arrays.append((name, on_host[key][1]))
        source = _core.source_of_arrays(tuple(arrays))
        writer._call(_core.add_model, source, options, widths, 0, len(arrays), False)


def _to_torch(array: Array) -> torch.Tensor:
    words = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return words.view(getattr(torch, array.dtype.name))


def _usable_gpu(device: torch.device) -> torch.device | None:
    """None for another kind of device, a second GPU, or a build without CUDA."""
    if device.type != "cuda" or torch.version.hip:
        return None
    number = torch.cuda.current_device() if device.index is None else device.index
    try:
        return torch.device("cuda", _core.gpu_number(f"cuda:{number}"))
    except _core.Error:
        return None


def _load(
    file: File, name: str, wanted: str | None, max_bits: int | None, gpu: torch.device | None
) -> torch.Tensor:
    """On the GPU, the result is in PyTorch's own memory."""
    entry = file._find(name)

    def new(dtype: str) -> Any:
        if gpu is None:
            return np.empty(entry.shape, dtype)
        return torch.empty(entry.shape, dtype=getattr(torch, dtype), device=gpu)

    if not entry.bits:
        loaded = file._read_into(TENSORS, name, new(entry.dtype))
    else:
        packed = cast(QTensor, file.get_tensor(name, max_bits))
        restored = packed.value_dtype
        if restored.kind in "biu":
            loaded = packed.unpack(out=new(restored.name))
        else:
            loaded = packed.dequantize(out=new(wanted or restored.name))
    return _to_torch(loaded) if gpu is None else cast(torch.Tensor, loaded)


def load_file(
    path: Path,
    dtype: torch.dtype | None = None,
    device: torch.device | str | int = "cpu",
    max_bits: int | None = None,
) -> dict[str, torch.Tensor]:
    """Load a state dict, in the source's dtypes or with every float tensor as `dtype`.

    For a GPU, tensors go there packed and are decoded on PyTorch's current stream.
    """
    if dtype not in (None, torch.float16, torch.bfloat16, torch.float32, torch.float64):
        raise TypeError(f"dtype must be float16, bfloat16, float32 or float64, not {dtype}")
    wanted = None if dtype is None else str(dtype).removeprefix("torch.")
    gpu = _usable_gpu(torch.device(device))

    def load(name: str) -> torch.Tensor:
        tensor = _load(file, name, wanted, max_bits, gpu)
        return tensor.to(
            device=device if gpu is None else None,
            dtype=dtype if tensor.is_floating_point() else None,
        )

    queue = contextlib.nullcontext() if gpu is None else stream(torch.cuda.current_stream(gpu))
    with queue, File(path, str(gpu or "cpu")) as file:
        return file._load_all(load)
