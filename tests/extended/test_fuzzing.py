"""QPLANES_FUZZ_SECONDS sets the time for each kind of input."""

import io
import os
import subprocess
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.numpy

import gguf_files
from support import ROOT, tool

SAMPLES = ROOT / "format-spec/samples"
ARRAYS = {
    "a": np.arange(24, dtype=">i2").reshape(2, 3, 4).T,
    "b": np.ones((2, 0), np.float16),
    "c": np.array(True),
    "d": np.eye(3),
}


def saved(save, *arrays, **options):
    file = io.BytesIO()
    save(file, *arrays, **options)
    return file.getvalue()


def stored(sample, read):
    with h5py.File(SAMPLES / sample) as file:
        return read(file)


def chunk_at(name, *start):
    return lambda file: file[name].id.read_direct_chunk(start)[1]


def gguf_file(kind):
    with tempfile.TemporaryDirectory() as folder:
        tensors = {"w": gguf_files.random_blocks(kind, 256), "b": np.ones(2, np.float16)}
        gguf_files.write(tensors, f"{folder}/seed", lambda out: out.add_array("a", [["b"], [1.5]]))
        return Path(folder, "seed").read_bytes()


LIBRARIES = "hdf5", "liblz4", "libzstd", "jansson", "libzip"
SEEDS = {
    ("source", "GGUF"): [gguf_file(kind) for kind in gguf_files.KEPT],
    ("source", "safetensors"): [safetensors.numpy.save({k: ARRAYS[k] for k in "bcd"}, {"a": "b"})],
    ("source", "npy"): [saved(np.save, array) for array in ARRAYS.values()],
    ("source", "npz"): [saved(save, **ARRAYS) for save in (np.savez, np.savez_compressed)],
    ("chunk", "LZ4"): [stored("v1-compressed.h5", chunk_at("files/vocab.txt", 0))],
    ("chunk", "zstd"): [stored("v1-folded.h5", chunk_at("tensors/sized/planes", 4, 0))],
    ("index", "text"): [stored(path, lambda f: f["index"][()]) for path in SAMPLES.glob("*.h5")],
    ("name", "text"): [b".", b"a/%2F\t", "重み".encode()],
}


@pytest.fixture(scope="module")
def fuzzer(tmp_path_factory):
    """The parsers are built anew, and the rest of the library comes from the plain build."""
    program = tmp_path_factory.mktemp("fuzzer") / "fuzz"
    sources = [path for layer in ("core", "convert") for path in ROOT.glob(f"lib/{layer}/*.c")]
    sources += [ROOT / f"lib/store/{name}.c" for name in ("index", "lz4_filter", "zstd_filter")]
    sources += [ROOT / "lib/cuda/absent.c", ROOT / "tests/extended/fuzz.c"]
    flags = ["-g", "-O1", "-D_GNU_SOURCE", f"-I{ROOT}/include", f"-I{ROOT}/lib"]
    flags += ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    libraries = tool("pkg-config", "--cflags", "--libs", *LIBRARIES)
    rest = ROOT / "build/release/lib/libqplanes.a"
    tool("clang", *flags, *sources, rest, *libraries.split(), "-lm", "-o", program)
    return program


@pytest.mark.parametrize(("parser", "kind"), SEEDS)
def test_a_parser_survives(fuzzer, parser, kind):
    os.mkdir("corpus")
    for number, seed in enumerate(SEEDS[parser, kind]):
        Path(f"corpus/{number}").write_bytes(seed)
    seconds = os.environ.get("QPLANES_FUZZ_SECONDS", "20")
    limits = [f"-max_total_time={seconds}", "-timeout=10", "-malloc_limit_mb=256", "-max_len=2048"]
    result = subprocess.run(
        [fuzzer, *limits, "corpus"],
        env=os.environ | {"QPLANES_FUZZ": parser},
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert result.returncode == 0, result.stderr[-5000:]
    print(f"\n{parser}, {kind}: {result.stderr.splitlines()[-1]}")
