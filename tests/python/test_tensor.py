import copy
import os

import numpy as np
import pytest

import qplanes as qp
from support import FLOATS, INTEGERS, assert_identical, normal


@pytest.mark.parametrize("dtype", INTEGERS)
def test_the_extremes_of_each_type_round_trip(dtype):
    limits = np.iinfo(dtype)
    values = np.array([[limits.min, 0], [1, limits.max]], dtype)
    tensor = qp.pack(values)
    assert (tensor.bits, tensor.signed) == (limits.bits, limits.min < 0)
    assert_identical(tensor.unpack(), values)
    assert_identical(np.asarray(tensor), values)


def test_planes_are_numpys_packbits():
    values = np.random.default_rng(0).integers(8, size=1001)
    planes = b"".join(np.packbits(values >> plane & 1).tobytes() for plane in range(3))
    assert qp.pack(values).to_caffe2() == planes
    restored = qp.from_caffe2(planes, 1001, 3, scale=0.5, bias=-2)
    assert_identical(restored.dequantize(np.float64), 0.5 * (values - 2))


def test_bool_stays_bool():
    mask = normal(5, 7) > 0
    assert_identical(qp.pack(mask)[1:3].codes.unpack(), mask[1:3])


def test_codes_widen_when_the_source_type_is_too_narrow():
    assert qp.pack(np.array([1], np.int8), bits=12, signed=False).unpack().dtype == np.uint16


@pytest.mark.parametrize(
    "rearrange",
    [
        np.asfortranarray,
        lambda a: a[::-1, ::2, 1:],
        lambda a: a.transpose(2, 0, 1),
        lambda a: a.astype(a.dtype.newbyteorder(">")),
        lambda a: np.broadcast_to(a[:, :1], a.shape),
        lambda a: np.frombuffer(b"x" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
    ],
)
def test_any_memory_layout_gives_the_same_tensor(rearrange):
    for dtype in np.float16, np.float32, np.float64:
        floats = rearrange(normal(70, 9, 131).astype(dtype))
        assert_identical(qp.quantize(floats), qp.quantize(np.array(floats, dtype, order="C")))
    ints = rearrange((normal(70, 9, 131) * 99).astype(np.int32))
    assert_identical(qp.pack(ints), np.array(ints, np.int32, order="C"))


def test_a_strided_array_of_several_slabs():
    floats = normal(1500, 3001).T
    assert_identical(qp.quantize(floats), qp.quantize(floats.copy()))


def test_dlpack_producers_are_accepted():
    class Producer:
        values = np.arange(5, dtype=np.int16)

        def __dlpack__(self, **options):
            return self.values.__dlpack__(**options)

    assert_identical(qp.pack(Producer()), Producer.values)


@pytest.mark.parametrize("dtype", FLOATS)
def test_from_codes_keeps_everything_exactly(dtype):
    random = np.random.default_rng(0)
    codes, zeros = random.integers(16, size=(5, 147)), random.integers(16, size=(5, 5))
    scale = normal(5, 5).astype(dtype)
    for zero_point in zeros, zeros.astype(dtype):
        tensor = qp.from_codes(codes, scale, zero_point=zero_point, group_size=32)
        assert np.array_equal(tensor.unpack(), codes)
        assert_identical(tensor.scale, scale)
        assert np.array_equal(np.asarray(tensor.bias, np.float64), -zeros)
        group = np.arange(147) // 32
        steps = (codes - zeros[:, group]).astype(np.float32)
        assert np.array_equal(tensor.dequantize(), scale.astype(np.float32)[:, group] * steps)


def test_from_codes_takes_levels_and_a_quantized_scale():
    scale = qp.quantize(abs(normal(4, 64)), bits=6, group_size=8)
    codes = np.random.default_rng(0).integers(4, size=(4, 128))
    levels = np.array([-1, -0.25, 0.25, 1], np.float32)
    tensor = qp.from_codes(codes, scale, bits=2, levels=levels, offset=0.5)
    assert tensor.group_size == 2
    assert_identical(tensor.levels, levels)
    assert_identical(tensor, scale.dequantize().repeat(2, 1) * levels[codes] + np.float32(0.5))
    with pytest.raises(ValueError, match="nest only once"):
        qp.from_codes(np.zeros((4, 128), int), tensor)


def test_from_codes_takes_a_scale_per_output_channel():
    codes, scale = np.arange(24).reshape(2, 3, 2, 2), np.array([0.5, 2.0])
    for shaped in scale, scale[:, None], scale[:, None, None, None]:
        tensor = qp.from_codes(codes, shaped, bits=5)
        assert np.array_equal(tensor, codes * scale[:, None, None, None])


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"scale": np.ones((2, 4)), "group_size": 48}, ValueError, r"scale.*\[4, 2\]"),
        ({"scale": np.ones((4, 2))}, ValueError, "group size"),
        ({"scale": np.full(4, np.nan)}, ValueError, r"scale.*\[0\] is NaN"),
        ({"scale": np.inf}, ValueError, "finite"),
        ({"scale": 1.0, "bias": 1.0, "zero_point": 1}, ValueError, "not both"),
        ({"scale": 1.0, "levels": [0.0, 1.0]}, ValueError, "list of 16"),
        ({"scale": 1.0, "bits": 2}, OverflowError, "need 3 unsigned"),
        ({"scale": 1.0, "zero_point": np.full(4, 2**30)}, OverflowError, "2\\^24"),
        ({"scale": 1.0, "group_axis": 3}, IndexError, "axis 3"),
    ],
)
def test_from_codes_refuses_what_it_would_have_to_guess(options, error, words):
    with pytest.raises(error, match=words):
        qp.from_codes(np.full((4, 96), 5), **options)


