"""Damaged, edited and foreign files."""

import os
import re
import resource
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest

import qplanes as qp
import qplanes_reader
from support import assert_identical, flip_a_bit, load_with_both, normal, run, run_json

PATH = Path("m.h5")


@pytest.fixture
def saved():
    tensors = {"w": qp.quantize(normal(64, 147)), "b": normal(9), "z": np.zeros(9999)}
    qp.save_file(tensors, PATH, {"key": "value"}, {"config.json": b"{}"})
    return tensors


@pytest.mark.parametrize(
    "dataset",
    [
        *(f"w/{name}" for name in ("planes", "checksums", "scale/planes", "scale/levels")),
        *("w/bias/planes", "w/bias/checksums", "b/data", "z/data"),
    ],
)
def test_a_flipped_bit_names_its_tensor_and_spares_the_rest(saved, dataset):
    with h5py.File(PATH) as file:
        stored = file["tensors"][dataset].id
        position = stored.get_offset() or stored.get_chunk_info(0).byte_offset + 16
    flip_a_bit(PATH, position + 1)
    damaged = dataset[0]
    with pytest.raises(qp.Error, match=f"m.h5: tensor '{damaged}'.*damaged"):
        qp.load_file(PATH)
    assert [p["name"] for p in run_json("verify", PATH, status=1)["problems"]] == [damaged]
    with qp.safe_open(PATH) as file:
        for name in saved.keys() - {damaged}:
            assert_identical(file.get_tensor(name), saved[name])
    run("export", PATH, "out", status=1)
    assert not Path("out").exists()


def test_verify_names_every_damaged_tensor(saved):
    with h5py.File(PATH) as file:
        positions = [file["tensors"][name].id.get_offset() for name in ("w/planes", "b/data")]
    for position in positions:
        flip_a_bit(PATH, position)
    assert [p["name"] for p in run_json("verify", PATH, status=1)["problems"]] == ["w", "b"]


@pytest.mark.parametrize("dataset", ["index", "metadata/key", "files/config.json"])
def test_text_and_files_are_checked_too(saved, dataset):
    with h5py.File(PATH) as file:
        position = file[dataset].id.get_offset()
    flip_a_bit(PATH, position)
    assert "damaged" in run("verify", PATH, status=1).stderr


def cap_memory():
    # A sanitizer reserves terabytes.
    if "QPLANES_COMMAND" not in os.environ:
        resource.setrlimit(resource.RLIMIT_DATA, (2**27, 2**27))


def replace(group, name, value):
    del group[name]
    group[name] = value


def store_outside(group):
    Path("outside").write_bytes(group["data"][()].tobytes())
    del group["data"]
    group.create_dataset("data", (9,), "f4", external=[("outside", 0, 36)])


def store_virtually(group):
    layout = h5py.VirtualLayout((9,), "f4", maxshape=(None,))
    source = h5py.VirtualSource("pipe", "data", (9,), maxshape=(None,))
    layout[: h5py.h5s.UNLIMITED] = source[: h5py.h5s.UNLIMITED]
    del group["data"]
    group.create_virtual_dataset("data", layout)


def promise_terabytes(group, **options):
    del group["data"]
    group.attrs.modify("shape", [2**40])
    group.create_dataset("data", (2**40,), "f4", **options)


def recreate(group, name, **options):
    values = group.pop(name)[()]
    group.create_dataset(name, data=values, **options)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda f: f.attrs.modify("version", 2), "version 2.*upgrade"),
        (lambda f: f.attrs.pop("format"), "another program"),
        (lambda f: f.attrs.pop("index_digest"), "index fails"),
        (lambda f: f["tensors/w"].attrs.create("rotated", 1), "'w'.*attribute 'rotated'"),
        (lambda f: f["tensors/w/bias"].create_group("extra"), "'w': bias.*member 'extra'"),
        (lambda f: f["tensors/w/bias"].attrs.modify("scale", 1.0), "differ from the index"),
        (lambda f: f["tensors/w"].attrs.create("offset", 1.0), "differ from the index"),
        (lambda f: f["tensors/w"].attrs.modify("bits", 99), "'bits'"),
        (lambda f: f["tensors/w"].attrs.create("bits", [4, 4]), "wrong type"),
        (lambda f: f["tensors/w"].attrs.create("method", "variable length"), "wrong type"),
        (lambda f: f["tensors/w"].attrs.modify("shape", [64, 2**40]), "lacks the shape"),
        (lambda f: f["tensors"].pop("b"), "'b' is missing"),
        (lambda f: replace(f["tensors"], "b", f["tensors/z"]), "differ from the index"),
        (lambda f: replace(f["tensors"], "b", h5py.SoftLink("/tensors/z")), "link"),
        (lambda f: replace(f["tensors/b"], "data", h5py.ExternalLink("pipe", "/")), "link"),
        (lambda f: replace(f["tensors/w"], "scale", f["tensors/w"]), "scale: scale: damaged"),
        (lambda f: store_outside(f["tensors/b"]), "other files"),
        (lambda f: store_virtually(f["tensors/b"]), "other files"),
        (lambda f: promise_terabytes(f["tensors/b"]), "does not hold"),
        (lambda f: promise_terabytes(f["tensors/b"], chunks=(99,)), "does not hold"),
        (lambda f: promise_terabytes(f["tensors/b"], **hdf5plugin.LZ4()), "does not hold"),
        (lambda f: recreate(f["tensors/b"], "data", **hdf5plugin.Blosc()), "filter 32001"),
        (lambda f: recreate(f["tensors/b"], "data", compression="gzip"), "filter 1"),
        (lambda f: recreate(f["tensors/w"], "planes", chunks=(2, 9)), "chunks"),
    ],
)
def test_an_edited_file_is_refused(saved, edit, words):
    with h5py.File(PATH, "r+") as file:
        edit(file)
    # Opening this would hang.
    os.mkfifo("pipe")
    result = run("verify", PATH, status=1, preexec_fn=cap_memory, timeout=60)
    assert re.search(words, result.stderr)
    with pytest.raises(qp.Error, match=words):
        qp.load_file(PATH)


def test_the_plain_reader_refuses_what_it_does_not_know(saved):
    with h5py.File(PATH, "r+") as file:
        file["tensors/w/bias"].attrs["rotated"] = 1
    with pytest.raises(ValueError, match="rotated"):
        qplanes_reader.load_file(PATH)
    with h5py.File(PATH, "r+") as file:
        file.attrs.modify("version", 2)
    with pytest.raises(ValueError, match="version 2"):
        qplanes_reader.load_file(PATH)


def test_extensions_are_ignored(saved):
    with h5py.File(PATH, "r+") as file:
        file["tensors/w"].attrs["x_note"] = "mine"
        file["tensors/w/x_extra"] = [1, 2]
    assert_identical(load_with_both(PATH)["w"], saved["w"])


@pytest.mark.parametrize("share", [0, 0.0001, 0.01, 0.5, 0.9999])
def test_a_truncated_file(saved, share):
    contents = PATH.read_bytes()
    PATH.write_bytes(contents[: int(len(contents) * share)])
    with pytest.raises(qp.Error, match=r"m\.h5: (damaged|not a qplanes file)"):
        qp.load_file(PATH)
    assert len(run("info", PATH, status=1).stderr.splitlines()) == 1
