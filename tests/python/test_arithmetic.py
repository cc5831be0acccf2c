"""Operations on elements and reductions, against Python's integers."""

import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import qplanes as qp
from samples import SHAPES_WITH_AXES, assert_same, axes_of, broadcasting, tensors


def trunc_divide(a, b):
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


OPERATORS = {
    qp.add: operator.add,
    qp.subtract: operator.sub,
    qp.multiply: operator.mul,
    qp.floor_divide: operator.floordiv,
    qp.remainder: operator.mod,
    qp.bitwise_and: operator.and_,
    qp.bitwise_or: operator.or_,
    qp.bitwise_xor: operator.xor,
    qp.equal: operator.eq,
    qp.not_equal: operator.ne,
    qp.less: operator.lt,
    qp.less_equal: operator.le,
    qp.greater: operator.gt,
    qp.greater_equal: operator.ge,
}
GROWING = {qp.power: operator.pow, qp.left_shift: operator.lshift, qp.right_shift: operator.rshift}
BINARY = {
    **OPERATORS,
    qp.trunc_divide: trunc_divide,
    qp.fmod: lambda a, b: a - b * trunc_divide(a, b),
    qp.minimum: min,
    qp.maximum: max,
    qp.logical_and: lambda a, b: bool(a and b),
    qp.logical_or: lambda a, b: bool(a or b),
    qp.logical_xor: lambda a, b: bool(a) != bool(b),
}
UNARY = {
    qp.cast: operator.pos,
    qp.negative: operator.neg,
    qp.absolute: abs,
    qp.invert: operator.invert,
    qp.sign: lambda a: (a > 0) - (a < 0),
    qp.bitwise_count: int.bit_count,
    qp.logical_not: operator.not_,
    qp.square: lambda a: a * a,
}
SCALARS = st.integers(-300, 300) | st.integers(-(2**65), 2**65)


def each(function, *arrays):
    arrays = [np.asarray(array, object) for array in arrays]
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def check(call, reference):
    """The call gives the reference's values, or its error, or overflows with good reason."""
    try:
        expected = np.asarray(reference(), object)
    except ZeroDivisionError:
        with pytest.raises(ZeroDivisionError):
            call()
        return
    try:
        actual = call()
    except OverflowError:
        assert not all(-(2**63) <= value < 2**63 for value in expected.flat)
    else:
        assert_same(actual, expected)


def name_of(function):
    return function.__name__


@pytest.mark.parametrize("function", UNARY, ids=name_of)
@given(tensors())
def test_one_operand(function, sample):
    tensor, values = sample
    check(lambda: function(tensor), lambda: each(UNARY[function], values))


@pytest.mark.parametrize("function", BINARY, ids=name_of)
@given(broadcasting(2), SCALARS)
def test_two_operands(function, samples, scalar):
    (a, x), (b, y) = samples
    for call in [function, *([BINARY[function]] if function in OPERATORS else [])]:
        check(lambda call=call: call(a, b), lambda: each(BINARY[function], x, y))
        check(lambda call=call: call(a, scalar), lambda: each(BINARY[function], x, scalar))
        check(lambda call=call: call(scalar, b), lambda: each(BINARY[function], scalar, y))


@pytest.mark.parametrize("function", GROWING, ids=name_of)
@given(tensors((7,)), hnp.arrays(np.uint8, (2, 1), elements=st.integers(0, 70)))
def test_powers_and_shifts(function, sample, counts):
    (tensor, values), reference = sample, GROWING[function]
    check(lambda: reference(tensor, qp.pack(counts)), lambda: each(reference, values, counts))
    check(
        lambda: function(tensor, counts[0, 0]), lambda: each(reference, values, counts[0, 0].item())
    )
    with pytest.raises(ValueError, match="negative"):
        function(tensor, -1)


