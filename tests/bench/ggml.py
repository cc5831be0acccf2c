"""ggml's quantizers, from a native build of llama-cpp-python."""

import ctypes
import importlib.util
from pathlib import Path

import gguf
import numpy as np

BLOCK = 256

_folder = Path(importlib.util.find_spec("llama_cpp").origin).parent / "lib"
_base = ctypes.CDLL(_folder / "libggml-base.so")
if not ctypes.CDLL(_folder / "libggml-cpu.so").ggml_cpu_has_avx2():
    raise SystemExit("this ggml was built without AVX2, and would be an unfair peer")


def _call(function, source, target, count):
    pointers = (ctypes.c_void_p(array.ctypes.data) for array in (source, target))
    getattr(_base, function)(*pointers, ctypes.c_int64(count))


def empty_blocks(kind, count):
    each, nbytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind.upper()]]
    return np.empty(count // each * nbytes, np.uint8)


def quantize(kind, values, blocks):
    _call(f"quantize_row_{kind}_ref", values, blocks, values.size)


def dequantize(kind, blocks, values):
    _call(f"dequantize_row_{kind}", blocks, values, values.size)


def round_trip(kind, weights):
    """Flattens the tensor, and pads it to whole blocks, so that any shape can be compared."""
    values = np.pad(weights.astype(np.float32).ravel(), (0, -weights.size % BLOCK))
    blocks = empty_blocks(kind, values.size)
    quantize(kind, values, blocks)
    dequantize(kind, blocks, values)
    return values[: weights.size].reshape(weights.shape)
