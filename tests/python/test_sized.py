"""Quantizing to a size on disk."""

import pickle

import h5py
import hdf5plugin  # noqa: F401 - registers the filters
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import qplanes as qp
from support import (
    FLOATS,
    assert_identical,
    load_with_both,
    normal,
    relative_error,
    round_trip,
    run,
    run_json,
    run_python,
)

RANDOM = np.random.default_rng(0)


def described(path="m.h5"):
    return {tensor["name"]: tensor for tensor in run_json("info", path)["tensors"]}


def size_of(tensor, **options):
    qp.save_file({"w": tensor}, "m.h5", **options)
    return described()["w"]["bits_per_weight"]


def with_steady_columns(rows, columns):
    weights = normal(rows, columns)
    for column, value in (5, 1.3), (70, -2.1), (columns - 1, 0.8):
        weights[:, column] = value + weights[:, column] / 200
    return weights


KINDS = {
    "normal": normal(301, 517),
    "heavy tails": RANDOM.standard_t(3, (301, 517)).astype(np.float32),
    "uniform above zero": RANDOM.uniform(1, 2, (301, 517)).astype(np.float32),
    "rows of all sizes": normal(301, 517) * np.logspace(-9, 9, 301, dtype=np.float32)[:, None],
    "rows of one norm": normal(999, 96) / np.abs(normal(999, 96)).sum(1, keepdims=True),
    "half zeros": normal(301, 517) * (RANDOM.random((301, 517)) < 0.6),
    "steady columns": with_steady_columns(301, 517),
    "bfloat16": normal(301, 517).astype(ml_dtypes.bfloat16),
    "convolution": normal(999, 1, 3, 3),
    "long rows": normal(5, 20_011),
    "vector": normal(70_001),
    "smallest": normal(64, 64),
}


@pytest.mark.parametrize("compression", ["auto", "lz4"])
@pytest.mark.parametrize("kind", KINDS)
def test_any_size_is_reached(kind, compression):
    errors = []
    for bpw in 2, 2.7, 4.5, 6.1, 8:
        tensor = qp.quantize(KINDS[kind], bpw=bpw, compression=compression)
        # LZ4 cannot shrink the last two planes of uniform data.
        most = 2.002 if (kind, compression, bpw) == ("uniform above zero", "lz4", 2) else bpw
        assert 0.99 * bpw <= size_of(tensor, compression=compression) <= most
        assert described()["w"]["compression"] == compression.replace("auto", "zstd")
        assert_identical(load_with_both("m.h5")["w"], tensor)
        errors.append(relative_error(KINDS[kind], tensor.dequantize()))
        assert tensor.quality.method == "fixed_size"
        assert tensor.quality.error == pytest.approx(errors[-1], rel=0.01)
    assert errors == sorted(errors, reverse=True)


# ggml's errors on each kind of data, and the share of their square that is allowed.
@pytest.mark.parametrize(
    ("bpw", "on_normal", "on_student"),
    [
        (3.4375, 0.1509, 0.1766),
        (4.5, 0.0713, 0.0829),
        (5.5, 0.0361, 0.042),
        (6.5625, 0.0178, 0.0215),
    ],
)
def test_the_error_is_far_below_that_of_the_k_quants(bpw, on_normal, on_student):
    student = RANDOM.standard_t(5, (1024, 2048)).astype(np.float32)
    for weights, peer, share in (normal(1024, 2048), on_normal, 0.65), (student, on_student, 0.5):
        tensor = qp.quantize(weights, bpw=bpw)
        assert size_of(tensor) <= bpw
        assert relative_error(weights, tensor) ** 2 <= share * peer**2


@pytest.mark.parametrize("kind", ["rows of all sizes", "heavy tails", "long rows"])
def test_no_row_is_sacrificed(kind):
    tensor = qp.quantize(KINDS[kind], bpw=4)
    rows = relative_error(KINDS[kind], tensor, axis=1)
    assert rows.max() < 1.3 * np.median(rows)
    assert tensor.quality.worst_row_error == pytest.approx(rows.max(), rel=0.01)


def test_an_outlier_is_kept_and_spares_its_row():
    weights = normal(200, 2048)
    weights[7, 9] = 900
    errors = qp.quantize(weights, bpw=4.5).dequantize() - weights
    assert abs(errors[7, 9]) < 0.2
    assert errors[7].std() < 1.8 * errors.std()


@pytest.mark.parametrize("kind", ["normal", "uniform above zero", "steady columns"])
def test_zeros_stay_zero(kind):
    weights = KINDS[kind].copy()
    weights[1::3, 2::5] = weights[4] = 0
    assert not qp.quantize(weights, bpw=3).dequantize()[weights == 0].any()


def test_a_large_mean_costs_nothing():
    weights = normal(200, 512)
    assert relative_error(weights, qp.quantize(weights + 1000, bpw=4.5).dequantize() - 1000) < 0.06


def test_a_large_mean_does_not_drown_a_small_row():
    weights = normal(200, 512) + 1000
    weights[3] = normal(512) / 1000
    assert relative_error(weights[3], qp.quantize(weights, bpw=4.5).dequantize()[3]) < 0.1


