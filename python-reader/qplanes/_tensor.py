"""The tensor class, which behaves as a NumPy array does."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from . import _core, _index, _linear, _numpy, _order, _pickle, _reduce, _shape, _subscript, _text
from . import _elementwise as each
from . import _operation as op
from ._operands import Axes, Overflow
from ._planes import Planes


class QTensor(Planes):
    """Bit planes whose values are ``scale * (level(code) + bias) + offset``.

    Make one with `pack`, `quantize`, `from_codes`, `from_caffe2` or `zeros`, or load one.
    """

    __slots__ = ()

    __array_ufunc__ = _numpy.call_ufunc
    __array_function__ = _numpy.call_function
    __getitem__ = _subscript.get_item
    __setitem__ = _subscript.update_item
    __reduce__ = _pickle.parts_of
    __repr__ = _text.represent

    __pos__ = each.unary_operator(op.CAST)
    __neg__ = each.unary_operator(op.NEGATE)
    __abs__ = each.unary_operator(op.ABS)
    __invert__ = each.unary_operator(op.NOT)
    __add__, __radd__, __iadd__ = each.operators(op.ADD, np.add)
    __sub__, __rsub__, __isub__ = each.operators(op.SUBTRACT, np.subtract)
    __mul__, __rmul__, __imul__ = each.operators(op.MULTIPLY, np.multiply)
    __floordiv__, __rfloordiv__, __ifloordiv__ = each.operators(op.FLOOR_DIVIDE, np.floor_divide)
    __mod__, __rmod__, __imod__ = each.operators(op.REMAINDER, np.remainder)
    __pow__, __rpow__, __ipow__ = each.operators(op.POWER, np.power)
    __and__, __rand__, __iand__ = each.operators(op.AND, np.bitwise_and)
    __or__, __ror__, __ior__ = each.operators(op.OR, np.bitwise_or)
    __xor__, __rxor__, __ixor__ = each.operators(op.XOR, np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = each.operators(op.SHIFT_LEFT, np.left_shift)
    __rshift__, __rrshift__, __irshift__ = each.operators(op.SHIFT_RIGHT, np.right_shift)
    __eq__ = each.forward_operator(op.EQUAL, np.equal)
    __ne__ = each.forward_operator(op.NOT_EQUAL, np.not_equal)
    __lt__ = each.forward_operator(op.LESS, np.less)
    __le__ = each.forward_operator(op.LESS_EQUAL, np.less_equal)
    __gt__ = each.forward_operator(op.GREATER, np.greater)
    __ge__ = each.forward_operator(op.GREATER_EQUAL, np.greater_equal)
    __truediv__ = __rtruediv__ = each.true_divide

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __matmul__(self, other: Any) -> Any:
        return NotImplemented if each.is_foreign(other) else _linear.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return NotImplemented if each.is_foreign(other) else _linear.matmul(other, self)

    def __imatmul__(self, other: Any) -> Any:
        return _linear.matmul(self, other, out=self)

    all = _reduce.all
    any = _reduce.any
    argmax = _reduce.argmax
    argmin = _reduce.argmin
    argsort = _order.argsort
    clip = each.clip
    cumprod = _reduce.cumprod
    cumsum = _reduce.cumsum
    max = _reduce.max
    mean = _reduce.mean
    min = _reduce.min
    nonzero = _index.nonzero
    prod = _reduce.prod
    put = _index.put
    ravel = _shape.ravel
    repeat = _shape.repeat
    reshape = _shape.reshape
    squeeze = _shape.squeeze
    sum = _reduce.sum
    swapaxes = _shape.swapaxes
    take = _index.take

    def transpose(self, axes: Axes = None, *more: SupportsIndex) -> QTensor:
        return _shape.transpose(self, (axes, *more) if more else axes)  # type: ignore[arg-type]

    @property
    def T(self) -> QTensor:
        return _shape.transpose(self)

    @property
    def mT(self) -> QTensor:
        return _shape.swapaxes(self, -1, -2)

    def dot(self, other: Any) -> Any:
        return np.dot(self, other)

    def flatten(self) -> QTensor:
        """A copy with one axis."""
        return self.ravel().copy()

    def fill(self, value: int) -> None:
        self[...] = value

    def sort(self, axis: SupportsIndex = -1) -> None:
        """Sort in place."""
        _order.sort(self, operator.index(axis), out=self)

    def astype(self, dtype: DTypeLike, *, overflow: Overflow = "error") -> Any:
        """A tensor with all the planes of an integer dtype, or an array of a float one."""
        wanted = np.dtype(dtype)
        if wanted.kind == "b":
            return self != 0
        if wanted.kind not in "iu":
            return self.dequantize(wanted)
        signed = wanted.kind == "i"
        out = QTensor(_core.empty(self.shape, 8 * wanted.itemsize - signed, signed, self.device))
        return each.cast(self, out=out, overflow=overflow)

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self.size != 1:
            raise ValueError(f"a tensor of {self.size} elements is not one number")
        return self.to("cpu").__array__().item()

    def tolist(self) -> Any:
        return self.to("cpu").__array__().tolist()

    def _scalar(self) -> Any:
        if self.size != 1:
            raise TypeError(f"a tensor of {self.size} elements is not one number")
        return self.item()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"the truth of {self.size} elements is ambiguous; use any() or all()")
        return bool(self.item())

    def __int__(self) -> int:
        return int(self._scalar())

    def __float__(self) -> float:
        return float(self._scalar())

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only a tensor of one integer, with no axes, is an index")
        return int(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a tensor with no axes")
        return self.shape[0]

    def __iter__(self) -> Iterator[QTensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __str__(self) -> str:
        return _text.values_text(self, " ")

    def __format__(self, specification: str) -> str:
        return format(str(self) if self.ndim else self.item(), specification)
