import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import qplanes as qp
from support import FLOATS, assert_identical, normal, relative_error

# ggml's errors on normal and Student-t(5) data, which tests/bench/accuracy.py measures.
K_QUANT_ERRORS = {4: (0.0713, 0.0829), 5: (0.0361, 0.0420)}
USUAL_ERROR = 0.07


@pytest.mark.parametrize("bits", [4, 5])
@pytest.mark.parametrize("columns", [512, 513, 4096])
def test_size_and_error_beat_the_k_quants(bits, columns):
    shape = 2**21 // columns, columns
    samples = normal(*shape), np.random.default_rng(0).standard_t(5, shape).astype(np.float32)
    for values, ggml_error in zip(samples, K_QUANT_ERRORS[bits], strict=True):
        tensor = qp.quantize(values, bits)
        assert relative_error(values, tensor) < 0.98 * ggml_error
        assert 8 * tensor.nbytes / tensor.size <= bits + 0.55


def test_the_recorded_errors_are_the_real_ones():
    values = normal(300, 1857) * np.logspace(-3, 3, 300, dtype=np.float32)[:, None]
    tensor = qp.quantize(values)
    expected = relative_error(values, tensor), relative_error(values, tensor, 1).max()
    assert tensor.quality[1:] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("columns", [27, 147, 1857])
