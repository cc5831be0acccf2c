import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest

import qplanes as qp
from support import FLOAT8S, FLOATS, INTEGERS, assert_identical, normal, round_trip

SHAPES = [(), (0,), (3, 0, 2), (0, 40), (1,), (1, 77), (2, 3, 1, 4, 5), (1,) * 31 + (9,)]
COMPRESSIONS = ["auto", "lz4", "none"]


def assert_saved_exactly(tensors, **options):
    loaded = round_trip(tensors, **options)
    assert list(loaded) == list(tensors)
    for name, tensor in tensors.items():
        assert type(loaded[name]) is type(tensor)
        assert_identical(loaded[name], tensor)
        if isinstance(tensor, qp.QTensor):
            assert_identical(loaded[name].unpack(), tensor.unpack())
            assert (repr(loaded[name]), loaded[name].quality) == (repr(tensor), tensor.quality)
            assert loaded[name].source_dtype == tensor.source_dtype


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_every_shape(shape, compression):
    values = np.asarray(normal(*shape))
    tensors = {"kept": values, "packed": qp.pack(values > 0), "quantized": qp.quantize(values)}
    tensors["grouped"] = qp.quantize(normal(9, 99))[4:4]
    assert_saved_exactly(tensors, compression=compression)


def test_a_file_with_no_tensors():
    assert round_trip({}) == {}


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_kept_tensors_keep_their_bits(compression):
    noise = np.random.default_rng(0).integers(256, size=(50, 8 * 403), dtype=np.uint8)
    noise[::2] = 255
    tensors = {str(dtype): noise.view(dtype) for dtype in FLOATS + INTEGERS + FLOAT8S}
    assert_saved_exactly(tensors | {"bool": noise > 99}, compression=compression)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_every_kind_of_packed_tensor(compression):
    values, random = normal(61, 147), np.random.default_rng(0)
    tensors = {}
    for bits in range(1, 17):
        group_size, dtype = [32, "row", "tensor", 5, 32][bits % 5], FLOATS[bits % 4]
        tensor = qp.quantize(values.astype(dtype), bits, group_size, symmetric=bits % 3 == 0)
        tensors |= {f"q{bits}": tensor, f"rows{bits}": tensor[3:50]}
        if tensor.levels is None:
            tensors[f"top{bits}"] = tensor.top_planes(-(-bits // 2))
    for bits in range(1, 65):
        codes = random.integers(2**64, size=77, dtype=np.uint64)
        tensors[f"u{bits}"] = qp.pack(codes >> np.uint64(64 - bits), bits)[bits % 8 :]
        tensors[f"i{bits}"] = qp.pack(codes.view(np.int64) >> 64 - bits, bits, True)
        tensors[f"top of i{bits}"] = tensors[f"i{bits}"].top_planes(-(-bits // 3))
    tensors |= {"offset": qp.quantize(values + 50), "exact": qp.quantize(np.sign(values))}
    tensors["zero points"] = qp.from_codes(values > 0, normal(61), zero_point=np.arange(61))
    assert_saved_exactly(tensors, compression=compression)


def test_strided_and_big_endian_arrays():
    values = normal(700, 3, 2100)
    tensors = {"f": np.asfortranarray(values), "s": values[::-3, :, ::2], "b": values.astype(">f4")}
    for compression in "lz4", "none":
        for name, array in round_trip(tensors, compression=compression).items():
            assert_identical(array, np.array(tensors[name], "<f4", order="C"))


def test_names():
    names = ["conv1/conv", "conv1", "conv1%2Fconv", "/", "", "%", ".", "..", " a ", "-", "x_"]
    names += ["n" * 300, "n" * 100_000, "重み.é.🙂", "tab\tline\n\x1b[0m\x7f\u2028"]
    metadata = dict(zip(names, reversed(names), strict=True))
    tensors = {name: np.array(position) for position, name in enumerate(names)}
    assert_saved_exactly(tensors, metadata=metadata)


def test_large_metadata_and_files():
    metadata = {"big": "é" * 2**19, "nul": "a\0b\0"} | {f"k{i}": "v" * 99 for i in range(2000)}
    files = {"tokenizer.json": b"ab" * 2**20, "1_Pooling/config.json": b"", "text": "é"}
    round_trip({}, metadata=metadata, files=files)
    with qp.safe_open("round-trip.h5") as file:
        assert list(file.metadata().items()) == list(metadata.items())
        assert file.files() == files | {"text": "é".encode()}


def test_two_names_for_one_tensor():
    array, tensor = normal(100, 100), qp.quantize(normal(300, 300))
    loaded = round_trip({"a": array, "q": tensor, "b": array[:], "r": tensor, "t": array.T})
    assert loaded["a"] is loaded["b"]
    assert loaded["q"] is loaded["r"]
    assert_identical(loaded["t"], array.T)
    assert os.path.getsize("round-trip.h5") < 2 * array.nbytes + tensor.nbytes + 10_000


def test_equal_tensors_are_stored_once_and_load_apart():
    array = normal(600, 600)
    other = array.copy()
    other[-1, -1] = 0
    loaded = round_trip({"a": array, "b": array.copy(), "c": other})
    assert not np.shares_memory(loaded["a"], loaded["b"])
    assert_identical(loaded["c"], other)
    assert os.path.getsize("round-trip.h5") < 2.1 * array.nbytes


@pytest.mark.parametrize("size", [2**20, 2**20 + 1, 2**24 + 12345])
def test_a_sparse_mask_shrinks_tenfold(size):
    mask = np.zeros(size, bool)
    mask[np.random.default_rng(0).choice(size, size // 1000, replace=False)] = True
    assert_saved_exactly({"mask": qp.pack(mask)})
    assert os.path.getsize("round-trip.h5") <= size / 8 / 10


@pytest.mark.parametrize(
    ("compression", "expected"), [("auto", {"spare"}), ("lz4", {"dense", "spare"}), ("none", set())]
)
def test_lz4_is_used_where_it_pays_or_as_told(compression, expected):
    dense = qp.quantize(normal(512, 512))
    round_trip({"dense": dense, "spare": qp.pack(dense.unpack(), 8)}, compression=compression)
    with h5py.File("round-trip.h5") as file:
        planes = {name: group["planes"] for name, group in file["tensors"].items()}
        assert {name for name in planes if "32004" in planes[name]._filters} == expected
        assert {name for name in planes if planes[name].chunks} == expected


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"tensors": {"ok": np.ones(2), "z": np.ones(2, complex)}}, TypeError, "m.h5: tensor 'z'"),
        ({"tensors": {"d": {"nested": 1}}}, TypeError, "'d': dict"),
        ({"tensors": {1: np.ones(2)}}, TypeError, "not a string"),
        ({"tensors": {"a\0b": np.ones(2)}}, ValueError, "null"),
        ({"tensors": {}, "metadata": {"step": 5}}, TypeError, "'step'.*int"),
        ({"tensors": {}, "files": {"../x": b""}}, ValueError, "inside a folder"),
        ({"tensors": {}, "files": {"/x": b""}}, ValueError, "inside a folder"),
        ({"tensors": {}, "compression": "zip"}, ValueError, "zip"),
    ],
)
def test_a_failed_save_leaves_the_old_file(arguments, error, words):
    Path("m.h5").write_text("old")
    with pytest.raises(error, match=words):
        qp.save_file(path="m.h5", **arguments)
    assert os.listdir() == ["m.h5"]
    assert Path("m.h5").read_text() == "old"


def test_the_writer_shows_its_file_only_at_the_end():
    buffer = np.zeros(3)
    with qp.Writer("m.h5") as writer:
        writer.add("a", buffer)
        buffer += 1
        writer.add("b", buffer)
        writer.tie("c", "a")
        assert not os.path.exists("m.h5")
    assert [array[0] for array in qp.load_file("m.h5").values()] == [0, 1, 0]
    with pytest.raises(ValueError, match="closed"):
        writer.add("d", buffer)


def test_a_save_keeps_links_and_permissions():
    Path("real.h5").touch(0o640)
    Path("link.h5").symlink_to("real.h5")
    qp.save_file({"a": np.ones(1)}, "link.h5")
    assert Path("link.h5").is_symlink()
    assert Path("real.h5").stat().st_mode & 0o777 == 0o640
    assert list(qp.load_file("real.h5")) == ["a"]


def test_an_open_file_survives_being_replaced():
    qp.save_file({"a": np.ones(1)}, "m.h5")
    with qp.safe_open("m.h5") as old:
        qp.save_file({"a": np.zeros(2)}, "m.h5")
        assert (old.get_shape("a"), old.get_tensor("a").tolist()) == ((1,), [1])
        assert qp.load_file("m.h5")["a"].tolist() == [0, 0]


def test_threads_share_an_open_file():
    tensors = {str(i): qp.pack(normal(2000, 2000, seed=i) > i) for i in range(4)}
    qp.save_file(tensors, "m.h5")
    with qp.safe_open("m.h5") as file, ThreadPoolExecutor(4) as pool:
        names = file.keys() * 5
        for name, loaded in zip(names, pool.map(file.get_tensor, names), strict=True):
            assert loaded.to_caffe2() == tensors[name].to_caffe2()


def test_missing_things():
    with pytest.raises(FileNotFoundError, match=r"absent\.h5"):
        qp.load_file("absent.h5")
    with pytest.raises(FileNotFoundError, match=r"absent/m\.h5"):
        qp.save_file({}, "absent/m.h5")
    with pytest.raises(IsADirectoryError):
        qp.save_file({}, ".")
    qp.save_file({}, b"caf\xe9.h5")
    with qp.safe_open(b"caf\xe9.h5") as file, pytest.raises(KeyError, match="'w'"):
        file.get_tensor("w")
    with pytest.raises(ValueError, match="closed"):
        file.metadata()
