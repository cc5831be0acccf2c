"""Every operation, as qplanes, NumPy and PyTorch spell it. Each call takes one side's operands."""

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

import qplanes as qp
from timing import RANDOM


class Operands:
    """Makes each operand when it is first used, from the same values on every side."""

    def __init__(self, bits, shape, values, convert):
        self.bits, self.shape, self._values, self._convert = bits, shape, values, convert

    def __getattr__(self, name):
        setattr(self, name, self._convert(self._values(name), name))
        return getattr(self, name)

    @classmethod
    def for_each_side(cls, bits, power, aligned):
        rows, columns = shape = 2 ** (power // 2), 2 ** (power - power // 2) + (0 if aligned else 3)
        size, dtype = rows * columns, np.uint8 if bits <= 8 else np.int16

        def codes(shape, least=0, most=1 << bits):
            return RANDOM.integers(least, most, shape, np.uint16).astype(dtype)

        recipes = {
            "a": lambda: codes(shape),
            "b": lambda: codes(shape),
            "target": lambda: codes(shape),
            "signed": lambda: (codes(shape) - (1 << bits - 1 if bits <= 8 else 0)).view(
                f"i{dtype().itemsize}"
            ),
            "divisors": lambda: codes(shape, 1),
            "counts": lambda: codes(shape, 0, 4),
            "row": lambda: codes(columns),
            "column": lambda: codes((rows, 1)),
            "narrow": lambda: codes((size // 8, 8 if aligned else 7)),
            "repeated": lambda: codes((16, columns))[RANDOM.integers(0, 16, rows)],
            "square": lambda: codes((rows // 4, rows // 4 + (not aligned))),
            "small_matrices": lambda: codes((size // 256, 16, 16)),
            "mask": lambda: codes(shape, 0, 2).astype(bool),
            "chosen": lambda: codes(int(values("mask").sum())),
            "words": lambda: RANDOM.integers(0, 256, (rows, columns // 8), np.uint8),
            "rows": lambda: RANDOM.integers(0, rows, rows),
            "columns": lambda: RANDOM.integers(0, columns, columns),
            "along_rows": lambda: RANDOM.integers(0, columns, shape),
            "places": lambda: RANDOM.integers(0, size, size // 4),
            "points": lambda: RANDOM.integers(0, rows, (size // 4, 2)),
            "items": lambda: codes(size // 4),
        }
        values = functools.cache(lambda name: recipes[name]())

        def pack(array, name):
            offset = 0 if aligned else 1 + sum(name.encode()) % 7
            padded = np.concatenate([array.ravel()[:offset], array.ravel()])
            return qp.pack(padded)[offset:].reshape(array.shape)

        converters = pack, lambda array, _: array.copy(), lambda array, _: torch.tensor(array)
        return [cls(bits, shape, values, convert) for convert in converters]


class Case(NamedTuple):
    name: str
    ours: Callable
    numpy: Callable | None
    torch: Callable | None
    # A peer's 64-bit indices or results are far out of cache well below 2^26 elements.
    greatest_power: int = 26
    is_random_access: bool = False


def named(name, function, torch_function, *arguments, power=26, random=False, **keywords):
    """Functions that take the same arguments. A string names an operand."""

    def bind(module, attribute):
        call = attribute and getattr(module, attribute, None)
        return call and (
            lambda x, **out: call(
                *[getattr(x, arg) if isinstance(arg, str) else arg for arg in arguments],
                **keywords,
                **out,
            )
        )

    return Case(
        name, bind(qp, function), bind(np, function), bind(torch, torch_function), power, random
    )


def same(name, call, power=26, random=False):
    return Case(name, call, call, call, power, random)


def copied(view):
    """A peer's view, made contiguous."""

    def call(x, out=None):
        source = view(x)
        if out is None:
            return source.copy() if isinstance(source, np.ndarray) else source.contiguous().clone()
        out[...] = source

    return call


def viewed(name, ours, numpy_view=None, torch_view=None):
    numpy_view = numpy_view or ours
    return Case(name, ours, copied(numpy_view), copied(torch_view or numpy_view))


def assigned(name, index, values, power=26, random=False):
    return same(name, lambda x: operator.setitem(x.target, index(x), values(x)), power, random)


def along_each_axis(name, function, torch_function=None, power=26):
    def call(module, attribute, operand, axis):
        found = getattr(module, attribute, None)
        if module is torch and axis is None:
            return found and (lambda x: found(x.a.view(-1), 0))
        return found and (lambda x, **out: found(getattr(x, operand), axis, **out))

    return [
        Case(
            f"{name}{suffix}",
            call(qp, function, operand, axis),
            call(np, function, operand, axis),
            call(torch, torch_function or function, operand, axis),
            power,
        )
        for suffix, operand, axis in [
            ("", "a", None),
            (", axis 0", "a", 0),
            (", axis 1", "a", 1),
            (", short rows", "narrow", 1),
        ]
    ]


CREATE = [
    Case(
        "zeros",
        lambda x, **out: qp.full(x.shape, 0, bits=x.bits, **out),
        lambda x: x.target.fill(0),
        lambda x: x.target.zero_(),
    ),
    Case(
        "full",
        lambda x, **out: qp.full(x.shape, (1 << x.bits) - 1, **out),
        lambda x: x.target.fill(1),
        lambda x: x.target.fill_(1),
    ),
    Case(
        "arange",
        lambda x, **out: qp.arange(x.a.size, **out),
        lambda x: np.arange(x.a.size, dtype=np.int32),
        lambda x, **out: torch.arange(x.a.numel(), dtype=torch.int32, **out),
        24,
    ),
    Case(
        "random uniform",
        lambda x, **out: qp.random.integers(0, 1 << x.bits, x.shape, seed=1, **out),
        lambda x: RANDOM.integers(0, min(1 << x.bits, 2**15), x.shape, x.a.dtype),
        None,
        24,
    ),
    Case(
        "random uniform, odd range",
        lambda x, **out: qp.random.integers(0, max((1 << x.bits) - 1, 2), x.shape, seed=1, **out),
        lambda x: RANDOM.integers(0, min(max((1 << x.bits) - 1, 2), 2**15 - 1), x.shape, x.a.dtype),
        None,
        24,
    ),
    Case(
        "random Bernoulli",
        lambda x, **out: qp.random.bernoulli(0.3, x.shape, seed=1, **out),
        lambda x: RANDOM.random(x.shape, np.float32) < 0.3,
        lambda x: torch.empty(x.shape, dtype=bool).bernoulli_(0.3),
        24,
    ),
    Case(
        "random normal",
        lambda x, **out: qp.random.normal(0, 2**x.bits / 18, x.shape, seed=1, **out),
        None,
        lambda x: torch.randn(x.shape).mul_(2**x.bits / 18).round_().to(torch.int16),
        24,
    ),
    Case(
        "copy", lambda x, **out: qp.cast(x.a, **out), copied(lambda x: x.a), copied(lambda x: x.a)
    ),
    Case(
        "cast to 16 bits",
        lambda x, **out: qp.cast(x.signed, bits=16, **out),
        lambda x, out=None: x.signed.astype(np.int16) if out is None else np.copyto(out, x.signed),
        lambda x, out=None: (
            x.signed.to(torch.int16, copy=True) if out is None else out.copy_(x.signed)
        ),
    ),
    Case(
        "to float",
        lambda x, **out: x.a.dequantize(**out),
        lambda x, out=None: x.a.astype(np.float32) if out is None else np.copyto(out, x.a),
        lambda x, out=None: x.a.float() if out is None else out.copy_(x.a),
    ),
]

ELEMENTWISE = [
    named("add", "add", "add", "a", "b"),
    named("add a scalar", "add", "add", "a", 3),
    named("add a row", "add", "add", "a", "row"),
    named("add a column", "add", "add", "a", "column"),
    named("subtract", "subtract", "sub", "a", "b"),
    named("multiply", "multiply", "mul", "a", "b"),
    named("multiply by a scalar", "multiply", "mul", "a", 11),
    named("floor divide", "floor_divide", "floor_divide", "a", "divisors"),
    named("floor divide by a scalar", "floor_divide", "floor_divide", "a", 3),
    named("floor divide, signed", "floor_divide", "floor_divide", "signed", -3),
    Case(
        "truncating divide",
        lambda x, **out: qp.trunc_divide(x.a, x.divisors, **out),
        None,
        lambda x, **out: torch.div(x.a, x.divisors, rounding_mode="trunc", **out),
    ),
    named("remainder", "remainder", "remainder", "a", "divisors"),
    named("fmod", "fmod", "fmod", "a", "divisors"),
    named("power", "power", "pow", "a", "counts", power=24),
    named("square", "power", "pow", "a", 2),
    named("negate", "negative", "neg", "signed"),
    named("abs", "abs", "abs", "signed"),
    named("sign", "sign", "sign", "signed"),
    named("minimum", "minimum", "minimum", "a", "b"),
    named("maximum", "maximum", "maximum", "a", "b"),
    named("clamp", "clip", "clamp", "signed", -1, 2),
    named("and", "bitwise_and", "bitwise_and", "a", "b"),
    named("or", "bitwise_or", "bitwise_or", "a", "b"),
    named("xor", "bitwise_xor", "bitwise_xor", "a", "b"),
    named("not", "invert", "bitwise_not", "signed"),
    named("shift left", "left_shift", "bitwise_left_shift", "a", "counts"),
    named("shift left by a scalar", "left_shift", "bitwise_left_shift", "a", 2),
    named("shift right", "right_shift", "bitwise_right_shift", "a", "counts"),
    named("shift right by a scalar", "right_shift", "bitwise_right_shift", "a", 1),
    named("population count", "bitwise_count", None, "a"),
    named("equal", "equal", "eq", "a", "b"),
    named("less", "less", "lt", "a", "b"),
    named("less than a scalar", "less", "lt", "a", 1),
    named("where", "where", "where", "mask", "a", "b"),
    named("masked fill", "masked_fill", "masked_fill", "a", "mask", 1),
]

REDUCE = [
    *along_each_axis("sum", "sum"),
    *along_each_axis("min", "min", "amin"),
    *along_each_axis("max", "max", "amax"),
    *along_each_axis("argmax", "argmax"),
    *along_each_axis("max with indices", "max_with_indices", "max"),
    *along_each_axis("any", "any"),
    *along_each_axis("all", "all"),
    *along_each_axis("count nonzero", "count_nonzero"),
    *along_each_axis("cumulative sum", "cumsum", power=24),
    *along_each_axis("cumulative max", "cummax", power=24),
    Case("mean, axis 1", lambda x: x.a.mean(1), lambda x: x.a.mean(1), None),
    Case(
        "truncating mean, axis 0",
        lambda x: qp.trunc_mean(x.a, 0),
        lambda x: x.a.sum(0) // len(x.a),
        None,
    ),
    Case(
        "product, axis 1",
        lambda x: x.a.prod(1, bits=64, overflow="wrap"),
        *[lambda x: x.a.prod(1)] * 2,
    ),
    Case(
        "product, axis 0",
        lambda x: x.a.prod(0, bits=64, overflow="wrap"),
        *[lambda x: x.a.prod(0)] * 2,
    ),
    Case(
        "cumulative product",
        lambda x, **out: x.narrow.cumprod(1, overflow="wrap", **out),
        lambda x, **out: x.narrow.cumprod(1, **out),
        lambda x, **out: torch.cumprod(x.narrow, 1, **out),
        24,
    ),
    Case(
        "histogram",
        lambda x: qp.bincount(x.a.ravel() if x.bits <= 8 else x.a & 32767),
        lambda x: np.bincount(x.a.ravel().view(f"u{x.a.itemsize}")),
        lambda x: (x.a if x.bits <= 8 else x.a & 32767).ravel().bincount(),
        24,
    ),
]

SHAPE = [
    viewed("transpose", lambda x, **out: qp.transpose(x.a, **out), lambda x: x.a.T),
    viewed(
        "transpose short rows", lambda x, **out: qp.transpose(x.narrow, **out), lambda x: x.narrow.T
    ),
    viewed(
        "permute",
        lambda x, **out: qp.swapaxes(x.a.reshape(32, -1, x.shape[1]), 0, 1, **out),
        lambda x: x.a.reshape(32, -1, x.shape[1]).swapaxes(0, 1),
    ),
    viewed(
        "transpose small matrices",
        lambda x, **out: qp.swapaxes(x.small_matrices, 1, 2, **out),
        lambda x: x.small_matrices.swapaxes(1, 2),
    ),
    Case(
        "flip, axis 0",
        lambda x, **out: qp.flip(x.a, 0, **out),
        copied(lambda x: x.a[::-1]),
        lambda x: x.a.flip(0),
    ),
    Case(
        "flip, axis 1",
        lambda x, **out: qp.flip(x.a, 1, **out),
        copied(lambda x: x.a[:, ::-1]),
        lambda x: x.a.flip(1),
    ),
    viewed(
        "expand a row",
        lambda x, **out: qp.broadcast_to(x.row, x.shape, **out),
        lambda x: np.broadcast_to(x.row, x.shape),
        lambda x: x.row.expand(x.shape),
    ),
    viewed(
        "expand a column",
        lambda x, **out: qp.broadcast_to(x.column, x.shape, **out),
        lambda x: np.broadcast_to(x.column, x.shape),
        lambda x: x.column.expand(x.shape),
    ),
    named("repeat, axis 0", "repeat", "repeat_interleave", "a", 2, 0, power=24),
    named("repeat, axis 1", "repeat", "repeat_interleave", "a", 2, 1, power=24),
    named("tile", "tile", "tile", "a", (1, 2)),
    *[
        Case(
            f"concatenate, axis {axis}",
            *[
                lambda x, join=join, axis=axis, **out: join([x.a, x.b], axis, **out)
                for join in (qp.concatenate, np.concatenate, torch.cat)
            ],
        )
        for axis in range(2)
    ],
    Case(
        "stack, last axis",
        *[
            lambda x, join=join, **out: join([x.a, x.b], -1, **out)
            for join in (qp.stack, np.stack, torch.stack)
        ],
        24,
    ),
    Case(
        "unfold",
        lambda x, **out: qp.unfold(x.a, 1, 8, 4, **out),
        None,
        copied(lambda x: x.a.unfold(1, 8, 4)),
        24,
    ),
    *[
        Case(
            name,
            lambda x, index=index: x.a[index],
            *[copied(lambda x, index=index: x.a[index])] * 2,
        )
        for name, index in [
            ("slice columns", np.s_[:, 5:-9]),
            ("slice, step 2", np.s_[:, ::2]),
            ("slice, step 3", np.s_[:, ::3]),
            ("slice rows, step 2", np.s_[::2]),
        ]
    ],
    assigned("assign to columns", lambda x: np.s_[:, 5:-9], lambda x: x.row[14:]),
    assigned("assign, step 2", lambda x: np.s_[:, ::2], lambda x: x.column),
    assigned("assign to rows", lambda x: np.s_[1:], lambda x: x.a[:-1]),
]

INDEX = [
    same("select by mask", lambda x: x.a[x.mask], 24),
    assigned("assign by mask", lambda x: x.mask, lambda x: x.chosen, 24),
    assigned("assign a scalar by mask", lambda x: x.mask, lambda x: 1, 24),
    named("nonzero", "nonzero", "nonzero", "mask", power=24),
    named("flat nonzero", "flatnonzero", None, "mask", power=24),
    Case(
        "select rows",
        lambda x, **out: qp.take(x.a, x.rows, 0, **out),
        lambda x: x.a.take(x.rows, 0),
        lambda x, **out: torch.index_select(x.a, 0, x.rows, **out),
    ),
    Case(
        "select columns",
        lambda x, **out: qp.take(x.a, x.columns, 1, **out),
        lambda x: x.a.take(x.columns, 1),
        lambda x, **out: torch.index_select(x.a, 1, x.columns, **out),
        24,
    ),
    assigned("assign to chosen rows", lambda x: x.rows, lambda x: x.a),
    Case(
        "select-add rows",
        lambda x: qp.put(x.target, x.rows, x.a, axis=0, update="add", overflow="wrap"),
        None,
        lambda x: x.target.index_add_(0, x.rows, x.a),
        24,
    ),
    Case(
        "gather along rows",
        lambda x, **out: qp.take_along_axis(x.a, x.along_rows, 1, **out),
        lambda x: np.take_along_axis(x.a, x.along_rows, 1),
        lambda x, **out: torch.gather(x.a, 1, x.along_rows, **out),
        24,
        True,
    ),
    Case(
        "scatter-add along rows",
        lambda x: qp.put_along_axis(x.target, x.along_rows, x.a, 1, update="add", overflow="wrap"),
        None,
        lambda x: x.target.scatter_add_(1, x.along_rows, x.a),
        24,
        True,
    ),
    named("gather", "take", "take", "a", "places", random=True),
    Case(
        "scatter",
        *[lambda x: x.target.put(x.places, x.items)] * 2,
        lambda x: x.target.put_(x.places, x.items),
        26,
        True,
    ),
    Case(
        "scatter-add",
        lambda x: x.target.put(x.places, x.items, update="add", overflow="wrap"),
        lambda x: np.add.at(x.target.ravel(), x.places, x.items),
        lambda x: x.target.view(-1).scatter_add_(0, x.places, x.items),
        24,
        True,
    ),
    Case(
        "gather-nd",
        lambda x, **out: qp.gather_nd(x.a, x.points, **out),
        *[lambda x: x.a[x.points[:, 0], x.points[:, 1]]] * 2,
        24,
        True,
    ),
    Case(
        "scatter-nd max",
        lambda x: qp.scatter_nd(x.target, x.points, x.items, update="max"),
        lambda x: np.maximum.at(x.target, tuple(x.points.T), x.items),
        None,
        24,
        True,
    ),
]


def sorts(name, operand, axis, dim):
    return [
        Case(
            f"sort{name}",
            lambda x, **out: qp.sort(getattr(x, operand), axis, **out),
            lambda x: np.sort(getattr(x, operand), axis, kind="stable"),
            None,
            24,
        ),
        Case(
            f"argsort{name}",
            lambda x: qp.argsort(getattr(x, operand), axis),
            lambda x: np.argsort(getattr(x, operand), axis, kind="stable"),
            dim and (lambda x: getattr(x, operand).argsort(dim=dim, stable=True)),
            24,
        ),
    ]


ORDER = [
    *sorts("", "a", None, None),
    *sorts(", axis 0", "a", 0, None),
    *sorts(", axis 1", "a", 1, None),
    *sorts(", short rows", "narrow", 1, 1),
    named("top 8, axis 1", "topk", "topk", "a", 8, power=24),
    named("unique", "unique", "unique", "a", power=24),
    named("unique with inverse", "unique", "unique", "a", power=24, return_inverse=True),
    named(
        "unique consecutive",
        "unique_consecutive",
        "unique_consecutive",
        "a",
        power=24,
        return_counts=True,
    ),
    Case(
        "unique rows",
        lambda x: qp.unique(x.repeated, 0),
        None,
        lambda x: x.repeated.unique(dim=0),
        24,
    ),
    Case(
        "unique short rows",
        lambda x: qp.unique(x.narrow, 0),
        None,
        lambda x: x.narrow.unique(dim=0),
        20,
    ),
]

FIELDS_AND_MATRICES = [
    Case(
        "flatten",
        lambda x, **out: qp.flatten([x.a, x.row, x.b], **out),
        lambda x, **out: np.concatenate([x.a.ravel(), x.row, x.b.ravel()], **out),
        lambda x, **out: torch.cat([x.a.ravel(), x.row, x.b.ravel()], **out),
    ),
    named("packbits", "packbits", None, "mask"),
    named("packbits, axis 0", "packbits", None, "mask", 0, power=24),
    named("unpackbits", "unpackbits", None, "words"),
    Case(
        "pack 4-bit fields",
        lambda x: qp.packbits(x.counts, 1, bits=4),
        *[lambda x: x.counts[:, :-1:2] << 4 | x.counts[:, 1::2]] * 2,
    ),
    Case(
        "matmul",
        lambda x, **out: qp.matmul(x.square, x.square.T, **out),
        None,
        lambda x: (floats := x.square.float()) @ floats.T,
        24,
    ),
    Case(
        "matrix x vector",
        lambda x, **out: qp.matmul(x.a, x.row, **out),
        None,
        lambda x: x.a.float() @ x.row.float(),
    ),
    Case(
        "vector x matrix",
        lambda x, **out: qp.matmul(x.column.ravel(), x.a, **out),
        None,
        lambda x: x.column.ravel().float() @ x.a.float(),
    ),
    Case(
        "matmul, small matrices",
        lambda x, **out: qp.matmul(x.small_matrices, x.small_matrices, **out),
        None,
        lambda x: (floats := x.small_matrices.float()) @ floats,
        24,
    ),
    Case(
        "hamming",
        lambda x, **out: qp.hamming(x.a[:16], x.b, **out),
        None,
        lambda x: torch.cdist(x.a[:16].float(), x.b.float(), 0),
        24,
    ),
    Case(
        "hamming, nearest 8",
        lambda x: qp.hamming_nearest(x.a[:16], x.b, 8),
        None,
        lambda x: torch.cdist(x.a[:16].float(), x.b.float(), 0).topk(8, largest=False),
        24,
    ),
]

CASES = CREATE + ELEMENTWISE + REDUCE + SHAPE + INDEX + ORDER + FIELDS_AND_MATRICES
