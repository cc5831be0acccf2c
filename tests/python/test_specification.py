"""Holds the files against format-spec/, and against HDF5's own tools."""

import re
import shlex
import shutil
import struct

import h5py
import numpy as np
import pytest
import xxhash

import qplanes as qp
from support import (
    COMMAND,
    ROOT,
    as_the_reader_gives,
    assert_identical,
    load_with_both,
    normal,
    run,
    tool,
)

SPEC = ROOT / "format-spec"
SAMPLES = [f"v1-{name}.h5" for name in ("example", "integers", "quantized", "kept", "compressed")]


def assert_has_frozen_values(path, sample):
    loaded = load_with_both(path)
    with np.load((SPEC / "samples" / sample).with_suffix(".npz")) as expected:
        for tensor, values in zip(loaded.values(), expected.values(), strict=True):
            assert_identical(as_the_reader_gives(tensor), values)
    run("verify", path)


@pytest.mark.parametrize("sample", [*SAMPLES, "v1-sharded.h5"])
def test_frozen_samples(sample):
    assert_has_frozen_values(SPEC / "samples" / sample, sample)
    assert "index_digest" in tool("h5dump", "-A", SPEC / "samples" / sample)


@pytest.mark.parametrize(
    ("sample", "options"),
    [
        *((sample, []) for sample in SAMPLES),
        ("v1-compressed.h5", ["-f", "NONE"]),
        ("v1-compressed.h5", ["-l", "CONTI"]),
    ],
)
def test_samples_survive_h5repack(sample, options):
    tool("h5repack", *options, SPEC / "samples" / sample, "repacked.h5")
    assert_has_frozen_values("repacked.h5", sample)


def test_a_set_survives_h5repack():
    for path in (SPEC / "samples").glob("v1-sharded*.h5"):
        tool("h5repack", path, path.name)
    assert_has_frozen_values("v1-sharded.h5", "v1-sharded.h5")


def test_compact_datasets():
    tool("h5repack", "-m", "1", "-l", "COMPA", SPEC / "samples/v1-quantized.h5", "repacked.h5")
    with h5py.File("repacked.h5") as file:
        assert file["tensors/nested/planes"].id.get_create_plist().get_layout() == h5py.h5d.COMPACT
    assert_has_frozen_values("repacked.h5", "v1-quantized.h5")


def test_the_worked_example_is_what_the_tools_print():
    blocks = re.findall(r"```console\n\$ (.*)\n([^`]*)```", (SPEC / "example.md").read_text())
    assert len(blocks) == 4
    for command, output in blocks:
        words = [COMMAND if word == "qplanes" else word for word in shlex.split(command)]
        assert tool(*words, cwd=SPEC).split() == output.split()


@pytest.mark.parametrize("compression", ["lz4", "none"])
def test_h5dump_prints_the_right_values(compression):
    values = np.resize([0, -1.5, 96, 0.25], 4000)
    tensors = {dtype: values.astype(dtype) for dtype in ("float16", "bfloat16", "float32")}
    qp.save_file(tensors | {"mask": qp.pack(values > 0)}, "m.h5", compression=compression)
    expected = {f"{name}/data": values for name in tensors} | {
        "mask/planes": np.packbits(values > 0)
    }
    for dataset, numbers in expected.items():
        text = tool("h5dump", "-y", "-d", f"/tensors/{dataset}", "m.h5").split("DATA {")[1]
        assert [float(word) for word in re.findall(r"[-\d.]+", text)] == numbers.tolist()


def table_order(heading):
    """The names in the first column of one of the specification's tables."""
    table = (SPEC / "README.md").read_text().split(f"\n| {heading} |")[1].split("\n\n")[0]
    return [name for row in table.splitlines()[2:] for name in row.split("|")[1].split("`")[1::2]]


def word(text):
    return (text.encode() if isinstance(text, str) else text) + b"\0"


def raw_bytes(dataset):
    raw = np.zeros((*dataset.shape, dataset.id.get_type().get_size()), np.uint8)
    if raw.size:
        elements = raw.view(f"V{raw.shape[-1]}")[..., 0]
        dataset.id.read(h5py.h5s.ALL, h5py.h5s.ALL, elements, mtype=dataset.id.get_type())
    return raw


