"""Operations on tensors with parameters keep the values, or refuse."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import qplanes as qp
from support import assert_identical, normal, round_trip


def coded(shape=(6, 64), **options):
    return qp.from_codes(np.random.default_rng(0).integers(0, 16, shape), **options)


PER_TENSOR = {
    "scalars": coded(scale=0.25, zero_point=3, offset=1.5),
    "levels": coded(scale=2.0, levels=np.linspace(-1, 1, 16) ** 3),
    "top planes": coded(scale=0.5).top_planes(2),
    "one group": qp.quantize(normal(6, 64), group_size="tensor"),
}
PER_GROUP = {
    "quantized": qp.quantize(normal(6, 64)),
    "large": qp.quantize(normal(64, 512))[3:9],
    "short last group": qp.quantize(normal(6, 70).astype(ml_dtypes.bfloat16), 3),
    "rows": qp.quantize(normal(6, 64).astype(float), 8, "row", symmetric=True),
    "convolution": qp.quantize(normal(6, 4, 3, 8)),
    "arrays": coded(scale=normal(6, 4).astype(np.float16), zero_point=np.arange(24).reshape(6, 4)),
    "late axis": coded((6, 4, 32), scale=normal(24, 2), group_axis=2),
}
SCALED = PER_TENSOR | PER_GROUP
WHOLE_ROWS = [
    lambda a: a[1],
    lambda a: a[1:4, :],
    lambda a: a[::-2],
    lambda a: a[[5, 0, 0]],
    lambda a: a[np.array([[1, 2], [3, 4]])],
    lambda a: a[np.arange(6) % 3 == 0],
    lambda a: a[:0],
    lambda a: a[None],
    lambda a: a[(2,) * a.ndim],
    lambda a: np.flip(a, 0),
    lambda a: np.repeat(a, 2, 0),
    lambda a: np.tile(a, (2,) + (1,) * (a.ndim - 1)),
    lambda a: np.broadcast_to(a, (2, *a.shape)),
    lambda a: np.concatenate([a[3:], a[:0], a[:2]]),
    lambda a: np.stack([a[0], a[4]]),
    lambda a: np.concatenate([a[0][None], a[2:]]),
    lambda a: np.stack([a, a[::-1]]),
]
ANY_ELEMENTS = [
    lambda a: a.T,
    lambda a: a[:, 1::2],
    lambda a: a[:, [3, 0]],
    lambda a: a[np.asarray(a) > 0],
    lambda a: a.ravel(),
    lambda a: np.flip(a),
    lambda a: np.repeat(a, 2, -1),
    lambda a: np.concatenate([a[..., :5], a], -1),
    lambda a: np.concatenate([a, a], -1),
    lambda a: np.take_along_axis(a, np.zeros((1,) * a.ndim, int), 0),
]


@pytest.mark.parametrize("name", SCALED)
def test_whole_rows_move_with_their_parameters(name):
    tensor = SCALED[name]
    moved = {str(i): move(tensor) for i, move in enumerate(WHOLE_ROWS)}
    loaded = round_trip(moved)
    for key, move in zip(moved, WHOLE_ROWS, strict=True):
        assert_identical(moved[key], move(np.asarray(tensor)))
        assert_identical(loaded[key], moved[key])
        assert moved[key].source_dtype == tensor.source_dtype


def assert_kept_or_refused(tensor, move, may_refuse=True):
    try:
        moved = move(tensor)
    except ValueError as error:
        refusal = str(error)
    else:
        return assert_identical(moved, move(np.asarray(tensor)))
    assert may_refuse
    assert "codes" in refusal


@pytest.mark.parametrize("name", SCALED)
def test_other_moves_are_exact_or_refused(name):
    for move in ANY_ELEMENTS:
        assert_kept_or_refused(SCALED[name], move, may_refuse=name in PER_GROUP)


@pytest.mark.parametrize("name", SCALED)
@given(st.data())
def test_any_slice_is_exact_or_refused(name, data):
    index = data.draw(hnp.basic_indices(SCALED[name].shape, allow_newaxis=True))
    assert_kept_or_refused(SCALED[name], lambda a: a[index], may_refuse=name in PER_GROUP)


def test_whole_groups_move_with_their_parameters():
    tensor = PER_GROUP["quantized"]
    for move in (
        lambda a: a[:, 32:],
        lambda a: a[::2, :40],
        lambda a: np.concatenate([a, a[:, :32]], 1),
    ):
        assert_kept_or_refused(tensor, move, may_refuse=False)
    with pytest.raises(ValueError, match="groups"):
        tensor.T  # noqa: B018
    with pytest.raises(ValueError, match="parameters differ"):
        qp.concatenate([PER_TENSOR["scalars"], PER_TENSOR["levels"]])


@pytest.mark.parametrize("name", SCALED)
def test_integer_operations_point_to_codes(name):
    tensor = SCALED[name].copy()
    for call in [
        lambda a: a + 1,
        lambda a: a == a,
        lambda a: a.sum((0, 1), keepdims=True),
        lambda a: np.max(a),
        lambda a: np.sort(a),
        lambda a: a.cumsum(),
        lambda a: qp.cast(a, bits=8),
        lambda a: qp.nonzero(a),
        lambda a: qp.bincount(a),
        lambda a: qp.packbits(a),
        lambda a: a @ np.ones((a.shape[-1], 1), int),
        lambda a: a.fill(1),
        lambda a: qp.add(a.codes, 0, out=a),
    ]:
        with pytest.raises(TypeError, match="codes"):
            call(tensor)
    assert_identical(tensor, SCALED[name])
    assert int(tensor.codes.sum()) == tensor.unpack().sum()


def test_unique_and_unflatten_keep_parameters():
    tensor, other = PER_TENSOR["scalars"], PER_GROUP["quantized"]
    assert_identical(qp.unique(tensor), np.unique(np.asarray(tensor)))
    views = qp.unflatten(qp.flatten([tensor, other]), [tensor, other])
    assert_identical(views[0], tensor)
    assert_identical(views[1], other)


@pytest.mark.parametrize("name", SCALED)
def test_floats_meet_the_real_values(name):
    tensor, values = SCALED[name], np.asarray(SCALED[name])
    left, right = normal(3, values.shape[-2]), normal(values.shape[-1])
    np.testing.assert_allclose(left @ tensor, left @ values, atol=1e-4, rtol=1e-5)
    np.testing.assert_allclose(tensor @ right, values @ right, atol=1e-4, rtol=1e-5)
    assert_identical(tensor - right, values - right)
    assert_identical(tensor > 0.5, values > 0.5)
    assert_identical(tensor.mean(0), values.mean(0))


def test_a_product_of_several_panels():
    tensor, floats = qp.quantize(normal(1100, 600)), normal(2, 1100)
    np.testing.assert_allclose(floats @ tensor, floats @ tensor.dequantize(), atol=1e-3)
    np.testing.assert_allclose(
        tensor @ floats.T[:600], tensor.dequantize() @ floats.T[:600], atol=1e-3
    )


PLAIN = {
    "bools": qp.pack([True, False]),
    "view": qp.pack(np.arange(-9, 30, dtype=np.int32))[3:],
    "widest": qp.pack(np.array([2**64 - 1], np.uint64)),
    "sign alone": qp.pack([-1, 0]),
    "scalar": qp.pack(5),
    "empty": qp.quantize(normal(0, 40)),
    "read-only": qp.arange(6).reshape(2, 3).T,
}


@pytest.mark.parametrize("name", SCALED | PLAIN)
def test_pickling_keeps_everything(name):
    tensor = (SCALED | PLAIN)[name]
    for twin in (pickle.loads(pickle.dumps(tensor)), copy.deepcopy(tensor)):
        assert_identical(twin, tensor)
        assert twin.writable
        for fact in (
            "bits",
            "signed",
            "dropped",
            "source_dtype",
            "quality",
            "group_axis",
            "group_size",
            "nbytes",
        ):
            assert getattr(twin, fact) == getattr(tensor, fact)


def test_a_pickle_stays_packed():
    tensor = qp.quantize(normal(256, 512))
    assert len(pickle.dumps(tensor)) < 1.05 * tensor.nbytes


def test_from_codes_takes_packed_codes():
    codes = qp.pack([[1, 2], [3, 0]])
    tensor = qp.from_codes(codes, [[0.5], [2.0]], zero_point=1)
    assert (tensor.tolist(), tensor.bits) == ([[0, 0.5], [4, -2]], 4)
    with pytest.raises(OverflowError):
        qp.from_codes(codes, 1.0, bits=1)
    with pytest.raises(TypeError, match="codes"):
        qp.from_codes(tensor, 1.0)


def test_assignment_needs_the_same_parameters():
    tensor, values = PER_TENSOR["scalars"].copy(), np.asarray(PER_TENSOR["scalars"])
    tensor[0] = tensor[5]
    assert_identical(tensor[0], values[5])
    with pytest.raises(ValueError, match="parameters differ"):
        tensor[1] = PER_TENSOR["levels"][1]
    assert_identical(tensor[1], values[1])
