"""GGUF in and out, held against the gguf package."""

import re
import struct
from pathlib import Path

import gguf
import numpy as np
import pytest
import safetensors.numpy
from gguf import GGMLQuantizationType as Type

import qplanes as qp
from gguf_files import KEPT, random_blocks, write
from support import assert_identical, load_with_both, normal, run, run_json

PLAIN = {"F32", "F16", "BF16", "F64", "I8", "I16", "I32", "I64"}


def assert_comes_back(*options):
    run("import", "in.gguf", "m.h5", *options)
    run("export", "m.h5", "out.gguf")
    assert Path("out.gguf").read_bytes() == Path("in.gguf").read_bytes()


@pytest.mark.parametrize("name", KEPT)
def test_values_are_the_same_bits_and_the_file_comes_back(name):
    shapes = (256,), (3, 5, 512), (1500, 768)
    tensors = {str(shape): random_blocks(name, *shape) for shape in shapes}
    write(tensors)
    assert_comes_back()
    loaded = load_with_both("m.h5")
    for key, blocks in tensors.items():
        assert_identical(loaded[key], gguf.dequantize(*blocks))
    assert Path("m.h5").stat().st_size < Path("in.gguf").stat().st_size + 25_000
    assert run_json("diff", "in.gguf", "m.h5")["differing"] == 0


def describe(writer):
    writer.add_custom_alignment(64)
    writer.add_string("name", "café")
    writer.add_key_value("empty", "", gguf.GGUFValueType.STRING)
    writer.add_int8("negative", -3)
    writer.add_uint64("large", 2**64 - 1)
    writer.add_float32("half", 0.5)
    writer.add_bool("flag", True)
    writer.add_array("tokens", [f"token {i}" for i in range(30_000)])
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_key_value("bytes", b"\xff", gguf.GGUFValueType.STRING)


@pytest.mark.parametrize("options", [[], ["--max-shard-size=9KB", "--compress=lz4"]])
def test_metadata_and_plain_tensors(options):
    plain = {kind: (normal(3, 7) * 9).astype(kind) for kind in ("f2", "f4", "f8", "i1", "i4", "i8")}
    halves = gguf.quantize(normal(2, 32), Type.BF16), Type.BF16
    empty = np.zeros((0, 144), np.uint8), Type.Q4_K
    write(
        plain | {"bf16": halves, "empty": empty, "w": random_blocks("Q4_K", 9, 256)},
        prepare=describe,
    )
    assert_comes_back(*options)
    loaded = load_with_both("m.h5")
    for name, array in plain.items():
        assert_identical(loaded[name], array)
    assert_identical(loaded["bf16"].astype(np.float32), gguf.dequantize(*halves))
    with qp.safe_open("m.h5") as file:
        assert file.metadata() == {
            **{"general.architecture": "llama", "general.alignment": "64", "name": "café"},
            **{"negative": "-3", "large": str(2**64 - 1), "half": "0.5", "flag": "true"},
            "empty": "",
        }


def test_a_vocabulary_without_tensors_or_padding():
    write({})
    Path("in.gguf").write_bytes(Path("in.gguf").read_bytes().rstrip(b"\0"))
    assert_comes_back()


def test_quantize_takes_floats_and_refuses_codes():
    weights = normal(99, 256).astype(np.float16)
    write({"blk.0.attn_q.weight": weights, "blk.0.attn_norm.weight": normal(256)})
    run("quantize", "in.gguf", "m.h5")
    assert_identical(qp.load_file("m.h5")["blk.0.attn_q.weight"], qp.quantize(weights))
    assert "no longer float16" in run("export", "m.h5", "out.gguf", status=1).stderr
    write({"w": random_blocks("Q6_K", 99, 256)})
    message = run("quantize", "in.gguf", "again.h5", status=1).stderr
    assert all(word in message for word in ("'w'", "Q6_K", "qplanes import"))


@pytest.mark.parametrize("name", sorted({kind.name for kind in Type} - {*KEPT, *PLAIN}))
def test_other_types_are_refused_by_name(name):
    write({"w": (np.zeros((2, gguf.GGML_QUANT_SIZES[Type[name]][1]), np.uint8), Type[name])})
    assert f"'w': qplanes cannot keep its type, {name}," in refusal()


def refusal():
    message = run("import", "in.gguf", "m.h5", status=1).stderr
    assert not Path("m.h5").exists()
    assert "in.gguf" in message
    return message


