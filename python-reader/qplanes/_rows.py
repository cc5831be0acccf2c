"""Reading an array in pieces from anything that can be sliced."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from . import _arguments, _core

# A source is sliced only on its first axis, unless an entry of that has more elements than this.
_LONGEST_ROW = 1 << 22


def _shape_of(source: Any) -> tuple[int, ...]:
    """safetensors' slices have only a method."""
    sizes = source.get_shape() if hasattr(source, "get_shape") else getattr(source, "shape", ())
    return _arguments.shape_tuple(sizes)


def is_sliced(source: Any) -> bool:
    """Whether it is an array that may not be in memory, such as an h5py dataset."""
    return (
        hasattr(source, "__getitem__")
        and not hasattr(source, "__dlpack__")
        and bool(_shape_of(source))
    )


class Rows:
    def __init__(self, source: Any) -> None:
        self._source: Any = source
        if not is_sliced(source):
            self._source = _arguments.to_array(source, to_host=True)
        self.shape = _shape_of(self._source)
        # An axis whose entries are short enough to be read whole, and their size.
        self._axis = next(
            i for i in range(len(self.shape) + 1) if math.prod(self.shape[i + 1 :]) <= _LONGEST_ROW
        )
        self._entry_size = math.prod(self.shape[self._axis + 1 :])
        self.dtype = self.read(0, 1)[1]

    def read(self, first: int, count: int) -> _core._Array:
        """One or more of `count` elements, from a row-major position on."""
        if not self.shape or 0 in self.shape:
            return _arguments.array_argument(self._source[:] if self.shape else self._source, True)
        entry, skipped = divmod(first, self._entry_size)
        *outer, start = map(int, np.unravel_index(entry, self.shape[: self._axis + 1]))
        stop = min(start - (skipped + count) // -self._entry_size, self.shape[self._axis])
        index = (*[slice(i, i + 1) for i in outer], slice(start, stop))
        block: Any = _arguments.to_array(self._source[index if outer else index[0]], to_host=True)
        expected = (*[1] * len(outer), stop - start, *self.shape[self._axis + 1 :])
        if block.shape != expected:
            raise ValueError(f"a slice of the source has the shape {block.shape}, not {expected}")
        return _arguments.array_argument(block.reshape(-1)[skipped : skipped + count])
