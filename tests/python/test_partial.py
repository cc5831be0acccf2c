"""Top planes, slices and mapping."""

import os
import re
from pathlib import Path

import h5py
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from safetensors.numpy import load_file

import qplanes as qp
from support import (
    assert_identical,
    assert_same_tensors,
    flip_a_bit,
    load_with_both,
    normal,
    relative_error,
    run,
    run_json,
)


@pytest.fixture
def model():
    tensors = {
        "wide": qp.quantize(normal(70, 147), 8),
        "symmetric": qp.quantize(normal(70, 64).astype(ml_dtypes.bfloat16), 6, symmetric=True),
        "narrow": qp.quantize(normal(9, 99), 2),
        "exact": qp.quantize(np.round(normal(64, 64) * 3), 8),
        "integers": qp.pack(np.arange(-99, 99)),
        "kept": normal(50),
    }
    tensors["tied"] = tensors["wide"]
    qp.save_file(tensors, "m.h5", {"key": "value"}, {"config.json": b"{}"})
    return tensors


def with_top_planes(tensors, bits):
    cut = {name: tensors[name] for name in ("wide", "symmetric", "narrow", "tied")}
    return tensors | {name: t.top_planes(min(bits, t.bits)) for name, t in cut.items()}


@pytest.mark.parametrize("bits", [1, 3, 4, 6, 8, 99])
def test_max_bits_cuts_quantized_tensors_and_no_others(model, bits):
    expected = with_top_planes(model, bits)
    assert_same_tensors(qp.load_file("m.h5", bits), expected)
    run("trim", "m.h5", "small.h5", "--max-bits", min(bits, 64))
    trimmed = load_with_both("small.h5")
    assert_same_tensors(trimmed, expected)
    assert trimmed["tied"] is trimmed["wide"]
    assert_same_tensors(qp.load_file("small.h5", 2), with_top_planes(model, min(bits, 2)))
    with qp.safe_open("small.h5") as file:
        assert (file.metadata(), file.files()) == ({"key": "value"}, {"config.json": b"{}"})


def test_export_and_show_take_max_bits(model):
    expected = model["wide"].top_planes(3).dequantize()
    run("export", "m.h5", "out.safetensors", "--max-bits=3")
    assert_identical(load_file("out.safetensors")["wide"], expected)
    shown = run_json("show", "m.h5", "wide", "69,140:", "--max-bits=3")["values"]
    assert_identical(np.float32(shown), expected[69, 140:])


def test_a_trimmed_file_is_smaller():
    qp.save_file({"w": qp.quantize(normal(999, 999), 8)}, "m.h5")
    run("trim", "m.h5", "small.h5", "--max-bits=4")
    assert os.path.getsize("small.h5") < 0.54 * os.path.getsize("m.h5")
    assert "input" in run("trim", "m.h5", "m.h5", "--max-bits=4", "--force", status=2).stderr


@pytest.mark.parametrize("levels", [None, np.arange(16.0)[::-1]])
def test_max_bits_refuses_codes_from_elsewhere(levels):
    tensor = qp.from_codes(np.arange(16), 0.5, bits=4, levels=levels)
    qp.save_file({"theirs": tensor}, "m.h5")
    with pytest.raises(ValueError, match=r"'theirs'.*without max_bits"):
        qp.load_file("m.h5", 3)
    assert "'theirs'" in run("trim", "m.h5", "out.h5", "--max-bits=3", status=1).stderr
    assert_identical(qp.load_file("m.h5", 4)["theirs"], tensor)
    with pytest.raises(ValueError, match="max_bits"):
        qp.load_file("m.h5", 0)


@pytest.mark.parametrize("freedom", [3, 5, 1000])
def test_four_planes_of_eight_are_nearly_as_good_as_four(freedom):
    weights = np.random.default_rng(1).standard_t(freedom, (512, 1024)).astype(np.float32)
    qp.save_file({"w": qp.quantize(weights, 8)}, "m.h5")
    ratio = relative_error(weights, qp.load_file("m.h5", 4)["w"]) / relative_error(
        weights, qp.quantize(weights, 4)
    )
    print(f"RMSE ratio {ratio:.3f}")
    assert ratio <= 1.2


SHAPE = 13, 5, 37
SLICED = {
    "integers": qp.pack((normal(*SHAPE) * 9).astype(np.int16)),
    "kept": normal(*SHAPE),
    "one scale": qp.quantize(normal(*SHAPE), 5, "tensor"),
}


