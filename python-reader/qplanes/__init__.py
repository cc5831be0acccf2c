"""Low-bit tensors as bit planes, saved in HDF5."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from . import _core, random
from ._core import Error
from ._create import (
    arange,
    empty,
    empty_like,
    from_caffe2,
    from_codes,
    full,
    full_like,
    ones,
    ones_like,
    pack,
    quantize,
    zeros,
    zeros_like,
)
from ._device import DeviceArray, stream
from ._elementwise import (
    absolute,
    add,
    bitwise_and,
    bitwise_count,
    bitwise_or,
    bitwise_xor,
    cast,
    clip,
    divmod,
    equal,
    floor_divide,
    fmod,
    greater,
    greater_equal,
    invert,
    left_shift,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    masked_fill,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
    power,
    remainder,
    right_shift,
    sign,
    square,
    subtract,
    trunc_divide,
    where,
)
from ._fields import from_fields, packbits, to_fields, unpackbits
from ._index import (
    flatnonzero,
    gather_nd,
    masked_select,
    nonzero,
    put,
    put_along_axis,
    scatter_nd,
    take,
    take_along_axis,
)
from ._linear import hamming, hamming_nearest, linear, matmul
from ._lists import concatenate, flatten, flatten_sparse, stack, unflatten, unflatten_sparse
from ._order import argsort, sort, topk, unique, unique_consecutive
from ._planes import Quality
from ._read import File, Slice, load_file, safe_open
from ._reduce import (
    all,
    any,
    argmax,
    argmin,
    bincount,
    count_nonzero,
    cummax,
    cummin,
    cumprod,
    cumsum,
    histogram,
    max,
    max_with_indices,
    mean,
    min,
    min_with_indices,
    prod,
    sum,
    trunc_mean,
)
from ._shape import (
    broadcast_to,
    expand_dims,
    flip,
    moveaxis,
    ravel,
    repeat,
    reshape,
    squeeze,
    swapaxes,
    tile,
    transpose,
    unfold,
)
from ._tensor import QTensor
from ._write import Writer, save_file, update_file

abs = absolute
mod = remainder

__version__: str = _core.version
__all__ = [
    "DeviceArray",
    "Error",
    "File",
    "QTensor",
    "Quality",
    "Slice",
    "Writer",
    "abs",
    "absolute",
    "add",
    "all",
    "any",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "bincount",
    "bitwise_and",
    "bitwise_count",
    "bitwise_or",
    "bitwise_xor",
    "broadcast_to",
    "cast",
    "clip",
    "concatenate",
    "count_nonzero",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "divmod",
    "empty",
    "empty_like",
    "equal",
    "expand_dims",
    "flatnonzero",
    "flatten",
    "flatten_sparse",
    "flip",
    "floor_divide",
    "fmod",
    "from_caffe2",
    "from_codes",
    "from_fields",
    "full",
    "full_like",
    "gather_nd",
    "greater",
    "greater_equal",
    "hamming",
    "hamming_nearest",
    "histogram",
    "instruction_set",
    "invert",
    "left_shift",
    "less",
    "less_equal",
    "linear",
    "load_file",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "masked_fill",
    "masked_select",
    "matmul",
    "max",
    "max_with_indices",
    "maximum",
    "mean",
    "min",
    "min_with_indices",
    "minimum",
    "mod",
    "moveaxis",
    "multiply",
    "negative",
    "nonzero",
    "not_equal",
    "ones",
    "ones_like",
    "pack",
    "packbits",
    "power",
    "prod",
    "put",
    "put_along_axis",
    "quantize",
    "random",
    "ravel",
    "remainder",
    "repeat",
    "reshape",
    "right_shift",
    "safe_open",
    "save_file",
    "scatter_nd",
    "sign",
    "sort",
    "square",
    "squeeze",
    "stack",
    "stream",
    "subtract",
    "sum",
    "swapaxes",
    "take",
    "take_along_axis",
    "thread_count",
    "tile",
    "to_fields",
    "topk",
    "transpose",
    "trunc_divide",
    "trunc_mean",
    "unflatten",
    "unflatten_sparse",
    "unfold",
    "unique",
    "unique_consecutive",
    "unpackbits",
    "update_file",
    "where",
    "zeros",
    "zeros_like",
]


def instruction_set() -> str:
    """The kernels in use: "baseline", "avx2" or "avx512". QPLANES_ISA caps it."""
    return _core.runtime()[0]


def thread_count() -> int:
    """The threads that large calls use. QPLANES_THREADS sets it."""
    return _core.runtime()[1]


if TYPE_CHECKING:
    from . import dask as dask
    from . import torch as torch
else:

    def __getattr__(name: str) -> ModuleType:
        # These are optional, and slow to import.
        if name in ("dask", "torch"):
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
