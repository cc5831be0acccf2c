"""Bad input gets a message with the file, tensor and cause, and changes no file."""

import json
import os
import pickle
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from support import normal, run, write_raw_safetensors

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 548105171\n"


def assert_refused(source, *words, options=()):
    Path("old.h5").write_text("old")
    before = sorted(os.listdir())
    for output in "old.h5", "new.h5":
        result = run("quantize", source, output, "--force", *options, status=1)
        for word in (source, *words):
            assert word in result.stderr
        assert not result.stdout
    assert (sorted(os.listdir()), Path("old.h5").read_text()) == (before, "old")


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinite")])
def test_weights_that_are_not_finite(value, word):
    bad = normal(100, 99)
    bad[17, 5] = value
    save_file({"a": normal(100, 99), "z": bad}, "in.safetensors")
    assert_refused("in.safetensors", "tensor 'z'", "[17, 5]", word)
    run("quantize", "in.safetensors", "m.h5", "--rule", "z=keep")


def test_a_rule_that_matches_nothing():
    save_file({"lm_head.weight": normal(100, 99)}, "in.safetensors")
    assert_refused("in.safetensors", "'lm_head': matches no", options=["--rule", "lm_head=keep"])


CODES, SCALES = np.zeros((64, 64), np.int32), np.ones((2, 64), np.float16)
FP8 = CODES.astype(ml_dtypes.float8_e4m3fn)


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ({"l.qweight": CODES, "l.scales": SCALES}, ["'l.qweight'", "GPTQ or AWQ"]),
        ({"l.g_idx": CODES[0]}, ["'l.g_idx'", "GPTQ"]),
        ({"l.weight": FP8, "l.weight_scale_inv": SCALES}, ["'l.weight'", "FP8", "scale_inv"]),
        ({"l.weight": FP8, "l.scale_weight": SCALES[0, :1]}, ["'l.weight'", "FP8"]),
        ({"l.weight": CODES.view("u4"), "l.scales": SCALES}, ["'l.weight'", "l.scales"]),
        ({"l.up_blocks": CODES.view("u1"), "l.up_scales": CODES.view("u1")}, ["l.up_scales"]),
        ({"l.weight.quant_state.bitsandbytes__nf4": CODES[0]}, ["bitsandbytes"]),
        ({"l.weight_packed": CODES}, ["compressed-tensors"]),
    ],
)
def test_a_checkpoint_that_is_already_quantized(tensors, words):
    save_file({"embed.weight": normal(99, 99), **tensors}, "in.safetensors")
    assert_refused("in.safetensors", "already quantized", *words)


def test_a_config_that_says_it_is_quantized():
    Path("model").mkdir()
    save_file({"w": normal(99, 99)}, "model/model.safetensors")
    Path("model/config.json").write_text('{"quantization_config": {"quant_method": "awq"}}')
    assert_refused("model", "already quantized", "awq")


def test_plain_models_with_similar_names_are_not_refused():
    tensors = {"attn.logit_scale": SCALES, "attn.relative_index": CODES, "attn.q_weight": SCALES}
    save_file(tensors, "in.safetensors")
    run("quantize", "in.safetensors", "m.h5")