def type_name(group, name):
    if name == "data":
        return group.attrs["source_dtype"]
    stored = group[name].id.get_type()
    is_bfloat16 = name != "planes" and (stored.get_size(), stored.get_ebias()) == (2, 127)
    return "bfloat16" if is_bfloat16 else group[name].dtype.name


def digest(group):
    described, checksums, size = b"", [], group.attrs["block_size"]
    for name in filter(group.attrs.__contains__, table_order("Attribute")):
        value = group.attrs[name]
        described += word(name) + (struct.pack("<q", len(value)) if name == "shape" else b"")
        described += word(value) if isinstance(value, bytes) else value.tobytes()
    for name in filter(group.__contains__, table_order("Member")[:-1]):
        if isinstance(group[name], h5py.Group):
            described += word(name) + word("group") + struct.pack("<Q", digest(group[name]))
            continue
        described += word(name) + word(type_name(group, name))
        raw = raw_bytes(group[name])
        for line in map(np.ndarray.tobytes, raw if name == "planes" else [raw]):
            blocks = (line[at : at + size] for at in range(0, len(line), size))
            checksums += map(xxhash.xxh3_64_intdigest, blocks)
    assert group["checksums"][()].tolist() == checksums
    return xxhash.xxh3_64_intdigest(described + group["checksums"][()].tobytes())


@pytest.mark.parametrize("sample", SAMPLES)
def test_new_files_have_the_digests_that_the_specification_gives(sample):
    with qp.safe_open(SPEC / "samples" / sample) as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        tensors["several blocks"] = qp.quantize(normal(301, 999))[1:]
        qp.save_file(tensors, "m.h5", file.metadata(), file.files())
    with h5py.File("m.h5") as file:
        index = file["index"][()]
        assert file.attrs["index_digest"].decode() == xxhash.xxh3_64_hexdigest(index)
        heading, *rows = (line.split("\t") for line in index.decode().splitlines())
        assert heading == table_order("Field")
        for kind, link, _, _, shape, expected, _ in rows:
            if kind == "tensor":
                assert f"{digest(file['tensors'][link]):016x}" == expected
            else:
                raw = raw_bytes(file["files" if kind == "file" else kind][link]).tobytes()
                assert xxhash.xxh3_64_hexdigest(raw[: int(shape[1:-1])]) == expected


def test_a_view_is_saved_without_its_neighbours_bits():
    qp.save_file({"w": qp.pack(np.ones(16, bool))[:3]}, "m.h5")
    with h5py.File("m.h5") as file:
        assert file["tensors/w/planes"][()].tolist() == [[0b11100000]]


@pytest.mark.parametrize(
    ("sample", "old", "new", "words"),
    [
        ("kept", b"a%2Fconfig", b"..%2Fonfig", "inside a folder"),
        ("kept", b"a%2Fconfig", b"%2Fconfigs", "inside a folder"),
        ("kept", b"\t[2, 3]", b"\t[2,-3]", "of the index"),
        ("kept", b"tensor\tbool", b"vector\tbool", "of the index"),
        ("kept", b"\tint16\t-", b"\tuint8\t-", "of the index"),
        ("kept", b"\t7\n", b"\t6\n", "of the index"),
        ("kept", b"\t[2, 3]", b"\t[2, 3000000000000]", "too small"),
        ("sharded", b"\tv1-sharded", b"\t..%2Fv1-sharded", "inside a folder"),
        ("sharded", b"\tv1-sharded", b"\t%2Ftmp%2Fv1-sharded", "inside a folder"),
        ("sharded", b"\tv1-sharded", b"\tlink%2Fv1-sharded", "inside a folder"),
        ("sharded", b"\t[8]", b"\t[8000000000000]", "differs from the index"),
    ],
)
def test_an_invalid_index_is_refused_even_with_the_right_digest(sample, old, new, words):
    for path in (SPEC / "samples").glob(f"v1-{sample}*.h5"):
        shutil.copy(path, ".")
    with h5py.File(f"v1-{sample}.h5", "r+") as file:
        index = file.pop("index")[()].replace(old, new, 1)
        file["index"] = np.array(index, h5py.string_dtype(length=len(index)))
        file.attrs.modify("index_digest", xxhash.xxh3_64_hexdigest(index).encode())
    assert words in run("export", f"v1-{sample}.h5", "out", status=1).stderr
