"""Low-bit tensors as bit planes, saved in HDF5."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from . import _core
from ._core import Error
from ._create import from_caffe2, from_codes, pack, quantize, zeros
from ._read import File, load_file, safe_open
from ._tensor import QTensor, Quality
from ._write import Writer, save_file

__version__: str = _core.version
__all__ = [
    "Error",
    "File",
    "QTensor",
    "Quality",
    "Writer",
    "from_caffe2",
    "from_codes",
    "instruction_set",
    "load_file",
    "pack",
    "quantize",
    "safe_open",
    "save_file",
    "thread_count",
    "zeros",
]


def instruction_set() -> str:
    """The kernels in use: "baseline", "avx2" or "avx512". QPLANES_ISA caps it."""
    return _core.runtime()[0]


def thread_count() -> int:
    """The threads that large calls use. QPLANES_THREADS sets it."""
    return _core.runtime()[1]


if TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name: str) -> ModuleType:
        # PyTorch is optional, and slow to import.
        if name == "torch":
            return importlib.import_module(".torch", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