@pytest.mark.parametrize("compression", ["lz4", "none"])
def test_any_basic_index(compression):
    qp.save_file(SLICED, "m.h5", compression=compression)

    @given(st.sampled_from(list(SLICED)), basic_indices(SHAPE, allow_newaxis=True))
    def check(name, index):
        assert_identical(file.get_slice(name)[index], np.asarray(SLICED[name])[index])

    with qp.safe_open("m.h5") as file:
        check()


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("compression", ["lz4", "none"])
@pytest.mark.parametrize(
    "index",
    [np.s_[:], np.s_[1:2], np.s_[777:2999], np.s_[-1], np.s_[5:5], np.s_[:, 64:], np.s_[9:, :96]],
)
def test_slices_of_large_tensors(index, compression, mmap):
    weights = normal(3001, 1001)
    tensors = {"w": qp.quantize(weights, 5), "kept": weights, "mask": qp.pack(weights > 2)}
    qp.save_file(tensors, "m.h5", compression=compression)
    with qp.safe_open("m.h5", mmap=mmap) as file:
        parts = {name: file.get_slice(name)[index] for name in tensors}
        narrow = file.get_slice("w", max_bits=3)[index]
    assert_same_tensors(parts, {name: tensor[index] for name, tensor in tensors.items()})
    assert_identical(narrow, tensors["w"].top_planes(3)[index])
    qp.save_file(parts, "parts.h5")
    assert_same_tensors(load_with_both("parts.h5"), parts)


def test_columns_of_a_tensor_that_takes_several_pieces():
    codes = np.resize(np.arange(251, dtype=np.uint8), (5000, 7001))
    qp.save_file({"packed": qp.pack(codes), "kept": codes}, "m.h5", compression="none")
    with qp.safe_open("m.h5") as file:
        for name in ("packed", "kept"):
            part = file.get_slice(name)[3:, 11:99]
            assert_identical(part, codes[3:, 11:99])
            part[0] = 1


def test_wrong_slices(model):
    with qp.safe_open("m.h5") as file:
        stored = file.get_slice("wide")
        assert (stored.get_shape(), stored.dtype) == ([70, 147], np.float32)
        for index in 70, (0, 0, 0), [1, 2], 1.5, True:
            with pytest.raises(IndexError):
                stored[index]
        with pytest.raises(ValueError, match="group"):
            stored[:, 5:40]


def bytes_read_by(call):
    def total():
        return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])

    before = total()
    call()
    return total() - before


@pytest.mark.parametrize("compression", ["auto", "lz4"])
@pytest.mark.parametrize(
    ("planes", "rows"), [(3, np.s_[:]), (8, np.s_[1001:1500]), (4, np.s_[7:2000]), (8, np.s_[9:10])]
)
def test_little_more_is_read_than_is_needed(planes, rows, compression):
    tensor = qp.quantize(normal(4000, 2048), 8)
    qp.save_file({"w": tensor, "other": normal(999, 999)}, "m.h5", compression=compression)
    with h5py.File("m.h5") as file:
        # A compressed chunk can only be read whole.
        chunks = file["tensors/w/planes"].chunks
        block = chunks[1] if chunks else file["tensors/w"].attrs["block_size"]
    parameter_bits = 8 * tensor.nbytes / tensor.size - 8
    needed = tensor[rows].size * (planes + parameter_bits) / 8
    parameter_planes = round(parameter_bits * 32)
    with qp.safe_open("m.h5") as file:
        read = bytes_read_by(lambda: file.get_slice("w", planes)[rows])
    print(f"{read} bytes for {needed:.0f}")
    assert needed <= read <= 1.1 * needed + 2 * block * (planes + parameter_planes)


@pytest.mark.parametrize("mmap", [False, True])
def test_a_part_is_checked_and_spared_damage_elsewhere(mmap):
    tensor = qp.quantize(normal(2000, 1024), 8)
    qp.save_file({"w": tensor}, "m.h5")
    with h5py.File("m.h5") as file:
        planes = file["tensors/w/planes"]
        in_row_1000_of_plane_2 = planes.id.get_offset() + 2 * planes.shape[1] + 1000 * 128
    flip_a_bit("m.h5", in_row_1000_of_plane_2)
    with qp.safe_open("m.h5", mmap=mmap) as file:
        assert_identical(file.get_tensor("w", 5), tensor.top_planes(5))
        assert_identical(file.get_slice("w")[:800], tensor[:800])
        for bits, index in (6, np.s_[:]), (8, np.s_[1000]), (8, np.s_[:, :32]), (8, np.s_[:1001]):
            with pytest.raises(qp.Error, match=r"'w'.*checksum"):
                file.get_slice("w", bits)[index]


def test_mapped_tensors_lie_in_the_file_and_outlive_it():
    codes = (normal(1001, 1003) * 9).astype(np.int8)
    tensors = {"codes": qp.pack(codes), "w": qp.quantize(normal(999, 999)), "kept": codes}
    qp.save_file(tensors, "m.h5", compression="none")
    loaded = {}
    assert bytes_read_by(lambda: loaded.update(qp.load_file("m.h5", mmap=True))) < 200_000
    os.remove("m.h5")
    assert_same_tensors(loaded, tensors)
    assert_identical(np.asarray(loaded["codes"] * 2 + 1, int), codes.astype(int) * 2 + 1)
    assert loaded["codes"].T.sum(1).tolist() == codes.sum(0).tolist()
    with pytest.raises(ValueError, match="read-only"):
        loaded["codes"][0] = 1


def test_writing_to_a_mapped_array_leaves_the_file():
    qp.save_file({"kept": normal(999, 999)}, "m.h5")
    qp.load_file("m.h5", mmap=True)["kept"][:] = 0
    assert_identical(qp.load_file("m.h5")["kept"], normal(999, 999))
