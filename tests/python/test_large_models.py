"""Streaming, updates and shards."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.numpy

import qplanes as qp
import qplanes_reader
from support import (
    assert_identical,
    assert_same_tensors,
    flip_a_bit,
    folder_contents,
    load_with_both,
    normal,
    run,
    run_json,
)


class Source:
    """An array that can only be sliced, and notes the largest slice."""

    def __init__(self, array, change=lambda part, reads: part):
        self.array, self.shape, self.change = array, array.shape, change
        self.largest = self.reads = 0

    def __getitem__(self, index):
        part = self.array[index]
        self.largest, self.reads = max(self.largest, part.nbytes), self.reads + 1
        return self.change(part, self.reads)


@pytest.mark.parametrize("shape", [(2500, 4001), (2, 5_000_001), (9_000_001,), (7, 3), (0, 4)])
def test_streaming_gives_the_file_that_whole_arrays_do(shape):
    weights = normal(*shape)
    integers = (weights * 5).astype(np.int32)
    qp.save_file({"q": qp.quantize(weights, 3), "p": qp.pack(integers), "k": weights}, "whole.h5")
    sources = Source(weights), Source(integers)
    with qp.Writer("streamed.h5") as writer:
        writer.quantize("q", sources[0], 3)
        writer.pack("p", sources[1])
        writer.add("k", sources[0])
    assert Path("streamed.h5").read_bytes() == Path("whole.h5").read_bytes()
    assert max(source.largest for source in sources) < 25e6


def test_a_result_too_large_to_hold():
    weights = np.resize(normal(999_983).astype(np.float16), (6000, 4000))
    with qp.Writer("m.h5") as writer:
        writer.quantize("w", weights, 12)
    assert_identical(qp.load_file("m.h5")["w"], qp.quantize(weights, 12))


def test_sources_from_other_libraries():
    weights = normal(300, 147)
    safetensors.numpy.save_file({"w": weights}, "in.safetensors")
    qp.save_file({"w": weights}, "kept.h5")
    np.save("w.npy", weights)
    with (
        h5py.File("in.h5", "w") as hdf5,
        safetensors.safe_open("in.safetensors", "np") as safe,
        qp.safe_open("kept.h5") as ours,
        qp.Writer("m.h5") as writer,
    ):
        sources = (
            hdf5.create_dataset("w", data=weights.astype(">f4"), compression="gzip"),
            safe.get_slice("w"),
            ours.get_slice("w"),
            np.load("w.npy", "r"),
        )
        for number, source in enumerate(sources):
            writer.quantize(f"quantized {number}", source)
            writer.add(f"kept {number}", source)
    for name, tensor in load_with_both("m.h5").items():
        assert_identical(tensor, weights if "kept" in name else qp.quantize(weights))


def fail_late(part, reads):
    if reads > 2:
        raise ConnectionError("the source went away")
    return part


@pytest.mark.parametrize("method", ["add", "quantize"])
@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (fail_late, ConnectionError, "went away"),
        (lambda part, reads: part[: 1 if reads > 1 else None], ValueError, "shape"),
        (lambda part, reads: part.astype(float) if reads > 1 else part, ValueError, "wrong type"),
    ],
)
def test_a_faulty_source_leaves_no_file(method, change, error, words):
    with pytest.raises(error, match=words), qp.Writer("m.h5") as writer:
        getattr(writer, method)("w", Source(normal(2500, 4001), change))
    assert not os.listdir()


def test_a_source_that_changes_between_passes():
    with pytest.raises(Exception, match="changed"), qp.Writer("m.h5") as writer:
        writer.add("w", Source(normal(2500, 4001), lambda part, reads: part + reads))
    assert not os.listdir()


def layers(seed=0, count=12):
    tensors = {f"layer/{i}": qp.quantize(normal(200, 300, seed=seed + i)) for i in range(count)}
    return tensors | {"bias": normal(9, seed=seed), "tied": tensors["layer/0"]}


def save(tensors, max_shard_size):
    qp.save_file(tensors, "m.h5", {"a": "b"}, {"c.json": b"{}"}, max_shard_size=max_shard_size)


def shards():
    return sorted(Path().glob("m-*.h5"))


@pytest.mark.parametrize("max_shard_size", [None, "120KB"])
def test_an_update_keeps_the_rest_in_its_place(max_shard_size):
    old = layers()
    save(old, max_shard_size)
    changes = {"new": qp.pack([1, 2]), "layer/5": normal(3)}
    qp.update_file("m.h5", changes, ["layer/6"], metadata={"d": "e"}, files={"c.json": b"[]"})
    del old["layer/6"]
    loaded = load_with_both("m.h5")
    assert_same_tensors(loaded, old | changes)
    assert loaded["tied"] is loaded["layer/0"]
    with qp.safe_open("m.h5") as file:
        assert (file.metadata(), file.files()) == ({"a": "b", "d": "e"}, {"c.json": b"[]"})
    assert len(shards()) == len(run_json("info", "m.h5")["shards"])


@pytest.mark.parametrize("max_shard_size", [None, "120KB"])
@pytest.mark.parametrize("name", ["layer/0", "tied"])
@pytest.mark.parametrize("removes", [False, True])
def test_changing_one_name_of_a_tie_leaves_the_other(name, removes, max_shard_size):
    expected = layers() | {name: normal(2)}
    save(layers(), max_shard_size)
    if removes:
        del expected[name]
    qp.update_file("m.h5", {} if removes else {name: normal(2)}, [name] * removes)
    assert_same_tensors(load_with_both("m.h5"), expected)


@pytest.mark.parametrize("max_shard_size", [None, "120KB"])
def test_an_update_ties_to_an_old_tensor(max_shard_size):
    save(layers(), max_shard_size)
    with qp.Writer("m.h5", update=True) as writer:
        writer.tie("layer/1", "layer/9")
        writer.tie("third", "tied")
    loaded = load_with_both("m.h5")
    assert loaded["layer/1"] is loaded["layer/9"]
    assert loaded["third"] is loaded["tied"] is loaded["layer/0"]
    assert_identical(loaded["layer/1"], layers()["layer/9"])


def test_an_update_rewrites_only_the_shards_that_change():
    save(layers(), "120KB")
    before = {path: path.stat().st_ino for path in shards()}
    qp.update_file("m.h5", {"layer/5": normal(3)})
    after = {path: path.stat().st_ino for path in shards()}
    assert len(before.items() - after.items()) == 1


def test_an_update_keeps_compression_and_extensions():
    qp.save_file({"w": qp.quantize(normal(99, 99))}, "m.h5", compression="lz4")
    with h5py.File("m.h5", "r+") as file:
        file["tensors/w"].attrs["x_note"] = "mine"
        file["tensors/w/x_extra"] = [1, 2]
    qp.update_file("m.h5", {"b": normal(2)})
    with h5py.File("m.h5") as file:
        group = file["tensors/w"]
        assert (group.attrs["x_note"], group["x_extra"][()].tolist()) == ("mine", [1, 2])
        assert "32004" in group["planes"]._filters


def test_a_failed_update_changes_nothing():
    save(layers(), None)
    with h5py.File("m.h5") as file:
        position = file["tensors/layer%2F3/planes"].id.get_offset()
    flip_a_bit("m.h5", position)
    before = folder_contents()
    with pytest.raises(KeyError, match="absent"):
        qp.update_file("m.h5", remove="absent")
    with pytest.raises(qp.Error, match=r"'layer/3'.*checksum"):
        qp.update_file("m.h5", remove="bias")
    assert folder_contents() == before
    qp.update_file("m.h5", remove="layer/3")
    run("verify", "m.h5")


def test_an_update_does_not_undo_another():
    save(layers(), None)
    with pytest.raises(OSError, match="replaced"), qp.Writer("m.h5", update=True):
        qp.update_file("m.h5", {"theirs": normal(2)})
    assert "theirs" in qp.load_file("m.h5")


@pytest.mark.parametrize(("size", "limit"), [("120KB", 120_000), ("0.25 MiB", 2**18), (1, 1)])
def test_shards_keep_to_their_size_and_stand_alone(size, limit):
    tensors = layers() | {f"small {i}": qp.pack([i]) for i in range(150)}
    save(tensors, size)
    loaded = load_with_both("m.h5")
    assert_same_tensors(loaded, tensors)
    assert loaded["tied"] is loaded["layer/0"]
    alone = {}
    for path in shards():
        own = load_with_both(path)
        assert len(own) == 1 or path.stat().st_size <= limit
        alone |= own
    del tensors["tied"]
    assert_same_tensors(alone, tensors)


@pytest.mark.parametrize("size", ["", "5 parsecs", "-1", 0, "1e9"])
def test_wrong_shard_sizes(size):
    with pytest.raises(ValueError, match="size"):
        save({}, size)
    run("pack", "in.npy", "m.h5", f"--max-shard-size={size}", status=2)


def test_every_subcommand_takes_a_set_as_one_model():
    weights = {f"{i}.weight": normal(200, 300, seed=i) for i in range(9)}
    safetensors.numpy.save_file(weights, "in.safetensors")
    outputs = []
    for name, options in ("one", []), ("m", ["--max-shard-size=150KB"]):
        run("quantize", "in.safetensors", f"{name}.h5", "--bits=6", *options)
        run("verify", f"{name}.h5")
        run("export", f"{name}.h5", f"{name}.safetensors")
        run("trim", f"{name}.h5", f"trimmed-{name}.h5", "--max-bits=3")
        outputs += [
            (
                run_json("info", f"{name}.h5")["tensors"],
                run_json("show", f"{name}.h5", "8.weight", "199"),
                Path(f"{name}.safetensors").read_bytes(),
                Path(f"trimmed-{name}.h5").read_bytes(),
            )
        ]
    assert outputs[0] == outputs[1]
    assert len(shards()) == 5
    assert "input" in run("trim", "m.h5", shards()[0], "--max-bits=3", "--force", status=2).stderr


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.unlink(), "missing"),
        (lambda path: shutil.copy(shards()[0], path), "does not match"),
        (lambda path: qp.update_file(path, {"x": normal(1)}), "does not match"),
        (lambda path: os.truncate(path, 999), "damaged"),
    ],
)
def test_a_wrong_shard_is_named_and_the_others_can_be_read(spoil, words):
    tensors = layers()
    save(tensors, "120KB")
    shard = shards()[1]
    lost = list(qp.load_file(shard))
    spoil(shard)
    with pytest.raises(qp.Error, match=f"{shard}.*{words}"):
        qp.safe_open("m.h5")
    with pytest.raises((OSError, ValueError)):
        qplanes_reader.load_file("m.h5")
    for words in ("info",), ("show", "bias"), ("export", "out"), ("trim", "o.h5", "--max-bits=2"):
        assert shard.name in run(words[0], "m.h5", *words[1:], status=1).stderr
    problems = run_json("verify", "m.h5", status=1)["problems"]
    assert {problem["name"] for problem in problems} == {*lost, shard.name}
    with qp.safe_open("m.h5", salvage=True) as file:
        for name in tensors.keys() - lost:
            assert_identical(file.get_tensor(name), tensors[name])
        with pytest.raises(qp.Error, match="shard"):
            file.get_tensor(lost[0])


@pytest.mark.parametrize("max_shard_size", [None, "120KB", "200KB"])
def test_replacing_a_set_removes_its_shards_and_no_others(max_shard_size):
    qp.save_file(layers(), "m-2.h5", max_shard_size="120KB")
    others = set(os.listdir())
    save(layers(), "120KB")
    with qp.safe_open("m.h5") as old:
        save(layers(5), max_shard_size)
        assert_identical(old.get_tensor("layer/9"), layers()["layer/9"])
    listed = set(run_json("info", "m.h5")["shards"])
    assert set(os.listdir()) == others | listed | {"m.h5"}
    assert_same_tensors(qp.load_file("m.h5"), layers(5))


def test_replacing_a_copy_of_an_index_spares_the_original():
    save(layers(), "120KB")
    shutil.copy("m.h5", "copy.h5")
    qp.save_file({}, "copy.h5")
    assert_same_tensors(qp.load_file("m.h5"), layers())


def test_a_set_opens_through_links():
    save(layers(), "120KB")
    Path("blobs").mkdir()
    Path("snapshot").mkdir()
    Path("blobs/link.h5").symlink_to("../m.h5")
    assert_same_tensors(qp.load_file("blobs/link.h5"), layers())
    # As in the Hugging Face cache.
    for number, path in enumerate(Path().glob("*.h5")):
        Path("snapshot", path).symlink_to(path.rename(f"blobs/{number}").absolute())
    assert_same_tensors(load_with_both("snapshot/m.h5"), layers())