@given(broadcasting(3))
def test_three_operands(samples):
    packed, (x, y, z) = zip(*samples, strict=True)
    check(lambda: qp.where(*packed), lambda: each(lambda a, b, c: b if a else c, x, y, z))
    check(lambda: qp.masked_fill(*packed), lambda: each(lambda a, b, c: c if b else a, x, y, z))
    check(lambda: qp.clip(*packed), lambda: each(lambda a, b, c: min(max(a, b), c), x, y, z))
    check(lambda: packed[0].clip(packed[1]), lambda: each(max, x, y))
    check(lambda: packed[0].clip(max=packed[2]), lambda: each(min, x, z))


@given(broadcasting(2), st.integers(1, 64), st.booleans())
def test_a_named_type_wraps_or_saturates(samples, bits, signed):
    (a, x), (b, y) = samples
    low, exact = -(1 << bits - 1) if signed else 0, each(operator.mul, x, y)
    wrapped = qp.multiply(a, b, bits=bits, signed=signed, overflow="wrap")
    assert (wrapped.bits, wrapped.signed) == (bits, signed)
    assert_same(wrapped, each(lambda v: (v - low) % (1 << bits) + low, exact))
    assert qp.multiply(a, b, out=wrapped, overflow="saturate") is wrapped
    assert_same(wrapped, each(lambda v: min(max(v, low), low + (1 << bits) - 1), exact))


@pytest.mark.parametrize("huge", [10**40 + 5, -(10**40) - 5, 2**94, -(2**94)])
def test_scalars_count_by_their_true_value(huge):
    values = np.array([-7, -1, 0, 1, 100], object)
    tensor = qp.pack(values.astype(int))
    for function, reference in BINARY.items():
        expected = each(lambda v, reference=reference: reference(v, huge) % 2**64, values)
        assert_same(function(tensor, huge, bits=64, signed=False, overflow="wrap"), expected)
    assert_same(tensor < huge, values < huge)
    assert_same(tensor.clip(-abs(huge), abs(huge)), values)
    with pytest.raises(OverflowError, match="2\\^96"):
        10**40 // qp.pack([3])


@pytest.mark.parametrize(
    "bound", [2.5, -0.5, 3.0, 2.0**63, np.float32(1.5), np.inf, -np.inf, np.nan]
)
def test_comparisons_with_a_float_are_exact(bound):
    values = np.array([-1, 0, 2, 3, 2**63 - 1], object)
    tensor = qp.pack(values.astype(int))
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        compare = getattr(operator, name)
        with np.errstate(invalid="ignore"):
            assert_same(compare(tensor, bound), each(compare, values, float(bound)))
            assert_same(compare(bound, tensor), each(compare, float(bound), values))