def test_pickles():
    Path("model").mkdir()
    Path("model/pytorch_model.bin").write_bytes(pickle.dumps({"w": [1.0]}, protocol=2))
    with zipfile.ZipFile("model.pt", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    for source in "model", "model/pytorch_model.bin", "model.pt":
        assert_refused(source, "pickled", "qp.torch.save_file")


@pytest.mark.parametrize(
    ("length", "words"),
    [(-1, ["'w'", "truncated"]), (20, ["truncated"]), (5, ["truncated"]), (0, ["empty"])],
)
def test_a_truncated_safetensors_file(length, words):
    save_file({"w": normal(99, 99)}, "in.safetensors")
    Path("in.safetensors").write_bytes(Path("in.safetensors").read_bytes()[:length])
    assert_refused("in.safetensors", *words)


def entry(begin, end, shape=(2,), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ({"a": entry(0, 8), "b": entry(4, 12)}, ["'a'", "'b'", "overlap"]),
        ({"a": entry(0, 8), "b": entry(0, 8)}, ["overlap"]),
        ({"a": entry(4, 12)}, ["belong to no tensor"]),
        ({"a": entry(0, 12)}, ["'a'", "8 bytes of its shape"]),
        ({"a": entry(-8, 0)}, ["'a'", "offsets"]),
        ({"a": entry(0, 12, [2**40, 2**40])}, ["'a'", "shape"]),
        ({"a": entry(0, 12, [-3, -1])}, ["'a'", "shape"]),
        ({"a": entry(0, 12, [3] + [1] * 32)}, ["'a'", "32"]),
        ({"a": entry(0, 8, [1], "C64")}, ["'a'", "C64"]),
        ({"a": {"dtype": "F32"}}, ["'a'", "data_offsets"]),
        ({"__metadata__": {"step": 1}}, ["strings"]),
        (b'{"a": 1, "a": 2}', ["duplicate"]),
        (b'{"\xff": 1}', ["not valid JSON"]),
    ],
)
def test_a_wrong_safetensors_header(header, words):
    write_raw_safetensors("in.safetensors", header, bytes(12))
    assert_refused("in.safetensors", *words)


@pytest.mark.parametrize(
    ("weight_map", "words"),
    [
        ({"a": "one.safetensors", "b": "two.safetensors"}, ["'b'", "two.safetensors", "No such"]),
        ({"a": "one.safetensors", "b": "one.safetensors"}, ["'b' is not in its shard"]),
        ({"a": "one.safetensors", "b": "repeat.safetensors"}, ["repeats 'a'"]),
        ({"a": "../model/one.safetensors"}, ["'a'", "inside the folder"]),
        ({"a": "model.safetensors.index.json"}, ["unknown format"]),
        (None, ["weight_map"]),
    ],
)
def test_a_wrong_shard_index(weight_map, words):
    Path("model").mkdir()
    for name in "one", "repeat":
        save_file({"a": normal(9)}, f"model/{name}.safetensors")
    Path("model/model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    assert_refused("model", *words)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_shard_index_with_a_byte_order_mark(encoding):
    Path("index.json").write_text('{"weight_map": {}}', encoding)
    assert_refused("index.json", "byte order mark")


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ([], ["no .safetensors"]),
        (["model-00001-of-00002.safetensors"], ["index.json"]),
        (["a.safetensors", "b.safetensors"], ["name one"]),
    ],
)
def test_a_folder_without_clear_weights(names, words):
    Path("model").mkdir()
    for name in names:
        save_file({}, f"model/{name}")
    assert_refused("model", *words)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.model"])
def test_a_git_lfs_pointer(name):
    Path("model").mkdir()
    save_file({}, "model/model.safetensors")
    Path("model", name).write_text(LFS_POINTER)
    assert_refused("model", name, "git lfs pull")


@pytest.mark.parametrize(
    ("array", "word"),
    [
        (np.array([{}]), "|O"),
        (np.ones(2, np.complex64), "<c8"),
        (np.array(["text"]), "<U4"),
        (np.ones(2, "f4,i4"), "record"),
    ],
)
def test_numpy_types_that_are_not_numbers(array, word):
    np.savez("in.npz", ok=np.ones(2), odd=array)
    assert_refused("in.npz", "tensor 'odd'", word)


def test_damaged_numpy_files():
    np.save("in.npy", normal(99, 99))
    os.truncate("in.npy", 999)
    assert_refused("in.npy", "truncated")
    for name, values in ("weights", normal(99, 99)), ("kept", normal(999)):
        np.savez("in.npz", **{name: values})
        contents = bytearray(Path("in.npz").read_bytes())
        contents[1000] ^= 1
        Path("in.npz").write_bytes(contents)
        assert_refused("in.npz", f"'{name}'", "CRC")
    os.truncate("in.npz", 999)
    assert_refused("in.npz", "truncated")


def test_things_that_are_not_models():
    assert_refused("absent", "No such file")
    Path("page.safetensors").write_text("<!DOCTYPE html><html>")
    assert_refused("page.safetensors", "unknown format")
    os.mkfifo("pipe")
    assert_refused("pipe", "not a regular file")
