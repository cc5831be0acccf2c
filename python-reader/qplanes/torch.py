"""Saving and loading PyTorch state dicts, and running models on packed weights."""

import contextlib
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, cast

import numpy as np
import torch

from . import _arguments, _core, _model
from ._arguments import TENSORS, Array, Compression, GroupSize, Path, Rules
from ._device import stream
from ._linear import Activations, rounds
from ._modules import PackedEmbedding, PackedLinear
from ._read import File
from ._tensor import QTensor
from ._write import Writer, view_key

__all__ = ["PackedEmbedding", "PackedLinear", "load_file", "load_model", "save_file"]
_FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64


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


@contextlib.contextmanager
def _opened(path: Path, gpu: torch.device | None) -> Iterator[File]:
    queue = contextlib.nullcontext() if gpu is None else stream(torch.cuda.current_stream(gpu))
    with queue, File(path, str(gpu or "cpu")) as file:
        yield file


def load_file(
    path: Path,
    dtype: torch.dtype | None = None,
    device: torch.device | str | int = "cpu",
    max_bits: int | None = None,
) -> dict[str, torch.Tensor]:
    """Load a state dict, in the source's dtypes or with every float tensor as `dtype`.

    For a GPU, tensors go there packed and are decoded on PyTorch's current stream.
    """
    if dtype not in (None, *_FLOATS):
        raise TypeError(f"dtype must be float16, bfloat16, float32 or float64, not {dtype}")
    wanted = None if dtype is None else str(dtype).removeprefix("torch.")
    gpu = _usable_gpu(torch.device(device))

    def load(name: str) -> torch.Tensor:
        tensor = _load(file, name, wanted, max_bits, gpu)
        return tensor.to(
            device=device if gpu is None else None,
            dtype=dtype if tensor.is_floating_point() else None,
        )

    with _opened(path, gpu) as file:
        return file._load_all(load)


def load_model(
    model: torch.nn.Module,
    path: Path,
    max_bits: int | None = None,
    *,
    strict: bool = True,
    device: torch.device | str | int | None = None,
    activations: Activations = "float",
) -> Any:
    """Fill a model, and replace its linear layers and embeddings with ones that stay packed.

    The model keeps its dtypes and its ties. It may be on the meta device, and then goes to `device`
    or the CPU. The result, and the error under `strict`, are those of ``load_state_dict``.
    """
    rounds(activations)
    targets = model.state_dict(keep_vars=True)
    places = [tensor.device for tensor in targets.values() if not tensor.is_meta]
    place = torch.device(device if device is not None else places[0] if places else "cpu")
    gpu = _usable_gpu(place)
    if place.type != "cpu" and gpu is None:
        raise _core.Error(f"packed layers cannot run on {place}")
    if _model.is_packable(model):
        raise TypeError("a layer cannot replace itself; put it in a torch.nn.Sequential")
    _model.fill_unsaved_buffers(model, place)
    with _opened(path, gpu) as file:
        names = _model.names_in_model(model, targets, file.keys())
        # A checkpoint may have only one name of a tied tensor.
        sources = {id(targets[name]): source for name, source in names.items() if name in targets}
        found = {name: sources[id(own)] for name, own in targets.items() if id(own) in sources}
        _replace_layers(model, file, found, max_bits, activations)
        state: dict[str, torch.Tensor] = {
            name: torch.empty(0) for name in names if name not in targets
        }
        loaded: dict[int, torch.Tensor] = {}
        for name, source in found.items():
            own = targets[name]
            if id(own) not in loaded:
                wanted = str(own.dtype).removeprefix("torch.") if own.dtype in _FLOATS else None
                values = _load(file, source, wanted, max_bits, gpu).to(own.dtype)
                is_parameter = isinstance(own, torch.nn.Parameter)
                loaded[id(own)] = torch.nn.Parameter(values, False) if is_parameter else values
            state[name] = loaded[id(own)]
    return model.load_state_dict(state, strict, assign=True)


def _replace_layers(
    model: torch.nn.Module,
    file: File,
    found: dict[str, str],
    max_bits: int | None,
    activations: Activations,
) -> None:
    """Takes the weights that it has placed out of `found`."""
    tensors: dict[str, QTensor] = {}
    replaced: dict[torch.nn.Module, torch.nn.Module | None] = {}
    for name, layer in list(model.named_modules(remove_duplicate=False)):
        source = found.get(f"{name}.weight")
        if source is None or not _model.is_packable(layer) or not file._find(source).bits:
            continue
        first_name = file._find(source).tied_to or source
        if first_name not in tensors:
            tensors[first_name] = cast(QTensor, file.get_tensor(source, max_bits))
        if layer not in replaced:
            replaced[layer] = _model.packed_layer(layer, tensors[first_name], activations)
        if (packed := replaced[layer]) is not None:
            model.set_submodule(name, packed.train(layer.training))
            del found[f"{name}.weight"]
