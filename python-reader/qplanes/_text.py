"""A tensor as text. It decodes only the elements that are shown."""

import itertools

import numpy as np

from ._planes import Planes


def _is_summarised(tensor: Planes) -> bool:
    return tensor.size > np.get_printoptions()["threshold"]


def values_text(tensor: Planes, separator: str, prefix: str = "") -> str:
    if tensor.device != "cpu":
        return "..."
    if not _is_summarised(tensor) or not tensor.ndim:
        return np.array2string(np.asarray(tensor), separator=separator, prefix=prefix)
    # One more entry than is shown makes NumPy print its ellipsis.
    edge = np.get_printoptions()["edgeitems"]
    *leading, columns = [
        range(size) if size <= 2 * edge else [*range(edge + 1), *range(size - edge, size)]
        for size in tensor.shape
    ]
    shown = np.empty([*map(len, leading), len(columns)], tensor.dtype)
    head = min(edge + 1, len(columns))
    for row, position in zip(
        shown.reshape(-1, len(columns)), itertools.product(*leading), strict=True
    ):
        first = int(np.ravel_multi_index((*position, 0), tensor.shape))
        tensor._read_values(first, row[:head])
        tensor._read_values(first + tensor.shape[-1] - len(row[head:]), row[head:])
    return np.array2string(shown, separator=separator, prefix=prefix, threshold=0)


def represent(tensor: Planes) -> str:
    shows_all = tensor.size and not _is_summarised(tensor) and tensor.device == "cpu"
    details = {
        "shape": None if shows_all else tensor.shape,
        "bits": tensor.bits,
        "signed": tensor.signed or None,
        "group_size": tensor.group_size,
        "dtype": tensor.dtype,
        "device": None if tensor.device == "cpu" else repr(tensor.device),
    }
    named = "".join(f", {name}={value}" for name, value in details.items() if value is not None)
    return f"QTensor({values_text(tensor, ', ', 'QTensor(')}{named})"
