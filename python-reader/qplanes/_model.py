"""Filling a PyTorch model from a file."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import torch

from ._linear import Activations
from ._modules import DTYPES, PackedEmbedding, PackedLinear
from ._tensor import QTensor


def names_in_model(
    model: torch.nn.Module, wanted: Iterable[str], stored: Iterable[str]
) -> dict[str, str]:
    """The file's name for each of the model's, as transformers would match them.

    Its checkpoints may lack the base model's prefix, or hold buffers that a model now ignores.
    """
    wanted, prefix = set(wanted), f"{getattr(model, 'base_model_prefix', '')}."
    names = {name: name for name in stored}
    if wanted.isdisjoint(names):
        if any(prefix + name in wanted for name in names):
            names = {prefix + name: name for name in names}
        elif any(name.removeprefix(prefix) in wanted for name in names):
            names = {name.removeprefix(prefix): name for name in names}
    ignored = getattr(model, "_keys_to_ignore_on_load_unexpected", None) or ()
    return {
        name: source
        for name, source in names.items()
        if name in wanted or not any(re.search(pattern, name) for pattern in ignored)
    }


def is_packable(layer: torch.nn.Module) -> bool:
    """Subclasses and hooks may do anything with the weight, and so get plain floats."""
    kind = type(layer)
    is_known = (
        kind is torch.nn.Linear
        or (kind is torch.nn.Embedding and layer.max_norm is None)
        or (kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers."))
    )
    return is_known and not (layer._forward_hooks or layer._forward_pre_hooks)


def packed_layer(layer: Any, packed: QTensor, activations: Activations) -> torch.nn.Module | None:
    """None if the tensor cannot stand for the layer's weight."""
    weight = layer.weight
    if packed.shape != weight.shape or weight.dtype not in DTYPES:
        return None
    if not isinstance(layer, torch.nn.Embedding):
        first = not isinstance(layer, torch.nn.Linear)
        return PackedLinear(
            packed, layer.bias, inputs_first=first, activations=activations, dtype=weight.dtype
        )
    has_loose_rows = packed.group_size is None or packed.group_axis == 1
    return (
        PackedEmbedding(packed, layer.padding_idx, dtype=weight.dtype) if has_loose_rows else None
    )


def _initialised(
    owner: Any, module: torch.nn.Module, names: list[str], fill: int
) -> list[torch.Tensor]:
    for name in names:
        setattr(module, name, torch.full_like(getattr(module, name), fill, device="cpu"))
    if owner is not None:
        owner._init_weights(module)
    return [getattr(module, name) for name in names]


def fill_unsaved_buffers(
    module: torch.nn.Module, device: torch.device, path: str = "", owner: Any = None
) -> None:
    """No file holds these, so on the meta device only transformers' own set-up can give them."""
    owner = module if hasattr(module, "_init_weights") else owner
    empty = {}
    for name, buffer in list(module.named_buffers(recurse=False)):
        if name in module._non_persistent_buffers_set and buffer.is_meta:
            empty[name] = buffer
        elif name in module._non_persistent_buffers_set:
            setattr(module, name, buffer.to(device))
    if empty:
        # A buffer that the set-up does not write would show what it was filled with.
        results = [_initialised(owner, module, list(empty), fill) for fill in (0, 1)]
        for name, first, second in zip(empty, *results, strict=True):
            if not torch.equal(first, second):
                module._buffers.update(empty)
                raise RuntimeError(
                    f"the buffer {path + name!r} is on the meta device, and no state dict holds it;"
                    " give it its values before loading"
                )
            setattr(module, name, first.to(device))
    for name, child in module.named_children():
        fill_unsaved_buffers(child, device, f"{path}{name}.", owner)
