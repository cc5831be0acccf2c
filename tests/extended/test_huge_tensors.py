import os
import subprocess

import numpy as np
import pytest

import qplanes as qp
from support import COMMAND, normal, relative_error, run_json


@pytest.fixture(autouse=True)
def free_the_disk(tmp_path):
    yield
    for path in tmp_path.iterdir():
        path.unlink()


def test_more_than_2_to_the_32_elements():
    row = np.arange(70_001, dtype=np.uint8) % 3
    tensor = qp.pack(np.broadcast_to(row, (62_000, row.size)), bits=2)
    assert tensor.size > 2**32
    tensor.set_bit(0, tensor.size - 1, True)
    tensor.scale = np.arange(62_000, dtype=np.float32)
    qp.save_file({"w": tensor}, "m.h5", compression="none")
    loaded = qp.load_file("m.h5")["w"]
    assert np.array_equal(loaded[-2].dequantize(), row * np.float32(61_998))
    assert loaded[-1].unpack()[-1] == row[-1] | 1
    assert run_json("show", "m.h5", "w", "61999,1:3")["values"] == [61_999, 2 * 61_999]


def peak_megabytes(*words):
    timed = ["/usr/bin/time", "-f", "%M", COMMAND, *words]
    return int(subprocess.run(timed, check=True, capture_output=True).stderr) * 1024 / 1e6


@pytest.mark.parametrize(
    ("order", "options"),
    [
        ("C", []),
        ("C", ["--bits=16"]),
        ("C", ["--rule=w=keep"]),
        ("C", ["--group-size=row"]),
        ("C", ["--group-size=tensor"]),
        ("C", ["--group-size=tensor", "--bits=16"]),
        ("F", []),
        ("F", ["--bits=16"]),
    ],
)
def test_the_command_needs_less_than_256_mb_and_one_tensor(order, options):
    block = normal(1000, 30_001).astype(np.float16)
    shape = 25 * len(block), block.shape[1]
    source = np.lib.format.open_memmap("w.npy", "w+", block.dtype, shape, order == "F")
    source.reshape(25, *block.shape, order="A")[:] = block
    source.flush()
    peak = peak_megabytes("quantize", "w.npy", "m.h5", *options)
    print(f"\n{order} {options}: {peak:.0f} MB for a tensor of {source.nbytes / 1e6:.0f} MB")
    assert peak < 256 + source.nbytes / 1e6
    assert relative_error(source[-9:], qp.load_file("m.h5")["w"][-9:]) < 0.11
    if not options:
        assert (
            peak_megabytes("export", "m.h5", "out.safetensors")
            < 256 + os.path.getsize("m.h5") / 1e6
        )
