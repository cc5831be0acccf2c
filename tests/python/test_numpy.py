"""A QTensor among NumPy's functions and Python's protocols."""

import tracemalloc

import numpy as np
import pytest

import qplanes as qp
from samples import assert_same
from support import assert_identical, normal

VALUES = np.random.default_rng(0).integers(1, 9, (4, 6))


@pytest.mark.parametrize(
    "call",
    [
        lambda a: np.add(a, 1),
        lambda a: VALUES[0] - a,
        lambda a: np.int8(3) * a,
        lambda a: [1, 2, 3, 4, 5, 6] < a,  # noqa: SIM300
        lambda a: np.divmod(a, 3),
        lambda a: divmod(30, a),
        lambda a: np.positive(np.sign(np.abs(np.square(a)))),
        lambda a: np.logical_xor(a & 1, a & 2),
        lambda a: np.add.reduce(a),
        lambda a: np.maximum.reduce(a, 1, keepdims=True),
        lambda a: np.logical_and.reduce(a > 1, None),
        lambda a: np.minimum.accumulate(a),
        lambda a: np.subtract.outer(a, a[0]),
        lambda a: np.sum(a, axis=(0, 1), dtype=None, out=None),
        lambda a: np.amax(a, 0),
        lambda a: np.argmin(a, axis=1),
        lambda a: np.count_nonzero(a > 4, 0),
        lambda a: np.clip(a, 2, 5),
        lambda a: np.where(VALUES > 4, a, -1),
        lambda a: np.argsort(a, kind="stable"),
        lambda a: np.unique(a, True, False, True),
        lambda a: np.dot(a, a.T),
        lambda a: np.outer(a, a),
        lambda a: np.matmul(a[0], VALUES.T),
        lambda a: np.reshape(a, (3, -1)),
        lambda a: np.split(a, [1, 4], 1),
        lambda a: np.take(a, [5, 0], axis=1),
        lambda a: np.bincount(a.ravel(), minlength=12),
        lambda a: np.zeros_like(a),
        lambda a: np.copy(a),
        lambda a: np.vstack([a, a[0]]),
        lambda a: np.hstack([a, a]),
        lambda a: np.hstack([a[0], 7]),
        lambda a: a[0].dot(a[1]),
    ],
)
def test_numpy_calls_stay_packed(call):
    assert_same(call(qp.pack(VALUES)), call(VALUES))


@pytest.mark.parametrize(
    "call",
    [
        lambda a: np.sqrt(a),
        lambda a: a * 0.5,
        lambda a: 0.5 - a,
        lambda a: normal(6) + a,
        lambda a: a < normal(6),
        lambda a: np.mean(a, 1),
        lambda a: np.median(a),
        lambda a: np.linalg.norm(a),
        lambda a: np.sum(a, dtype=np.float32),
        lambda a: np.sum(a, where=a > 2),
        lambda a: np.concatenate([a, normal(1, 6)]),
        lambda a: np.where(a > 3, 0.5, a),
        lambda a: np.histogram(a, "auto")[0],
        lambda a: np.einsum("ij->j", a),
        lambda a: np.dot(a[None], a.T),
        lambda a: np.take_along_axis(normal(4, 9), a, 1),
        lambda a: normal(9)[a],
        lambda a: VALUES[a > 4],
        lambda a: (np.shape(a), np.shape(a[1:])),
    ],
)
def test_other_calls_get_the_values(call):
    assert_identical(call(qp.pack(VALUES)), call(VALUES))


def test_other_calls_do_not_wrap_in_a_narrow_dtype():
    tensor = qp.pack(np.array([200, 100], np.uint8))
    assert np.diff(tensor).tolist() == [-100]
    assert np.inner(tensor, tensor) == 50_000
    assert np.add(tensor, tensor, where=True, out=None).tolist() == [400, 200]
    assert (tensor * np.ones(2, np.float32)).dtype == np.float32
    np.save("t.npy", tensor)
    assert_identical(np.load("t.npy"), tensor)


def test_outputs_of_either_kind():
    tensor = qp.pack(np.array([200, 100], np.uint8))
    wide, packed = np.zeros(2, np.int64), qp.zeros(2, 9)
    assert np.add(tensor, tensor, out=wide) is wide
    assert np.add(tensor, tensor, out=packed) is packed
    assert wide.tolist() == packed.tolist() == [400, 200]
    wide += tensor
    np.add.at(wide, qp.pack([0, 0]), tensor)
    np.put(wide, qp.pack([1]), 7)
    assert wide.tolist() == [900, 7]
    with pytest.raises(OverflowError):
        np.add(tensor, tensor, out=np.zeros(2, np.uint8))


@pytest.mark.parametrize(
    "write",
    [
        lambda a: np.sqrt(a, out=a),
        lambda a: np.add(a, 0.5, out=a),
        lambda a: np.negative.at(a, [0]),
        lambda a: np.add.at(a, [0], 0.5),
        lambda a: np.put(a, [9], 1, mode="wrap"),
        lambda a: np.copyto(a, 1),
        lambda a: np.fill_diagonal(a, 1),
        lambda a: np.putmask(a, VALUES > 0, 1),
        lambda a: np.round(a, 0, a),
        lambda a: np.diagonal(a).fill(0),
    ],
)
def test_a_write_to_the_values_is_never_lost(write):
    with pytest.raises((TypeError, ValueError), match=r"QTensor|read-only"):
        write(qp.pack(VALUES))


def test_one_element_is_a_number():
    tensor = qp.pack([[7, -2]])
    seven = tensor[0, 0]
    assert (int(seven), float(seven), seven.item(), f"{seven:03d}", str(seven)) == (
        7,
        7,
        7,
        "007",
        "7",
    )
    assert list(range(10))[seven] == 7
    assert qp.zeros(seven).shape == (7,)
    assert [row.tolist() for row in tensor] == [[7, -2]]
    assert (-2 in tensor, 3 in tensor, None in tensor) == (True, False, False)
    for convert, error in [
        (int, TypeError),
        (bool, ValueError),
        (hash, TypeError),
        (range, TypeError),
    ]:
        with pytest.raises(error):
            convert(tensor)


def test_astype_and_pack_change_the_type():
    tensor = qp.pack([3, 300])
    assert_identical(tensor.astype(np.int32), np.array([3, 300], np.int32))
    assert tensor.astype(np.int32).bits == 32
    assert_identical(tensor.astype(np.uint8, overflow="wrap"), np.array([3, 44], np.uint8))
    assert_identical(tensor.astype(bool), np.array([True, True]))
    assert_identical(tensor.astype(np.float16), np.array([3, 300], np.float16))
    assert (qp.pack(tensor * 0 + 5).bits, qp.pack(tensor, signed=True).bits) == (3, 10)
    with pytest.raises(OverflowError):
        tensor.astype(np.int8)


def test_repr_shows_the_values():
    assert repr(qp.pack([[1, -2], [3, 4]])) == (
        "QTensor([[ 1, -2],\n         [ 3,  4]], bits=4, signed=True, dtype=int64)"
    )
    assert repr(qp.zeros((0, 3))) == "QTensor([], shape=(0, 3), bits=1, dtype=uint8)"
    for tensor in (
        qp.arange(9000),
        qp.arange(7 * 8 * 9 * 5).reshape(7, 8, 9, 5),
        qp.quantize(normal(40, 99)),
    ):
        assert str(tensor) == str(np.asarray(tensor))


def test_repr_decodes_only_what_it_shows():
    tensor = qp.zeros((4096, 4096))
    tracemalloc.start()
    text = repr(tensor)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "shape=(4096, 4096)" in text
    assert peak < tensor.size // 100
