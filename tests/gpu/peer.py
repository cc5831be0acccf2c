"""PyTorch on the GPU. With QPLANES_ON_HOST, its CPU tensors stand in, in relabelled capsules.

The stand-in's device memory is the host's, so PyTorch still reads and writes the real capsules.
"""

import contextlib
import ctypes
import itertools
import os

import torch

from qplanes import _core

ON_HOST = bool(os.environ.get("QPLANES_ON_HOST"))
CPU, CUDA = 1, 2


def tensor_address(capsule):
    """Where the capsule's DLTensor is."""
    api = ctypes.pythonapi
    api.PyCapsule_GetName.restype, api.PyCapsule_GetName.argtypes = (
        ctypes.c_char_p,
        [ctypes.py_object],
    )
    api.PyCapsule_GetPointer.restype = ctypes.c_void_p
    api.PyCapsule_GetPointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
    name = api.PyCapsule_GetName(capsule)
    return api.PyCapsule_GetPointer(capsule, name) + (32 if b"versioned" in name else 0)


def _relabel(capsule, old, new):
    device_type = ctypes.c_int32.from_address(tensor_address(capsule) + 8)
    assert device_type.value == old
    device_type.value = new
    return capsule


class _Stream:
    handles = itertools.count(0x1000, 0x1000)
    current = None

    def __init__(self):
        self.cuda_stream = next(self.handles) if _Stream.current else 0


@contextlib.contextmanager
def _on_stream(stream):
    outer, _Stream.current = _Stream.current, stream
    try:
        yield
    finally:
        _Stream.current = outer


def _finish_current_stream():
    _core.order_streams(_Stream.current.cuda_stream, 0)


class _Relabelled(torch.Tensor):
    is_cuda = True

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, *, stream, **options):
        assert stream > 0
        return _relabel(self.as_subclass(torch.Tensor).__dlpack__(**options), CPU, CUDA)

    def to(self, *arguments, **options):
        _finish_current_stream()
        return super().to(*arguments, **options)

    def cpu(self):
        _finish_current_stream()
        return self.as_subclass(torch.Tensor).clone()


def _from_dlpack(array, real=torch.from_dlpack):
    capsule = array.__dlpack__(stream=_Stream.current.cuda_stream or 1, max_version=(1, 0))
    return real(_relabel(capsule, CUDA, CPU)).as_subclass(_Relabelled)


def _placing(create):
    def call(*arguments, device="cpu", **options):
        tensor = create(*arguments, **options)
        return tensor.as_subclass(_Relabelled) if torch.device(device).type == "cuda" else tensor

    return call


if ON_HOST:
    _Stream.current = _Stream()
    torch.Tensor.cuda = lambda self: self.clone().as_subclass(_Relabelled)
    torch.from_dlpack = _from_dlpack
    for name in ("empty", "zeros", "randint", "randn"):
        setattr(torch, name, _placing(getattr(torch, name)))
    torch.cuda.Stream, torch.cuda.stream = _Stream, _on_stream
    torch.cuda.current_stream = lambda device=None: _Stream.current
    torch.cuda.current_device = lambda: 0
    torch.cuda.device_of = lambda tensor: contextlib.nullcontext()
    torch.cuda.get_device_name = lambda: "the host, as a rehearsal: these figures mean nothing"
    torch.cuda.synchronize = _finish_current_stream
    torch.cuda._sleep = lambda cycles: None
