"""Operations on each element, as functions and as operators."""

from __future__ import annotations

import math
import numbers
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from . import _operation as op
from ._index import nonzero
from ._operands import Operand, Result, as_operand, handle_of, run

if TYPE_CHECKING:
    from ._tensor import QTensor

# The library takes scalars up to here.
HUGE = 1 << 94
_MIRRORED = {
    op.LESS: op.GREATER,
    op.LESS_EQUAL: op.GREATER_EQUAL,
    op.GREATER: op.LESS,
    op.GREATER_EQUAL: op.LESS_EQUAL,
}
_NEEDS_HIGH_BITS = (op.DIVIDE, op.FLOOR_DIVIDE, op.FMOD, op.REMAINDER, op.SHIFT_RIGHT)


class Unary(Protocol):
    def __call__(self, x: ArrayLike, /, **how: Unpack[Result]) -> QTensor: ...


class Binary(Protocol):
    def __call__(self, a: ArrayLike, b: ArrayLike, /, **how: Unpack[Result]) -> QTensor: ...


def _stand_in(operand: Operand) -> Operand:
    """Beside 64 planes, only a huge number's sign and low bits matter."""
    if not isinstance(operand, int) or -HUGE < operand < HUGE:
        return operand
    return (HUGE if operand > 0 else -2 * HUGE) + operand % (1 << 80)


def _integer_bound(comparison: int, bound: float) -> int:
    """An integer that every element compares with as it does with the float."""
    if math.isnan(bound):
        return HUGE if comparison in (op.GREATER, op.GREATER_EQUAL) else -HUGE
    if math.isinf(bound):
        return HUGE if bound > 0 else -HUGE
    numerator, denominator = bound.as_integer_ratio()
    floor, is_whole = numerator // denominator, denominator == 1
    if comparison in (op.EQUAL, op.NOT_EQUAL):
        return floor if is_whole else HUGE
    return floor + (comparison in (op.LESS, op.GREATER_EQUAL) and not is_whole)


def _is_plain_tensor(value: object) -> bool:
    return getattr(value, "scaled", None) is False


def _apply(operation: int, operands: tuple[Operand, ...], how: Result) -> QTensor:
    chosen = operands[1:] if operation == op.WHERE else operands
    return run(_core.apply, (operation, *map(handle_of, operands)), how, *chosen)


def _apply_binary(operation: int, a: Any, b: Any, how: Result) -> QTensor:
    if operation >= op.EQUAL:
        # NumPy hands over its own scalars as arrays with no axes.
        a, b = (x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in (a, b))
        if isinstance(a, float | np.floating):
            operation, a, b = _MIRRORED.get(operation, operation), b, a
        if isinstance(b, float | np.floating) and _is_plain_tensor(a):
            b = _integer_bound(operation, b)  # type: ignore[arg-type]
    a, b = as_operand(a), as_operand(b)
    if not isinstance(a, int):
        b = _stand_in(b)
    elif not isinstance(b, int) and operation not in _NEEDS_HIGH_BITS:
        a = _stand_in(a)
    return _apply(operation, (a, b), how)