def test_odd_rows_get_a_short_last_group(columns):
    values = normal(400, columns)
    tensor = qp.quantize(values)
    assert (tensor.bits, tensor.scale.shape) == (4, (400, -(-columns // 32)))
    assert (tensor.scale.bits, tensor.bias.bits) == (8, 8)
    assert relative_error(values, tensor) < USUAL_ERROR


@pytest.mark.parametrize("rows", [4, 300])
@pytest.mark.parametrize("bits", [2, 4, 8, 16])
@pytest.mark.parametrize("symmetric", [False, True])
def test_awkward_groups_are_finite_and_close(rows, bits, symmetric):
    values, limit = normal(rows, 256), np.finfo(np.float32).max
    groups = values.reshape(-1, 32)
    groups[0], groups[1], groups[2] = 0, 3.7, -1e-20
    groups[3] *= 1e-41
    groups[4] = np.linspace(-1, 1, 32) * limit
    groups[5] = limit
    groups[6] = 1e-45
    decoded = qp.quantize(values, bits, symmetric=symmetric).dequantize().reshape(-1, 32)
    assert np.isfinite(decoded).all()
    assert not decoded[0].any()
    errors = relative_error(groups[1:], decoded[1:], 1)
    assert errors[[0, 1, 4, 5]].max() < (0.2 if symmetric and bits == 2 else 0.04)
    assert errors.max() < max(2.6 / 2**bits, 1e-3)


@pytest.mark.parametrize("seed", range(int(os.environ.get("QPLANES_SEEDS", 300))))
def test_any_mixture_of_groups_beats_plain_rounding(seed):
    random = np.random.default_rng(seed)
    bits, size = random.integers(1, 17), random.choice([2, 9, 32, 32, 32, 100, 700])
    count, dtype = random.choice([3, 400]), FLOATS[random.integers(4)]
    shapes = [
        lambda: random.standard_normal(size),
        lambda: random.standard_cauchy(size),
        lambda: random.integers(-2, 3, size),
        lambda: random.random(size) * random.choice([-1, 1]),
        lambda: random.standard_normal(size) * 1e-3 + 1,
        lambda: np.full(size, random.standard_normal()),
        lambda: np.eye(1, size, random.integers(size))[0],
    ]
    limits = ml_dtypes.finfo(dtype)
    tiny, huge = float(limits.smallest_subnormal), float(limits.max)
    sizes = 2.0 ** random.uniform(np.log2(tiny), np.log2(huge) - 1, random.integers(1, 6))
    chosen = random.choice(shapes, random.integers(1, 4))
    rows = np.array([random.choice(chosen)() for _ in range(count)], float)
    values = (np.clip(rows / 4, -1, 1) * random.choice(sizes, (count, 1))).astype(dtype)
    decoded = qp.quantize(values, bits, size, symmetric=seed % 4 == 0).dequantize()

    values = values.astype(float)
    largest = abs(values).max(1, keepdims=True)
    assert not decoded[largest[:, 0] == 0].any()
    steps = abs(decoded - values) / np.maximum(2 * largest / max(2**bits - 2, 1), 2 * tiny)
    assert np.sqrt((steps**2).mean(1)).max() < 0.8


def test_float16_near_its_limit_stays_finite():
    values = np.clip(normal(300, 256) * 4e4, -65504, 65504).astype(np.float16)
    decoded = qp.quantize(values).dequantize(np.float16)
    assert relative_error(values, decoded) < USUAL_ERROR


def test_outliers_spare_the_other_groups():
    values = normal(512, 1024)
    spots = np.random.default_rng(1).choice(values.size, 20)
    values.flat[spots] = 1000
    decoded = qp.quantize(values).dequantize()
    clean = np.delete(np.arange(values.size // 32), spots // 32)
    assert relative_error(*(a.reshape(-1, 32)[clean] for a in (values, decoded))) < USUAL_ERROR
    assert decoded.flat[spots] == pytest.approx(1000, rel=0.01)


@pytest.mark.parametrize(("decades", "most_bits"), [(2, 4.55), (12, 4.55), (70, 6)])
def test_no_row_pays_for_another(decades, most_bits):
    sizes = np.logspace(-decades / 2, decades / 2, 400, dtype=np.float32)
    values = normal(400, 2048) * sizes[:, None]
    tensor = qp.quantize(values)
    assert relative_error(values, tensor, 1).max() < 1.15 * USUAL_ERROR
    assert 8 * tensor.nbytes / tensor.size <= most_bits


def test_a_large_mean_is_subtracted_unless_a_row_would_drown():
    values = normal(400, 1024) + 1000
    tensor = qp.quantize(values)
    assert np.std(tensor - values) < USUAL_ERROR
    assert 8 * tensor.nbytes / tensor.size < 4.55
    values[7] = normal(1024) * 1e-4
    assert relative_error(values, qp.quantize(values), 1).max() < 1.15 * USUAL_ERROR


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_nearly_constant_column_is_not_buried_in_noise(dtype):
    values = normal(500, 770)
    steady = [36, 430, 769]
    values[:, steady] = -1.6 + values[:, steady] / 200
    values = values.astype(dtype)
    tensor = qp.quantize(values)
    assert abs(tensor - values.astype(float))[:, steady].mean() < USUAL_ERROR / 6
    assert tensor.quality.error == pytest.approx(relative_error(values, tensor), rel=1e-4)
    assert tensor.quality.error < USUAL_ERROR


@pytest.mark.parametrize("bits", [1, 2, 3, 4, 8, 12])
@pytest.mark.parametrize("group_size", [32, "row", "tensor"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_pruned_weights_keep_their_zeros(bits, group_size, dtype):
    values = normal(64, 515)
    values[::2] += 3
    values = np.where(normal(64, 515, seed=1) < 0, 0, values).astype(dtype)
    decoded = qp.quantize(values, bits, group_size).dequantize()
    assert not decoded[values == 0].any()
    assert relative_error(values, decoded) < 2.5 / 2**bits


@pytest.mark.parametrize("bits", [2, 4, 12])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("magnitudes", [(1, 1), (300, 1), (300, 8)])
def test_ternary_weights_come_back_exactly(bits, dtype, magnitudes):
    sizes = (abs(normal(*magnitudes)) + 0.1).repeat(256 // magnitudes[1], 1)
    values = (np.clip(np.round(normal(300, 256, seed=1)), -1, 1) * sizes).astype(dtype)
    tensor = qp.quantize(values, bits)
    assert np.array_equal(tensor.dequantize(dtype), values)
    assert tensor.quality == ("exact", 0, 0)


def test_a_table_keeps_minus_zero_if_it_has_room():
    values = np.array([0.0, -0.0, 0.1, 0.1])
    assert_identical(qp.quantize(values, 2), values)
    assert_identical(qp.quantize(values, 1), abs(values))


def test_one_value_too_many_for_a_table():
    values = np.resize(np.arange(16, dtype=np.float32) ** 2, (3000, 1000))
    values[-1, -1] = 0.5
    assert qp.quantize(values).quality.method == "fixed_width"


def test_symmetric_is_signed_and_has_no_bias():
    tensor = qp.quantize(normal(300, 256), symmetric=True)
    assert (tensor.signed, tensor.bias) == (True, 0)
    assert (tensor.unpack().min(), tensor.unpack().max()) == (-8, 7)


def test_one_group_is_caffe2s_case():
    tensor = qp.quantize(normal(30, 99), 3, "tensor")
    parts = tensor.to_caffe2(), tensor.shape, 3, False, tensor.scale, tensor.bias
    assert_identical(qp.from_caffe2(*parts), tensor)


SAVE_EVERY_KIND = """
import sys, numpy as np, qplanes as qp
random = np.random.default_rng(0)
values = random.standard_t(4, (210, 1301)) * (random.random((210, 1301)) > 0.01)
values[:, 50] = 2 + values[:, 50] / 999
tensors = {
    f"{bits} {group} {dtype} {symmetric}": qp.quantize(values.astype(dtype), bits, group, symmetric)
    for bits, dtype in [(1, "f4"), (3, "f8"), (4, "f4"), (5, "bfloat16"), (7, "f2"), (16, "f4")]
    for group in (32, 45, "row", "tensor")
    for symmetric in (False, True)
}
tensors["small"] = qp.quantize(values[:9, :99], 7)
tensors |= {name + " decoded": tensor.dequantize("f2")[::9] for name, tensor in tensors.items()}
tensors["mask"] = qp.pack(np.tile(values > 9, (9, 1)))
qp.save_file(tensors, sys.argv[1])
"""


def test_files_are_the_same_for_any_instruction_set_and_thread_count(tmp_path):
    for isa, threads in ("baseline", "2"), ("avx2", "5"), ("avx512", "1"):
        settings = {**os.environ, "QPLANES_ISA": isa, "QPLANES_THREADS": threads}
        subprocess.run([sys.executable, "-c", SAVE_EVERY_KIND, isa], env=settings, check=True)
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_can_use_threads():
    values = normal(500, 1000)
    expected = qp.quantize(values).dequantize()
    if not (child := os.fork()):
        os._exit(not np.array_equal(qp.quantize(values), expected))
    assert os.waitpid(child, 0)[1] == 0
