"""Hypothesis strategies for tensors, each paired with its values as an array."""

import math

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import qplanes as qp

SHAPES = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5) | st.sampled_from(
    [(77,), (3, 70), (67, 9), (2, 3, 131)]
)
SHAPES_WITH_AXES = SHAPES.filter(len)


@st.composite
def tensors(draw, shapes=SHAPES, most_bits=64):
    """A view at some bit offset. The values are Python's integers past 16 bits."""
    shape = draw(shapes) if isinstance(shapes, st.SearchStrategy) else shapes
    bits = draw(st.integers(1, min(most_bits, 6)) | st.integers(1, most_bits))
    signed, offset = draw(st.booleans()), draw(st.integers(0, 9))
    low = -(1 << bits - 1) if signed else 0
    high = low + (1 << bits) - 1
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    dtype = np.int64 if signed else np.uint64
    codes = random.integers(low, high, offset + math.prod(shape), dtype, endpoint=True)
    codes[random.random(codes.size) < 0.1] = low
    codes[random.random(codes.size) < 0.1] = high
    values = codes[offset:].reshape(shape).astype(object if most_bits > 16 else np.int64)
    return qp.pack(codes, bits, signed)[offset:].reshape(shape), values


@st.composite
def broadcasting(draw, count, most_bits=64):
    shapes = draw(hnp.mutually_broadcastable_shapes(num_shapes=count, min_side=0, max_side=6))
    return [draw(tensors(shape, most_bits)) for shape in shapes.input_shapes]


def axes_of(array):
    return st.integers(-array.ndim, array.ndim - 1) if array.ndim else st.nothing()


def assert_same(actual, expected):
    """A packed result, or a sequence of them, has the expected shape and values."""
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
        return
    assert isinstance(actual, qp.QTensor)
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    assert actual.tolist() == expected.tolist()
    assert (actual.dtype == bool) >= (expected.dtype == bool)