def _named(function: Any, name: str, doc: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _unary(operation: int, name: str, doc: str) -> Unary:
    def function(x: ArrayLike, /, **how: Unpack[Result]) -> QTensor:
        return _apply(operation, (as_operand(x),), how)

    _named(function, name, doc)
    return function


def _binary(operation: int, name: str, doc: str) -> Binary:
    def function(a: ArrayLike, b: ArrayLike, /, **how: Unpack[Result]) -> QTensor:
        return _apply_binary(operation, a, b, how)

    _named(function, name, doc)
    return function


def _logical(operation: int, name: str) -> Binary:
    def function(a: ArrayLike, b: ArrayLike, /, **how: Unpack[Result]) -> QTensor:
        return _apply(operation, (_truth(a), _truth(b)), how)

    _named(function, name, "An element that is not zero is true.")
    return function


cast: Unary = _unary(op.CAST, "cast", "The same values, in the type that `bits` and `signed` name.")
negative = _unary(op.NEGATE, "negative", "``-x``")
absolute = _unary(op.ABS, "absolute", "``abs(x)``")
sign = _unary(op.SIGN, "sign", "-1, 0 or 1.")
invert = _unary(op.NOT, "invert", "``-x - 1``, or the opposite of a bool.")
bitwise_count = _unary(op.POPCOUNT, "bitwise_count", "The ones in the magnitude.")
add = _binary(op.ADD, "add", "``a + b``")
subtract = _binary(op.SUBTRACT, "subtract", "``a - b``")
multiply: Binary = _binary(op.MULTIPLY, "multiply", "``a * b``")
trunc_divide = _binary(op.DIVIDE, "trunc_divide", "The quotient, rounded towards zero.")
floor_divide = _binary(op.FLOOR_DIVIDE, "floor_divide", "``a // b``")
fmod = _binary(op.FMOD, "fmod", "The remainder with the sign of `a`.")
remainder = _binary(op.REMAINDER, "remainder", "``a % b``, which has the sign of `b`.")
power = _binary(op.POWER, "power", "``a ** b``")
minimum = _binary(op.MINIMUM, "minimum", "The lesser of each pair.")
maximum = _binary(op.MAXIMUM, "maximum", "The greater of each pair.")
bitwise_and = _binary(op.AND, "bitwise_and", "``a & b``")
bitwise_or = _binary(op.OR, "bitwise_or", "``a | b``")
bitwise_xor = _binary(op.XOR, "bitwise_xor", "``a ^ b``")
left_shift = _binary(op.SHIFT_LEFT, "left_shift", "``a << b``")
right_shift = _binary(op.SHIFT_RIGHT, "right_shift", "``a >> b``")
equal = _binary(op.EQUAL, "equal", "``a == b``")
not_equal = _binary(op.NOT_EQUAL, "not_equal", "``a != b``")
less = _binary(op.LESS, "less", "``a < b``")
less_equal = _binary(op.LESS_EQUAL, "less_equal", "``a <= b``")
greater = _binary(op.GREATER, "greater", "``a > b``")
greater_equal = _binary(op.GREATER_EQUAL, "greater_equal", "``a >= b``")
logical_and = _logical(op.AND, "logical_and")
logical_or = _logical(op.OR, "logical_or")
logical_xor = _logical(op.XOR, "logical_xor")


def _truth(x: ArrayLike) -> Operand:
    operand = as_operand(x)
    if isinstance(operand, int):
        return bool(operand)
    return operand if operand.dtype == bool else not_equal(operand, 0)


def logical_not(x: ArrayLike, /, **how: Unpack[Result]) -> QTensor:
    return equal(as_operand(x), 0, **how)


def square(x: ArrayLike, /, **how: Unpack[Result]) -> QTensor:
    operand = as_operand(x)
    return multiply(operand, operand, **how)


def divmod(a: ArrayLike, b: ArrayLike, /) -> tuple[QTensor, QTensor]:
    a, b = as_operand(a), as_operand(b)
    return floor_divide(a, b), remainder(a, b)


def clip(
    a: ArrayLike, min: ArrayLike | None = None, max: ArrayLike | None = None, **how: Unpack[Result]
) -> QTensor:
    """``minimum(maximum(a, min), max)``. Either bound may be left out."""
    if min is None:
        return cast(a, **how) if max is None else minimum(a, max, **how)
    if max is None:
        return maximum(a, min, **how)
    bounds = as_operand(min), as_operand(max)
    # Two stand-ins need not keep their order, which only a wrapped result would show.
    if how.get("overflow") != "wrap":
        bounds = _stand_in(bounds[0]), _stand_in(bounds[1])
    return _apply(op.CLAMP, (as_operand(a), *bounds), how)


@overload
def where(condition: ArrayLike, /) -> tuple[QTensor, ...]: ...
@overload
def where(
    condition: ArrayLike, x: ArrayLike, y: ArrayLike, /, **how: Unpack[Result]
) -> QTensor: ...
def where(condition: ArrayLike, /, *choices: ArrayLike, **how: Any) -> Any:
    """`x` where the condition is not zero, and `y` elsewhere. Without them, it is `nonzero`."""
    if not choices and not how:
        return nonzero(condition)
    if len(choices) != 2:
        raise ValueError("where takes both x and y, or neither")
    return _apply(op.WHERE, tuple(map(as_operand, (condition, *choices))), typing.cast(Result, how))


def masked_fill(a: ArrayLike, mask: ArrayLike, value: ArrayLike, **how: Unpack[Result]) -> QTensor:
    """A copy with `value` where the mask is not zero."""
    return where(mask, value, a, **how)


def true_divide(*operands: object, **options: object) -> NoReturn:
    raise TypeError("/ would give floats; use // or qplanes.trunc_divide, or dequantize first")


# The operators answer the common cases themselves, to stay quick on small tensors.


def is_foreign(other: object) -> bool:
    """Whether an operator should leave the answer to the other operand."""
    if isinstance(other, numbers.Number | list | tuple):
        return False
    knows_arrays = hasattr(other, "__array__") or hasattr(other, "__dlpack__")
    return not knows_arrays or getattr(other, "__array_ufunc__", True) is None


def unary_operator(operation: int) -> Callable[[QTensor], QTensor]:
    def method(self: QTensor) -> QTensor:
        return type(self)(_core.apply(None, operation, self._handle))

    return method


def forward_operator(operation: int, ufunc: np.ufunc) -> Callable[[QTensor, Any], Any]:
    def method(self: QTensor, other: Any) -> Any:
        kind = type(self)
        if type(other) is kind:
            return kind(_core.apply(None, operation, self._handle, other._handle))
        if type(other) is int and -HUGE < other < HUGE:
            return kind(_core.apply(None, operation, self._handle, other))
        if is_foreign(other):
            return NotImplemented
        return self.__array_ufunc__(ufunc, "__call__", self, other)

    return method


def _reflected_operator(operation: int, ufunc: np.ufunc) -> Callable[[QTensor, Any], Any]:
    def method(self: QTensor, other: Any) -> Any:
        if type(other) is int and -HUGE < other < HUGE:
            return type(self)(_core.apply(None, operation, other, self._handle))
        if is_foreign(other):
            return NotImplemented
        return self.__array_ufunc__(ufunc, "__call__", other, self)

    return method


def _in_place_operator(operation: int) -> Callable[[QTensor, Any], QTensor]:
    def method(self: QTensor, other: Any) -> QTensor:
        operand = (
            other._handle if type(other) is type(self) else handle_of(_stand_in(as_operand(other)))
        )
        if self._origin is None:
            _core.apply((0, False, 0, self._handle), operation, self._handle, operand)
            return self
        # ``a[:, 0] += 1`` comes here with a read-only copy, so the write goes to its origin.
        handle, index = self._origin
        origin = type(self)(handle)
        updated = origin[index].copy()
        _core.apply((0, False, 0, updated._handle), operation, updated._handle, operand)
        origin[index] = updated
        self._handle = origin[index]._handle
        return self

    return method


def operators(
    operation: int, ufunc: np.ufunc
) -> tuple[
    Callable[[QTensor, Any], Any], Callable[[QTensor, Any], Any], Callable[[QTensor, Any], QTensor]
]:
    """The forward, reflected and in-place methods."""
    return (
        forward_operator(operation, ufunc),
        _reflected_operator(operation, ufunc),
        _in_place_operator(operation),
    )
