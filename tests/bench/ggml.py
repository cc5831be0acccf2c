"""ggml's quantizers and products, from a native build of llama-cpp-python."""

import ctypes
import importlib.util
from pathlib import Path

import gguf
import numpy as np

BLOCK = 256

_folder = Path(importlib.util.find_spec("llama_cpp").origin).parent / "lib"
_base = ctypes.CDLL(_folder / "libggml-base.so")
_cpu = ctypes.CDLL(_folder / "libggml-cpu.so")
if not _cpu.ggml_cpu_has_avx2():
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


class _Pointer(ctypes.c_void_p):
    """ctypes passes a subclass on as it is, and would cut a plain int to 32 bits."""


class _ContextOptions(ctypes.Structure):
    _fields_ = ("size", ctypes.c_size_t), ("memory", ctypes.c_void_p), ("no_alloc", ctypes.c_bool)


def _api(name, *arguments):
    function = getattr(_cpu, f"ggml_{name}")
    function.restype = _Pointer
    return function(*(ctypes.c_int64(a) if isinstance(a, int) else a for a in arguments))


_IGNORE = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)(lambda *_: None)
_base.ggml_log_set(_IGNORE, None)


def _buffer_type(repacks):
    if not repacks:
        return _api("backend_cpu_buffer_type")
    name = b"ggml_backend_dev_get_extra_bufts"
    listing = _api("backend_reg_get_proc_address", _api("backend_cpu_reg"), name)
    types = ctypes.CFUNCTYPE(ctypes.POINTER(_Pointer), _Pointer)(listing.value)(_Pointer())
    return types[0]


def products(kind, weights, copies, x, repacks=False):
    """A call that multiplies `x` by each of some copies of the weights, in one graph.

    None if ggml has no repacked form of the type for this processor.
    """
    blocks = empty_blocks(kind, weights.size)
    quantize(kind, weights, blocks)
    held, work = (_api("init", _ContextOptions(1 << 24, None, True)) for _ in range(2))
    code = int(gguf.GGMLQuantizationType[kind.upper()])
    matrices = [_api("new_tensor_2d", held, code, *weights.shape[::-1]) for _ in range(copies)]
    _api("backend_alloc_ctx_tensors_from_buft", held, _buffer_type(repacks))
    activations, graph = _api("new_tensor_2d", work, 0, *x.shape[::-1]), _api("new_graph", work)
    for matrix in matrices:
        product = _api("mul_mat", work, matrix, activations)
        _api("build_forward_expand", graph, product)
    backend = _api("backend_cpu_init")
    _api("backend_cpu_set_n_threads", backend, 2)
    _api("backend_alloc_ctx_tensors", work, backend)
    device = _api("backend_get_device", backend)
    if not (_api("backend_dev_supports_op", device, product).value or 0) & 0xFF:
        return None
    for tensor, values in (activations, x), *((matrix, blocks) for matrix in matrices):
        _api("backend_tensor_set", tensor, _Pointer(values.ctypes.data), 0, values.nbytes)
    _api("backend_graph_compute", backend, graph)
    found = np.empty((len(x), len(weights)), np.float32)
    _api("backend_tensor_get", product, _Pointer(found.ctypes.data), 0, found.nbytes)
    assert np.corrcoef(found.ravel(), (x @ weights.T).ravel())[0, 1] > 0.9
    return lambda: _api("backend_graph_compute", backend, graph)