@pytest.mark.parametrize("columns", [517, 9000])
def test_steady_columns_keep_their_variation(columns):
    weights = with_steady_columns(99, columns)
    errors = (round_trip({"w": qp.quantize(weights, bpw=4)})["w"].dequantize() - weights).std(0)
    assert errors[[5, 70, -1]].max() < np.median(errors) / 20


def test_steady_columns_survive_max_bits():
    weights = with_steady_columns(200, 517)
    qp.save_file({"w": qp.quantize(weights, bpw=8)}, "m.h5")
    errors = (qp.load_file("m.h5", 4)["w"].dequantize() - weights).std(0)
    assert errors[[5, 70, -1]].max() < np.median(errors) / 10


def test_data_that_needs_less_takes_less():
    few = RANDOM.choice(normal(7), (99, 128))
    tensor = qp.quantize(few, bpw=4.5)
    assert_identical(tensor.dequantize(), few)
    assert size_of(tensor) < 3.1
    pruned = normal(301, 517) * (RANDOM.random((301, 517)) < 0.02)
    tensor = qp.quantize(pruned, bpw=8)
    assert size_of(tensor) < 3
    assert relative_error(pruned, tensor) < 0.001


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("end", ["smallest_subnormal", "smallest_normal", "max"])
def test_the_ends_of_each_type(dtype, end):
    unit = float(getattr(ml_dtypes.finfo(dtype), end))
    unit *= {"smallest_subnormal": 30, "smallest_normal": 1, "max": 1 / 3.001}[end]
    weights = (np.clip(normal(70, 99), -3, 3).astype(np.float64) * unit).astype(dtype)
    decoded = round_trip({"w": qp.quantize(weights, bpw=5)})["w"].dequantize(np.float64)
    assert relative_error(weights.astype(np.float64) / unit, decoded / unit) < 0.06


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1,), (41,), (7, 9), (3, 2, 50)])
def test_tiny_tensors_get_the_usual_error(shape):
    weights = normal(*shape)
    for tensor in round_trip({"w": qp.quantize(weights, bpw=4)}), qp.load_file("round-trip.h5", 4):
        assert np.abs(tensor["w"].dequantize() - weights).max(initial=0) < 0.25


