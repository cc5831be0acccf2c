import json
import os
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np

import qplanes as qp
import qplanes_reader

ROOT = Path(__file__).parents[2]
# Set QPLANES_COMMAND to test another build, such as one with sanitizers.
COMMAND = os.environ.get("QPLANES_COMMAND", str(Path(sys.executable).parent / "qplanes"))
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
INTEGERS = [f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64)]
FLOAT8S = [f"float8_{form}" for form in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def relative_error(original, decoded, axis=None):
    original, decoded = np.asarray(original, np.float64), np.asarray(decoded, np.float64)
    return np.sqrt(((decoded - original) ** 2).sum(axis) / (original**2).sum(axis))


def assert_identical(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def as_the_reader_gives(tensor):
    array = np.asarray(tensor)
    if array.dtype.name in FLOAT8S:
        return array.view(np.uint8)
    if array.dtype == ml_dtypes.bfloat16:
        return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return array


def load_with_both(path):
    """Loads with the library, and holds the plain reader against it."""
    loaded, plain = qp.load_file(path), qplanes_reader.load_file(path)
    assert list(plain) == list(loaded)
    for name, tensor in loaded.items():
        assert_identical(plain[name], as_the_reader_gives(tensor))
    with qp.safe_open(path) as file:
        assert qplanes_reader.load_metadata(path) == file.metadata()
        assert qplanes_reader.load_companion_files(path) == file.files()
    return loaded


def round_trip(tensors, **options):
    qp.save_file(tensors, "round-trip.h5", **options)
    return load_with_both("round-trip.h5")


def tool(*words, **options):
    """The output of any program, which must succeed."""
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def run(*words, status=0, **options):
    result = subprocess.run([COMMAND, *map(str, words)], capture_output=True, text=True, **options)
    assert result.returncode == status, result.stderr
    assert "Sanitizer" not in result.stderr
    assert "runtime error" not in result.stderr
    assert status or not result.stderr
    return result


def run_json(*words, **options):
    return json.loads(run(*words, "--json", **options).stdout)


def write_raw_safetensors(path, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def assert_same_tensors(actual, expected):
    assert list(actual) == list(expected)
    for name, tensor in expected.items():
        assert getattr(actual[name], "bits", None) == getattr(tensor, "bits", None)
        assert_identical(actual[name], tensor)


def folder_contents(folder="."):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def flip_a_bit(path, position):
    contents = bytearray(Path(path).read_bytes())
    contents[position] ^= 4
    Path(path).write_bytes(contents)


def run_python(code, *prefix, **options):
    """Runs code in a new interpreter, which can import this module, and gives its output."""
    paths = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    words = *prefix, sys.executable, "-c", textwrap.dedent(code)
    return tool(*words, env=os.environ | {"PYTHONPATH": paths}, timeout=300, **options)