def test_results_get_the_planes_that_the_types_need():
    a, s = qp.zeros(5, 4), qp.zeros(5, 4, signed=True)
    results = [a + a, a * a, a - a, a + s, a < s, a // 4, a & 3, a.sum(), qp.add(a, s, bits=9)]
    assert [result.bits for result in results] == [5, 8, 5, 6, 1, 2, 2, 7, 9]
    assert [i for i, result in enumerate(results) if result.signed] == [2, 3, 8]
    assert (a * a).fit().bits == 1
    assert int(qp.pack([16777217]) // 1) == 16777217
    assert (qp.pack([[4097]]) @ qp.pack([[4097]])).item() == 16785409


def test_bools_stay_bools():
    mask = qp.pack([True, False])
    assert_same(
        [~mask, mask & mask, mask | True, mask.any()],
        [~np.array([True, False]), np.array([True, False]), np.ones(2, bool), np.True_],
    )
    assert (mask + mask).tolist() == [2, 0]
    assert (~qp.pack([1, 0])).tolist() == [-2, -1]


def test_in_place_operators_keep_the_type_and_check_first():
    tensor = qp.pack([1, 2, 14], 4)
    view = tensor[:]
    tensor += 1
    assert (view.tolist(), tensor.bits) == ([2, 3, 15], 4)
    for change, error in [
        (lambda: operator.iadd(tensor, 1), OverflowError),
        (lambda: operator.ifloordiv(tensor, [1, 1, 0]), ZeroDivisionError),
        (lambda: operator.imul(tensor, 0.5), TypeError),
        (lambda: operator.isub(tensor, np.zeros((2, 3), int)), ValueError),
    ]:
        with pytest.raises(error):
            change()
        assert view.tolist() == [2, 3, 15]
    tensor[1:] -= tensor[:-1]
    assert view.tolist() == [2, 1, 12]
    square = same = qp.pack([[1, 1], [0, 1]], 4)
    square @= square
    assert same.tolist() == [[1, 2], [0, 1]]


@pytest.mark.parametrize(
    "name", ["sum", "prod", "min", "max", "any", "all", "count_nonzero", "mean", "trunc_mean"]
)
@given(tensors(), st.data(), st.booleans())
def test_reductions(name, sample, data, keepdims):
    tensor, values = sample
    axis = data.draw(st.none() | axes_of(values) | hnp.valid_tuple_axes(values.ndim))
    options = {"axis": axis, "keepdims": keepdims}
    count = (
        np.prod(np.take(values.shape, range(values.ndim) if axis is None else axis, mode="wrap"))
        if values.ndim and axis != ()
        else 1
    )
    function = getattr(qp, name)
    if not count and name in ("min", "max", "mean", "trunc_mean"):
        with pytest.raises(ValueError, match="no elements"):
            function(tensor, **options)
    elif name == "mean":
        expected = each(operator.truediv, values.sum(**options), int(count)).astype(float)
        np.testing.assert_allclose(tensor.mean(**options), expected, rtol=1e-15, strict=True)
    elif name == "trunc_mean":
        assert_same(
            function(tensor, **options), each(trunc_divide, values.sum(**options), int(count))
        )
    else:
        plain = values.astype(bool) if name in ("any", "all", "count_nonzero") else values
        check(lambda: function(tensor, **options), lambda: getattr(np, name)(plain, **options))


@given(tensors(SHAPES_WITH_AXES.filter(all), 16), st.data(), st.booleans())
def test_extremes_with_their_indices(sample, data, keepdims):
    tensor, values = sample
    options = {"axis": data.draw(st.none() | axes_of(values)), "keepdims": keepdims}
    assert_same(
        qp.min_with_indices(tensor, **options), (values.min(**options), values.argmin(**options))
    )
    assert_same(
        qp.max_with_indices(tensor, **options), (values.max(**options), values.argmax(**options))
    )
    assert_same(tensor.argmin(**options), values.argmin(**options))
    assert_same(tensor.argmax(**options), values.argmax(**options))


@given(tensors(SHAPES_WITH_AXES), st.data())
def test_scans(sample, data):
    tensor, values = sample
    axis = data.draw(axes_of(values))
    for scan, ufunc in [
        (qp.cumsum, np.add),
        (qp.cumprod, np.multiply),
        (qp.cummin, np.minimum),
        (qp.cummax, np.maximum),
    ]:
        check(
            lambda scan=scan: scan(tensor, axis), lambda ufunc=ufunc: ufunc.accumulate(values, axis)
        )
    check(tensor.cumsum, values.cumsum)


@given(tensors(most_bits=10), st.integers(0, 40))
def test_histograms(sample, bins):
    tensor, values = sample
    assert_same(
        qp.bincount(abs(tensor), minlength=bins), np.bincount(abs(values).ravel(), minlength=bins)
    )
    (counts, edges), expected = qp.histogram(tensor, bins + 1), np.histogram(values, bins + 1)
    assert_same(counts, expected[0])
    np.testing.assert_array_equal(edges, expected[1])


@given(
    hnp.mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0, max_side=5),
    st.data(),
)
def test_matmul(shapes, data):
    (a, x), (b, y) = (data.draw(tensors(shape, 16)) for shape in shapes.input_shapes)
    assert_same(a @ b, x @ y)
    assert_same(x @ b, x @ y)
    for product in (a @ y.astype(float), x.astype(float) @ b):
        np.testing.assert_array_equal(product, (x @ y).astype(float), strict=True)


@given(tensors((5, 70), 2), tensors((9, 70), 2), st.integers(0, 9))
def test_hamming_distances(first, second, k):
    distances = (first[1][:, None] != second[1]).sum(-1)
    nearest = np.argsort(distances, kind="stable")[:, :k]
    assert_same(qp.hamming(first[0], second[0]), distances)
    assert_same(qp.hamming_nearest(first[0], second[0], k), (np.sort(distances)[:, :k], nearest))


def test_creation():
    assert_same(qp.ones((2, 3), 4), np.ones((2, 3), int))
    assert_same(qp.full((2, 2), [-5, 9]), np.full((2, 2), [-5, 9]))
    assert_same(qp.arange(70), np.arange(70))
    assert_same(qp.arange(9, -30, -4), np.arange(9, -30, -4))
    assert_same(qp.arange(2**64 - 2, 2**64), np.array([2**64 - 2, 2**64 - 1], object))
    like = qp.ones_like(qp.pack(np.array([[-3, 5]], np.int32)))
    assert (like.tolist(), like.bits, like.signed, like.dtype) == ([[1, 1]], 4, True, np.int32)
    assert qp.empty((3, 0), 5).shape == (3, 0)


def test_random_tensors_follow_their_seed_and_distribution():
    dice = qp.random.integers(1, 7, 60_000, seed=1)
    assert_same(qp.random.integers(1, 7, (10, 10), seed=1).ravel(), dice.unpack()[:100])
    assert (qp.random.integers(1, 7, 60_000, seed=2) != dice).any()
    assert (qp.random.integers(2**64, size=4) != qp.random.integers(2**64, size=4)).any()
    np.testing.assert_allclose(qp.bincount(dice), [0, *[10_000] * 6], rtol=0.04)
    assert qp.random.bernoulli(0.3, 60_000, seed=1).mean() == pytest.approx(0.3, abs=0.01)
    normal = qp.random.normal(5, 20, 60_000, seed=1).unpack()
    assert (normal.mean(), normal.std()) == pytest.approx((5, 20), abs=0.3)


SMALL = qp.pack([[1, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: SMALL / 2, TypeError, "//"),
        (lambda: np.ones(3) / SMALL, TypeError, "//"),
        (lambda: SMALL + "a", TypeError, "unsupported"),
        (lambda: SMALL + qp.zeros(2), ValueError, r"\[2, 3\] and \[2\]"),
        (lambda: qp.add(SMALL, 0.5), TypeError, "float64"),
        (lambda: qp.add(SMALL, 9, bits=3), OverflowError, "4 unsigned bits"),
        (lambda: qp.add(SMALL, 1, out=qp.zeros(3, 8)), ValueError, "shape"),
        (lambda: qp.add(SMALL, 1, out=np.zeros((2, 3))), TypeError, "QTensor"),
        (lambda: qp.add(SMALL, 1, bits=0), ValueError, "positive"),
        (lambda: qp.add(SMALL, 1, bits=65), ValueError, "64"),
        (lambda: qp.add(SMALL, 1, signed=False), ValueError, "bits"),
        (lambda: qp.add(SMALL, 1, overflow="clip"), ValueError, "saturate"),
        (lambda: qp.add(SMALL, 1, dtype=int), TypeError, "dtype"),
        (lambda: SMALL.sum(2), np.exceptions.AxisError, "axis 2"),
        (lambda: SMALL.sum(-(2**31)), np.exceptions.AxisError, "out of bounds"),
        (lambda: SMALL.sum((0, -2)), ValueError, "twice"),
        (lambda: SMALL.sum(0, keepdims=True, out=qp.zeros(3, 8)), ValueError, "shape"),
        (lambda: SMALL @ SMALL, ValueError, "multiply"),
        (lambda: SMALL @ np.ones(2), ValueError, "multiply"),
        (lambda: qp.bincount(-SMALL), ValueError, "negative"),
        (lambda: qp.full_like(SMALL, 8), OverflowError, "4 unsigned bits"),
        (lambda: qp.random.integers(3, 3), ValueError, "less"),
        (lambda: qp.random.bernoulli(0.5, seed=-1), ValueError, "seed"),
        (lambda: qp.broadcast_to(1, 2**55) + 1, MemoryError, "memory"),
        (lambda: SMALL.to("tpu"), ValueError, "tpu"),
    ],
)
def test_errors_name_their_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()