def test_a_value_that_is_not_finite_is_named():
    weights = normal(99, 99)
    weights[50, 3] = np.nan
    with pytest.raises(ValueError, match=r"\[50, 3\]"):
        qp.quantize(weights, bpw=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bpw": 1.9}, "from 2 to 8"),
        ({"bpw": 8.1}, "from 2 to 8"),
        ({"bpw": 0}, "positive"),
        ({"bpw": float("nan")}, "positive"),
        ({"bpw": 4, "bits": 4}, "without them"),
        ({"bpw": 4, "group_size": 32}, "without them"),
        ({"bpw": 4, "symmetric": True}, "without them"),
        ({"bpw": 4, "compression": "none"}, "needs compression"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        qp.quantize(normal(9, 9), **options)


def test_every_processor_and_thread_count_gives_the_same(monkeypatch):
    code = """
        import hashlib, pickle, qplanes as qp, test_sized
        weights = [*test_sized.KINDS.values(), test_sized.normal(1500, 1111)]
        print(hashlib.sha1(pickle.dumps([qp.quantize(w, bpw=3.3) for w in weights])).hexdigest())
    """
    expected = run_python(code)
    monkeypatch.setenv("QPLANES_ISA", "baseline")
    monkeypatch.setenv("QPLANES_THREADS", "3")
    assert run_python(code) == expected


@pytest.mark.parametrize("kind", ["normal", "steady columns"])
def test_streams_slices_and_maps_agree(kind):
    weights = KINDS[kind]
    tensor = qp.quantize(weights, bpw=4.5, compression="lz4")
    with qp.Writer("m.h5", compression="lz4") as writer:
        writer.quantize("w", np.asfortranarray(weights), bpw=4.5)
    with qp.safe_open("m.h5") as file:
        assert_identical(file.get_tensor("w"), tensor)
        assert_identical(file.get_slice("w")[33:200], tensor.dequantize()[33:200])
        assert_identical(file.get_slice("w")[5:9, 64:99], tensor.dequantize()[5:9, 64:99])
    qp.save_file({"w": tensor}, "m.h5", compression="none")
    assert_identical(qp.load_file("m.h5", mmap=True)["w"], tensor)


def test_views_and_copies_stay_small():
    tensor = qp.quantize(KINDS["normal"], bpw=4.5)
    others = tensor[3:], tensor[::-1], pickle.loads(pickle.dumps(tensor[1:])), tensor.copy()
    for other in *others, qp.concatenate([tensor, tensor]):
        assert size_of(other) < 4.6
        assert_identical(load_with_both("m.h5")["w"], other)


def test_the_planes_are_folded_on_disk():
    tensor = qp.quantize(KINDS["normal"], bpw=4.5)
    qp.save_file({"w": tensor}, "m.h5")
    codes = tensor.unpack().ravel()
    with h5py.File("m.h5") as file:
        assert file["tensors/w"].attrs["folded"] == 1
        assert file["tensors/w/planes"].id.get_create_plist().get_filter(0)[0] == 32015
        lowest = np.unpackbits(file["tensors/w/planes"][0], count=codes.size)
    assert np.array_equal(lowest, (codes & 1) ^ (codes < 0))


@pytest.mark.parametrize("max_bits", [3, 4, 5])
def test_max_bits_reads_a_smaller_tensor_as_good_as_a_new_one(max_bits):
    weights = normal(512, 1024)
    whole = qp.quantize(weights, bpw=6)
    qp.save_file({"w": whole}, "wide.h5")
    part = qp.load_file("wide.h5", max_bits)["w"]
    assert_identical(part, whole.top_planes(whole.bits - (6 - max_bits)))
    direct = qp.quantize(weights, bpw=max_bits)
    assert relative_error(weights, part) < 1.03 * relative_error(weights, direct)
    assert max_bits - 0.1 < size_of(part) <= max_bits
    run("trim", "wide.h5", "trimmed.h5", "--max-bits", max_bits)
    assert described("trimmed.h5")["w"]["bits_per_weight"] <= max_bits
    assert_identical(load_with_both("trimmed.h5")["w"], part)
    for path in "trimmed.h5", "m.h5":
        assert_identical(qp.load_file(path, 3)["w"], qp.load_file("wide.h5", 3)["w"])
    assert_identical(qp.load_file("wide.h5", 6)["w"], whole)


@pytest.mark.parametrize(
    ("compression", "max_bits", "message"),
    [("auto", 1, "next to nothing"), ("none", 4, "without compression")],
)
def test_max_bits_never_gives_only_the_outliers(compression, max_bits, message):
    qp.save_file({"w": qp.quantize(KINDS["heavy tails"], bpw=5)}, "m.h5", compression=compression)
    with pytest.raises(ValueError, match=f"'w'.*{message}"):
        qp.load_file("m.h5", max_bits)


LAYERS = {
    "embed_tokens.weight": normal(999, 256),
    "attn.v_proj.weight": normal(256, 256, seed=1),
    "attn.q_proj.weight": normal(256, 256, seed=2),
    "mlp.up_proj.weight": normal(1024, 256, seed=3),
    "norm.weight": normal(256),
}


@pytest.mark.parametrize("bpw", [2, 2.2, 4.5, 7.9, 8])
def test_a_model_has_the_size_asked_for(bpw):
    save_file(LAYERS, "in.safetensors")
    report = run_json("quantize", "in.safetensors", "m.h5", "--bpw", bpw)
    assert 0.99 * bpw <= report["packed"]["bits_per_weight"] <= bpw
    assert_identical(load_with_both("m.h5")["norm.weight"], LAYERS["norm.weight"])


def sizes_after(layers, *options):
    save_file(layers, "in.safetensors")
    run("quantize", "in.safetensors", "m.h5", *options, "--force")
    return [tensor["bits_per_weight"] for _, tensor in sorted(described().items())]


def test_bits_go_where_they_matter():
    query, value, embedding, up, _ = sizes_after(LAYERS, "--bpw=4.5")
    assert value - query == pytest.approx(0.75, abs=0.03)
    assert query - up == pytest.approx(0.5, abs=0.03)
    assert embedding > up
    *_, lookup, head, up, _ = sizes_after(
        LAYERS | {"lm_head.weight": normal(999, 256)}, "--bpw=4.5"
    )
    assert head - lookup == pytest.approx(0.75, abs=0.03)


def test_a_rule_gives_a_size_of_its_own():
    sizes = sizes_after(LAYERS, "--bpw=3", "--rule=attn.*=6.5", "--rule=embed*=keep")
    assert sizes[:4] == pytest.approx([6.5, 6.5, 32, 3], rel=0.01)


@pytest.mark.parametrize(("bits", "values"), [(2, 3), (4, 5), (6, 7), (8, 8)])
def test_value_projections_get_one_more_plane(bits, values):
    sizes_after(LAYERS, "--bits", bits)
    loaded = qp.load_file("m.h5")
    assert [loaded[name].bits for name in list(LAYERS)[:4]] == [bits, values, bits, bits]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--bpw=9", 2, "2 to 8"),
        ("--bpw=4,5", 2, "2 to 8"),
        ("--bpw=nan", 2, "2 to 8"),
        ("--bpw=4 --bits=4", 2, "does not go with"),
        ("--bpw=4 --compress=none", 2, "needs compression"),
        ("--bpw=4 --rule=attn*=12", 1, "give 2 to 8"),
        ("--rule=attn*=4.5", 1, "a whole number"),
    ],
)
def test_the_command_refuses(options, status, message):
    save_file(LAYERS, "in.safetensors")
    result = run("quantize", "in.safetensors", "m.h5", *options.split(), status=status)
    assert message in result.stderr