@pytest.mark.parametrize(
    ("name", "start", "words"),
    [("Q4_0", b"\0\x7c", "infinite"), ("Q4_K", b"\0\0\1\xfe", "NaN"), ("MXFP4", b"\xff", "large")],
)
def test_scales_that_are_not_finite(name, start, words):
    blocks, kind = random_blocks(name, 2, 256)
    blocks[1, : len(start)] = list(start)
    write({"w": (blocks, kind)})
    assert words in refusal()


def put(place, form, value):
    """`place` counts from the start, or from the end of some bytes."""

    def edit(contents):
        at = (
            place if isinstance(place, int) else contents.index(place[0]) + len(place[0]) + place[1]
        )
        struct.pack_into(form, contents, at, value)
        return contents

    return edit


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (put(4, "<I", 1), "version 1"),
        (put(4, ">I", 3), "big-endian"),
        (put(8, "<Q", 2**63), "promises more"),
        (put(16, "<Q", 2**63), "promises more"),
        (put(24, "<Q", 2**40), "promises more"),
        (put((b"list", 8), "<Q", 2**62), "'list'.*promises more"),
        (put((b"list", 4), "<I", 13), "'list'.*unknown"),
        (put((b"alignment", 4), "<I", 0), "power of two"),
        (put((b"split.count", 4), "<H", 2), "--merge"),
        (put((b"weight", -1), "B", 255), "not UTF-8"),
        (put((b"weight", 0), "<I", 99), "99 axes"),
        (put((b"weight", 4), "<Q", 255), "whole blocks"),
        (put((b"weight", 12), "<Q", 2**63), "too large"),
        (put((b"weight", 12), "<Q", 2**40), "truncated before the end of 'weight'"),
        (put((b"weight", 20), "<I", 4), "type 4 is unknown"),
        (put((b"weight", 24), "<Q", 32), "not where"),
        (lambda contents: contents[:-99], "truncated"),
        (lambda contents: contents[:50], "truncated"),
        (lambda contents: contents + b"more", "4 bytes follow"),
    ],
)
def test_a_damaged_file(edit, words):
    def prepare(writer):
        writer.add_array("list", [1, 2])
        writer.add_custom_alignment(32)
        writer.add_uint16("split.count", 0)

    write({"weight": random_blocks("Q4_K", 2, 256)}, prepare=prepare)
    Path("in.gguf").write_bytes(edit(bytearray(Path("in.gguf").read_bytes())))
    assert re.search(words, refusal())


def with_bias(tensor, bias):
    tensor.bias = bias
    return tensor


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda w: {"tensors": {"w": qp.quantize(normal(99, 256))}}, "form of Q4_K"),
        (lambda w: {"tensors": {"w": with_bias(w, 1.0)}}, "form of Q4_K"),
        (lambda w: {"tensors": {"w": w.top_planes(3)}}, "form of Q4_K"),
        (lambda w: {"tensors": {"w": w[1:]}}, "no longer Q4_K"),
        (lambda w: {"tensors": {"w": w.dequantize()}}, "no longer Q4_K"),
        (lambda w: {"tensors": {"more": normal(1)}}, "2 tensors"),
        (lambda w: {"tensors": {"renamed": w}, "remove": "w"}, "removed"),
        (lambda w: {"metadata": {"general.architecture": "other"}}, "changed"),
    ],
)
def test_export_refuses_a_model_that_no_longer_fits(change, words):
    write({"w": random_blocks("Q4_K", 99, 256)})
    run("import", "in.gguf", "m.h5")
    qp.update_file("m.h5", **change(qp.load_file("m.h5")["w"]))
    assert words in run("export", "m.h5", "out.gguf", status=1).stderr
    assert not Path("out.gguf").exists()


def test_export_carries_changed_values_of_the_same_form():
    blocks = random_blocks("Q3_K", 9, 256)
    write({"w": blocks})
    run("import", "in.gguf", "m.h5")
    weights = qp.load_file("m.h5")["w"]
    weights.codes[0] = 5
    qp.update_file("m.h5", {"w": weights})
    run("export", "m.h5", "out.gguf")
    assert_identical(
        gguf.dequantize(gguf.GGUFReader("out.gguf").tensors[0].data, blocks[1]), weights
    )
    assert "widths" in run("export", "m.h5", "2.gguf", "--max-bits=2", status=1).stderr


def test_only_gguf_is_imported():
    safetensors.numpy.save_file({"w": normal(2)}, "in.safetensors")
    assert "only a GGUF" in run("import", "in.safetensors", "m.h5", status=1).stderr