@pytest.mark.parametrize("signed", [False, True])
def test_top_planes_stand_for_the_middle_of_the_dropped_range(signed):
    codes = np.arange(256) - 128 * signed
    top = qp.from_codes(codes, 0.5, bits=8).top_planes(5).top_planes(3)
    assert (top.bits, top.dropped) == (3, 5)
    assert np.array_equal(top.unpack(), codes >> 5)
    assert np.array_equal(top, 0.5 * ((codes >> 5) * 32 + 15.5))


def test_top_planes_of_a_table_are_refused():
    with pytest.raises(ValueError, match="levels"):
        qp.quantize(np.sign(normal(9))).top_planes(1)


@pytest.mark.parametrize("shape", [(70, 147), (3, 27), (9, 5, 211)])
def test_rows_are_views_with_their_parameters(shape):
    tensor = qp.quantize(normal(*shape))
    values = tensor.dequantize()
    for index in 1, -1, slice(1, 3), slice(2, 2), slice(-2, None):
        assert_identical(tensor[index], values[index])
    assert_identical(tensor[1:][1], values[2])
    assert_identical(tensor.reshape(shape[0], 1, -1), values.reshape(shape[0], 1, -1))
    assert tensor[1:].quality is None
    with pytest.raises(ValueError, match="rows"):
        tensor.reshape(-1)


def test_a_slice_of_one_row_must_start_a_group():
    tensor = qp.quantize(normal(9001))
    assert_identical(tensor[96:8001], tensor.dequantize()[96:8001])
    assert_identical(tensor[33], tensor.dequantize()[33])
    with pytest.raises(ValueError, match="inside a group"):
        tensor[1:99]


def test_changes_in_place():
    tensor = qp.zeros((2, 3), bits=3, signed=True)
    row, duplicate = tensor[1], copy.deepcopy(tensor)
    row.set_bit(2, 0, True)
    assert tensor.get_bit(2, 3)
    assert not duplicate.get_bit(2, 3)
    tensor.resize((1, 4))
    tensor.set_type(7, signed=True)
    tensor.scale, tensor.bias = 2, 0.5
    assert (tensor.bits, tensor.size_to_axis(1), tensor.size_from_axis(-1)) == (8, 1, 4)
    assert np.asarray(tensor).tolist() == [[1, 1, 1, -7]]


def test_outputs_can_be_reused():
    tensor, out = qp.zeros(3, bits=2), np.empty(3, np.int64)
    assert qp.pack([1, 2, 3], out=tensor).unpack(out=out) is out
    assert out.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: qp.pack([1.5]), TypeError),
        (lambda: qp.pack([16], bits=4), OverflowError),
        (lambda: qp.pack([-1], signed=False), OverflowError),
        (lambda: qp.pack([1], bits=0), ValueError),
        (lambda: qp.pack([1], bits=65), ValueError),
        (lambda: qp.pack(np.ma.array([1], mask=[True])), TypeError),
        (lambda: qp.pack([1, 2], out=qp.zeros(3)), ValueError),
        (lambda: qp.pack([300]).unpack(np.uint8), OverflowError),
        (lambda: qp.pack([1]).unpack(np.float32), TypeError),
        (lambda: qp.pack([1]).unpack(">i4"), ValueError),
        (lambda: qp.pack([1]).dequantize(out=np.empty(2)), ValueError),
        (lambda: qp.pack([1, 2]).dequantize(out=np.empty(4)[::2]), ValueError),
        (lambda: qp.pack([1])[1], IndexError),
        (lambda: qp.pack([1]).get_bit(1, 0), IndexError),
        (lambda: qp.pack([-1]).to_caffe2(), ValueError),
        (lambda: qp.quantize([1, 2]), TypeError),
        (lambda: qp.quantize(np.ones(2, complex)), TypeError),
        (lambda: qp.quantize([1.0], bits=17), ValueError),
        (lambda: qp.quantize([1.0], group_size=-1), ValueError),
        (lambda: qp.quantize([1.0], group_size="column"), ValueError),
        (lambda: qp.quantize(normal(9, 99)).to_caffe2(), ValueError),
        (lambda: qp.quantize(normal(9, 99)).resize(3), ValueError),
        (lambda: qp.zeros((1,) * 33), ValueError),
        (lambda: qp.zeros(2**55, 64), MemoryError),
    ],
)
def test_bad_arguments_raise_what_numpy_would(call, error):
    with pytest.raises(error):
        call()


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="this machine has a GPU")
def test_asking_for_a_missing_gpu_says_why():
    with pytest.raises(qp.Error, match=r"GPU cannot be used: .*driver|built without CUDA"):
        qp.pack([1, 2]).to("cuda")
