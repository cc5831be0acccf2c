"""Moving, choosing and ordering elements, against NumPy."""

import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import qplanes as qp
from samples import SHAPES, SHAPES_WITH_AXES, assert_same, axes_of, tensors
from support import INTEGERS, assert_identical

SMALL = tensors(SHAPES, 16)
WITH_AXES = tensors(SHAPES_WITH_AXES, 16)
NOT_EMPTY = tensors(SHAPES_WITH_AXES.filter(all), 16)


def indices_for(length, shape):
    return hnp.arrays(np.int64, shape, elements=st.integers(-length, length - 1))


@given(WITH_AXES, st.data())
def test_shapes(sample, data):
    tensor, values = sample
    first, second = data.draw(axes_of(values)), data.draw(axes_of(values))
    order = data.draw(st.permutations(range(values.ndim)))
    counts = data.draw(st.lists(st.integers(0, 3), max_size=5))
    each_entry = np.arange(values.shape[first]) % 3
    for call in [
        lambda a: a.T,
        lambda a: a.transpose(order),
        lambda a: a.transpose(*order),
        lambda a: a.swapaxes(first, second),
        lambda a: np.moveaxis(a, first, second),
        lambda a: np.flip(a),
        lambda a: np.flip(a, first),
        lambda a: np.expand_dims(a, (0, -1)),
        lambda a: a.squeeze(),
        lambda a: a.flatten(),
        lambda a: np.broadcast_to(np.expand_dims(a, -1), (2, *a.shape, 3)),
        lambda a: a.repeat(3),
        lambda a: a.repeat(len(counts), first),
        lambda a: np.repeat(a, each_entry, first),
        lambda a: np.tile(a, counts),
        lambda a: np.concatenate([a, -a, values], first),
        lambda a: np.concatenate([a, a * 9], None),
        lambda a: np.stack([a, a + 1], second),
        lambda a: np.array_split(a, 3, first),
    ]:
        assert_same(call(tensor), call(values))


@given(NOT_EMPTY, st.data(), st.integers(1, 4))
def test_unfold(sample, data, step):
    tensor, values = sample
    axis = data.draw(axes_of(values)) % values.ndim
    size = data.draw(st.integers(0, values.shape[axis]))
    windows = np.lib.stride_tricks.sliding_window_view(values, size, axis)
    assert_same(
        qp.unfold(tensor, axis, size, step),
        windows[(slice(None),) * axis + (slice(None, None, step),)],
    )


@st.composite
def subscripts(draw, shape):
    """Any mix of what NumPy takes. Some are out of range, or do not broadcast."""
    items, axis, length = [], 0, draw(st.integers(0, 3))
    while axis < len(shape) and (any(item is ... for item in items) or draw(st.integers(0, 5))):
        size, kind = shape[axis], draw(st.integers(0, 7))
        if kind == 0:
            items.append(draw(st.sampled_from([None, None, True, False])))
            continue
        if kind == 1 and not any(item is ... for item in items):
            items.append(...)
            axis = draw(st.integers(axis, len(shape)))
            continue
        if kind == 2:
            mask = draw(hnp.arrays(bool, shape[axis : axis + draw(st.integers(1, 2))]))
            items.append(mask)
            axis += mask.ndim - 1
        elif kind == 3 and size:
            items.append(draw(st.integers(-size, size)))
        elif kind in (4, 5) and size:
            items.append(draw(indices_for(size, draw(st.sampled_from([(length,), (2, 1), ()])))))
        else:
            items.append(draw(st.slices(size)))
        axis += 1
    return tuple(items)


def packed(index):
    return tuple(qp.pack(item) if isinstance(item, np.ndarray) else item for item in index)


@pytest.mark.parametrize("rank", range(5))
@given(st.data())
def test_indexing_and_assignment(rank, data):
    shapes = hnp.array_shapes(min_dims=rank, max_dims=rank, min_side=0, max_side=5)
    tensor, values = data.draw(tensors(shapes, 16))
    index = data.draw(
        subscripts(values.shape) | hnp.basic_indices(values.shape, allow_newaxis=True)
    )
    own = packed(index) if isinstance(index, tuple) else index
    try:
        expected = values[index]
    except IndexError:
        with pytest.raises(IndexError):
            tensor[own]
        return
    assert_same(tensor[index], expected)
    assert_same(tensor[own], expected)
    shape = expected.shape[data.draw(st.integers(0, expected.ndim)) :]
    new = np.resize(values, shape).T.reshape(shape)
    tensor[own] = qp.pack(new)
    values[index] = new
    assert_same(tensor, values)
    tensor[index] //= 2
    values[index] //= 2
    assert_same(tensor, values)
    wide = tensor.astype(np.int32)
    np.add.at(wide, own, 3)
    np.add.at(values, index, 3)
    assert_same(wide, values)


