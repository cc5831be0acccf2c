"""PyTorch layers whose weights stay packed."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any, Self

import torch
from torch.utils._pytree import tree_map_only

from . import _core
from ._create import pack
from ._device import stream
from ._index import take
from ._linear import Activations, linear, rounds
from ._tensor import QTensor

_NAMES = {torch.float32: "float32", torch.float16: "float16", torch.bfloat16: "bfloat16"}
DTYPES = tuple(_NAMES)
# PyTorch's threads spin between its operations, so ours would have to fight them for the cores.
# A build without OpenMP has no such function, and does not spin.
_ENTRY: Any = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0)
_POOL = ctypes.cast(_ENTRY, ctypes.c_void_p).value or 0


def _buffer(tensor: torch.Tensor) -> _core._Array:
    """A short way for the CPU, since generating text makes many small calls."""
    if tensor.dtype not in _NAMES:
        raise TypeError(f"packed layers take float32, float16 or bfloat16, not {tensor.dtype}")
    plain = tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor
    return plain.numpy(force=True), _NAMES[tensor.dtype], False


def _decode(packed: QTensor, like: torch.Tensor) -> torch.Tensor:
    out = like.new_empty(packed.shape)
    if not out.is_cuda:
        _core.dequantize(packed._handle, 0, _buffer(out))
        return out
    with stream(torch.cuda.current_stream(out.device)):
        packed.dequantize(out=out)
    return out


class _Decoded(torch.Tensor):
    """For code that reaches for a layer's `weight`. Each operation on it decodes it anew."""

    _layer: _PackedLayer

    @staticmethod
    def __new__(cls, layer: _PackedLayer) -> Self:
        like = layer._like
        tensor: Self = torch.Tensor._make_wrapper_subclass(
            cls, layer.packed.shape, dtype=like.dtype, device=like.device
        )
        tensor._layer = layer
        return tensor

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Having this keeps PyTorch's fused layers from bypassing the packed ones."""
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if func._schema.is_mutable and isinstance((kwargs or {}).get("out", args[0]), cls):
            raise RuntimeError("a packed layer's weight cannot be changed; set its `packed`")
        args, kwargs = tree_map_only(cls, lambda own: own._layer._decoded(), (args, kwargs or {}))
        return func(*args, **kwargs)


class _WithoutGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, compute: Callable[[], torch.Tensor], _: torch.Tensor) -> torch.Tensor:
        return compute()

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        raise RuntimeError(
            "qplanes' packed layers are for inference, and have no gradients;"
            " to train, load the weights with qplanes.torch.load_file"
        )


class _PackedLayer(torch.nn.Module):
    _like: torch.Tensor

    def __init__(self, packed: QTensor, dtype: torch.dtype) -> None:
        super().__init__()
        self.packed = packed
        # It has no elements, and follows `to` for the weights.
        like = torch.empty(0, dtype=dtype, device=packed.device)
        self.register_buffer("_like", like, persistent=False)

    @property
    def weight(self) -> torch.Tensor:
        return _Decoded(self)

    def _decoded(self) -> torch.Tensor:
        return _decode(self.packed, self._like)

    def _compute(self, x: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not torch.is_grad_enabled():
            return self._compute(x)
        source = x if x.requires_grad else torch.empty(0, requires_grad=True)
        result: torch.Tensor = _WithoutGradient.apply(lambda: self._compute(x), source)
        return result

    def _apply(self, *arguments: Any, **options: Any) -> Self:
        super()._apply(*arguments, **options)  # type: ignore[no-untyped-call]
        self.packed = self.packed.to(str(self._like.device))
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination[prefix + "weight"] = self._decoded()
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def extra_repr(self) -> str:
        return f"{self.packed.shape}, bits={self.packed.bits}"


class PackedLinear(_PackedLayer):
    """In place of ``torch.nn.Linear``, or with `inputs_first`, of transformers' ``Conv1D``."""

    def __init__(
        self,
        packed: QTensor,
        bias: torch.nn.Parameter | None = None,
        *,
        inputs_first: bool = False,
        activations: Activations = "float",
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__(packed, dtype)
        self.inputs_first, self.activations = inputs_first, activations
        self.out_features, self.in_features = packed.shape[:: -1 if inputs_first else 1]
        self.register_parameter("bias", bias)

    def _compute(self, x: torch.Tensor) -> torch.Tensor:
        # Looking up an attribute that is a parameter takes as long as a small product.
        bias, first = self._parameters["bias"], self.inputs_first
        shape = self.packed.shape
        out = x.new_empty((*x.shape[:-1], shape[first]))
        if x.is_cuda:
            with stream(torch.cuda.current_stream(x.device)):
                linear(
                    x, self.packed, bias, inputs_first=first, activations=self.activations, out=out
                )
            return out
        if not x.is_cpu:
            raise TypeError(f"packed layers run on the cpu or on cuda, not on {x.device}")
        offsets, int8 = None if bias is None else _buffer(bias), rounds(self.activations)
        _core.linear(
            _buffer(x),
            self.packed._handle,
            offsets,
            first,
            int8,
            _buffer(out),
            _POOL,
            torch.get_num_threads(),
        )
        return out


class PackedEmbedding(_PackedLayer):
    """In place of ``torch.nn.Embedding``. It decodes only the rows that are looked up."""

    def __init__(
        self, packed: QTensor, padding_idx: int | None = None, *, dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__(packed, dtype)
        self.num_embeddings, self.embedding_dim = packed.shape
        self.padding_idx = padding_idx

    def _compute(self, x: torch.Tensor) -> torch.Tensor:
        if x.dtype not in (torch.int32, torch.int64):
            raise TypeError(f"an embedding takes int32 or int64, not {x.dtype}")
        ids = x.numpy(force=True).ravel()
        if ids.min(initial=0) < 0:
            raise IndexError(f"the index {ids.min()} is out of range for an embedding")
        rows = take(self.packed, pack(ids).to(self.packed.device), 0)
        return _decode(rows, self._like).view(*x.shape, self.embedding_dim)