def test_a_write_reaches_the_tensor_or_fails():
    tensor = qp.arange(12).reshape(3, 4)
    for view in (tensor[1], tensor[1:], tensor[1, 1:3], tensor.ravel(), tensor[None], tensor.codes):
        view[...] = 15
        assert (tensor[1, 1], view.writable) == (15, True)
        tensor[1, 1] = 0
    for copy in (tensor[:, 0], tensor.T, tensor[::2], np.flip(tensor), tensor.T[0]):
        with pytest.raises(ValueError, match="read-only"):
            copy[0] = 1
    transposed = tensor.T
    with pytest.raises(ValueError, match="read-only"):
        transposed //= 2
    tensor[...] = 1
    column = tensor[:, 2]
    tensor[0, 2] = 5
    column += 1
    assert tensor[:, 2].tolist() == column.tolist() == [6, 2, 2]
    tensor[0, 0], tensor[0, 2] = tensor[0, 2], tensor[0, 0]
    assert tensor[0].tolist() == [6, 1, 1, 1]


def test_threads_write_to_views_that_share_a_byte():
    tensor = qp.zeros(12, 16)

    def count(view):
        for _ in range(3000):
            view += 1

    threads = [threading.Thread(target=count, args=(tensor[i : i + 3],)) for i in range(0, 12, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert tensor.tolist() == [3000] * 12


UPDATES = {"add": np.add, "multiply": np.multiply, "min": np.minimum, "max": np.maximum}


@given(NOT_EMPTY, st.data(), st.sampled_from(["assign", *UPDATES]))
def test_gathers_and_scatters(sample, data, update):
    tensor, values = sample
    axis = data.draw(axes_of(values)) % values.ndim
    depth = data.draw(st.integers(1, values.ndim))
    entries = data.draw(indices_for(values.shape[axis], (2, 2)))
    along = data.draw(
        indices_for(values.shape[axis], (*values.shape[:axis], 3, *values.shape[axis + 1 :]))
    )
    points = data.draw(indices_for(min(values.shape), (4, depth)))
    grid = list(np.indices(along.shape, sparse=True))
    for read, write, index, options, subscript in [
        (qp.take, qp.put, entries, {"axis": axis}, (*[slice(None)] * axis, entries)),
        (
            qp.take_along_axis,
            qp.put_along_axis,
            along,
            {"axis": axis},
            (*grid[:axis], along, *grid[axis + 1 :]),
        ),
        (qp.gather_nd, qp.scatter_nd, points, {}, tuple(points.T)),
    ]:
        assert_same(read(tensor, index, **options), values[subscript])
        target, expected = tensor.astype(np.int64), values.copy()
        items = np.resize([3, -2, 0, 7, 1], values[subscript].shape)
        write(target, index, items, update=update, **options)
        if update == "assign":
            expected[subscript] = items
        else:
            UPDATES[update].at(expected, subscript, items)
        assert_same(target, expected)


def test_put_repeats_its_values_and_checks_first():
    tensor = qp.zeros((2, 3), 3)
    np.put(tensor, [0, 1, 2, 5], [4, 7])
    with pytest.raises(OverflowError):
        tensor.put([3, 0, 0], 2, update="add")
    with pytest.raises(IndexError, match="index 6"):
        tensor.put([3, 6], 1)
    assert tensor.tolist() == [[4, 7, 4], [0, 0, 7]]
    tensor.put([0, 0], 2, update="add", overflow="saturate")
    assert tensor[0, 0] == 7


@given(WITH_AXES)
def test_masks(sample):
    tensor, values = sample
    for call in (np.nonzero, np.flatnonzero, np.argwhere, np.where, lambda a: a[a > 0]):
        assert_same(call(tensor), call(values))
    assert_same(qp.masked_select(tensor, tensor & 2), values[values & 2 != 0])


@given(WITH_AXES, st.data())
def test_sorting(sample, data):
    tensor, values = sample
    axis = data.draw(st.none() | axes_of(values))
    downwards = np.argsort(-values, axis, kind="stable")
    assert_same(qp.sort(tensor, axis), np.sort(values, axis))
    assert_same(qp.sort(tensor, axis, descending=True), -np.sort(-values, axis))
    assert_same(qp.argsort(tensor, axis), np.argsort(values, axis, kind="stable"))
    assert_same(qp.argsort(tensor, axis, descending=True), downwards)
    k = data.draw(st.integers(0, downwards.shape[axis or 0]))
    top = downwards.take(np.arange(k), axis or 0)
    assert_same(qp.topk(tensor, k, axis), (np.take_along_axis(values, top, axis), top))
    tensor.sort()
    assert_same(tensor, np.sort(values))


@given(tensors(SHAPES, 2) | SMALL, st.data())
def test_unique(sample, data):
    tensor, values = sample
    axis = data.draw(st.none() | axes_of(values))
    found, first, inverse, counts = np.unique(values, True, True, True, axis)
    inverse = inverse.reshape(values.shape if axis is None else -1)
    assert_same(qp.unique(tensor, axis, True, True, True), (found, first, inverse, counts))
    assert_same(np.unique(tensor, return_counts=True, axis=axis), (found, counts))
    assert_same(qp.unique(tensor, axis), found)


def test_unique_consecutive():
    found = qp.unique_consecutive([[1, 1, 2], [2, 1, 1]], None, True, True, True)
    assert [part.tolist() for part in found] == [
        [1, 2, 1],
        [0, 2, 4],
        [[0, 0, 1], [1, 2, 2]],
        [2, 2, 2],
    ]


@given(st.lists(SMALL, min_size=1, max_size=5))
def test_flatten_and_unflatten(samples):
    parts, arrays = zip(*samples, strict=True)
    flat = qp.flatten(parts)
    assert_same(flat, np.concatenate(arrays, None))
    views = qp.unflatten(flat, like=parts)
    assert_same(views, arrays)
    for view in views:
        view.fill(0)
    assert not flat.any()
    assert len(parts) > 1 or not parts[0].any()
    with pytest.raises(ValueError, match="templates"):
        qp.unflatten(flat, [*parts, qp.zeros(1)])


def test_sparse_flatten():
    pairs = [
        (np.array([[0, 9], [1, 2]]), np.array([5, -6])),
        (np.array([[300]]), np.array([[1, 2]])),
    ]
    flat = qp.flatten_sparse(pairs)
    assert [part.tolist() for part in flat] == [[0, 9, 1, 2, 300], [5, -6, 1, 2]]
    assert_same(qp.unflatten_sparse(flat, pairs), pairs)


@given(
    hnp.arrays(st.sampled_from([bool, *INTEGERS]), SHAPES),
    st.data(),
    st.sampled_from(["big", "little"]),
)
def test_packbits_is_numpys(array, data, order):
    axis = data.draw(st.none() | axes_of(array))
    words = np.packbits(array, axis, order)
    assert_identical(qp.packbits(array, axis, order), words)
    assert_same(qp.packbits(qp.pack(array), axis, order), words)
    count = data.draw(st.none() | st.integers(-min(words.size, 8), 50)) if words.size else None
    bits = np.unpackbits(words, axis, count, order)
    assert_identical(qp.unpackbits(words, axis, count, order), bits)
    assert_same(np.unpackbits(qp.pack(words), axis, count, order), bits)


@pytest.mark.parametrize("word_bits", [8, 16, 32, 64])
@given(st.sampled_from([2, 4, 8]), st.booleans(), st.sampled_from(["big", "little"]))
def test_wider_fields(word_bits, bits, signed, order):
    per_word = word_bits // bits
    codes = np.random.default_rng(0).integers(0, 1 << bits, (37, 3)) - (signed << bits - 1)
    padded = np.zeros((-(-37 // per_word), per_word, 3), np.uint64)
    padded.reshape(-1, 3)[:37] = codes % (1 << bits)
    shifts = np.arange(0, word_bits, bits, dtype=np.uint64)[:: 1 if order == "little" else -1]
    words = (padded << shifts[:, None]).sum(1).astype(f"uint{word_bits}")
    assert_identical(qp.to_fields(qp.pack(codes), bits, 0, order, word_bits=word_bits), words)
    assert_same(
        qp.from_fields(words.view(f"int{word_bits}"), bits, 0, 37, order, signed=signed), codes
    )
    with pytest.raises(OverflowError):
        qp.packbits([1 << bits], bits=bits)


GRID = qp.arange(6).reshape(2, 3)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: GRID[0.5], IndexError, "only integers"),
        (lambda: GRID[0, 0, 0], IndexError, "too many"),
        (lambda: GRID[..., ...], IndexError, "one ellipsis"),
        (lambda: GRID[[2]], IndexError, "index 2"),
        (lambda: GRID[2**70], IndexError, "out of range"),
        (lambda: GRID[np.ones(3, bool)], IndexError, "mask"),
        (lambda: GRID[::0], ValueError, "zero"),
        (lambda: GRID.__setitem__(0, 8), OverflowError, "4 unsigned bits"),
        (lambda: GRID.__setitem__(0, 0.5), TypeError, "float"),
        (lambda: GRID.__setitem__(0, [1, 2]), ValueError, "broadcast"),
        (lambda: GRID.transpose(0), ValueError, "rank 2"),
        (lambda: GRID.squeeze(0), ValueError, "squeeze"),
        (lambda: GRID.repeat(-1), ValueError, "repeat"),
        (lambda: qp.topk(GRID, 4), ValueError, "4 of 3"),
        (lambda: qp.concatenate([GRID, GRID.T]), ValueError, "join"),
        (lambda: qp.concatenate([]), ValueError, "no tensors"),
        (lambda: qp.flatten(GRID), TypeError, "list"),
        (lambda: qp.put(np.zeros(3, int), 0, 1), TypeError, "QTensor"),
        (lambda: qp.packbits(GRID, bits=3), ValueError, "1, 2, 4 or 8"),
        (lambda: qp.unpackbits(GRID), TypeError, "word_bits"),
        (lambda: qp.from_fields([256], 4), OverflowError, "9 unsigned bits"),
        (lambda: qp.where(GRID, 1), ValueError, "both"),
        (lambda: qp.packbits(np.ones(3)), TypeError, "float64"),
    ],
)
def test_errors_name_their_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()
    assert GRID.tolist() == [[0, 1, 2], [3, 4, 5]]
