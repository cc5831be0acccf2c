"""Times the command on models ten times apart in tensors and in size, and opening beside h5py."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import safetensors.numpy

import qplanes as qp
from timing import RANDOM, median_seconds

COMMAND = Path(sys.executable).parent / "qplanes"
STEPS = {
    "quantize": ["m.h5", "--bits=8"],
    "verify": [],
    "trim": ["small.h5", "--max-bits=4"],
    "export": ["out.safetensors"],
}


def seconds_and_megabytes(*words):
    timed = ["/usr/bin/time", "-f", "%e %M", COMMAND, *words]
    seconds, kilobytes = subprocess.run(timed, check=True, capture_output=True).stderr.split()
    return float(seconds), int(kilobytes) * 1024 / 1e6


def time_steps(label, source):
    print(f"{label:18}", end="")
    for step, words in STEPS.items():
        words = [source if step == "quantize" else "m.h5", *words]
        force = ["--force"] * (step != "verify")
        seconds, megabytes = min(seconds_and_megabytes(step, *words, *force) for _ in range(3))
        print(f"  {step} {seconds:5.2f} s {megabytes:3.0f} MB", end="", flush=True)
    print()


def list_ours():
    with qp.safe_open("m.h5") as file:
        return [file.get_shape(name) for name in file.keys()]  # noqa: SIM118


def list_with_h5py():
    with h5py.File("plain.h5") as file:
        return [dataset.shape for dataset in file.values()]


def many_tensors(count):
    tensors = {f"layer.{i}.w": RANDOM.standard_normal((64, 128), np.float32) for i in range(count)}
    safetensors.numpy.save_file(tensors, "in.safetensors")
    time_steps(f"{count} tensors", "in.safetensors")
    with h5py.File("plain.h5", "w") as file:
        file.update(tensors)
    ours, theirs, load = median_seconds(
        [list_ours, list_with_h5py, lambda: qp.load_file("m.h5")], 3
    )
    print(f"{'':18}  open and list {ours * 1e3:.1f} ms, {theirs / ours:.1f}x h5py (target 5x)")
    print(f"{'':18}  load_file {load:.2f} s")


def one_tensor(gigabytes):
    block = RANDOM.standard_normal((1000, 25_000), np.float32).astype(np.float16)
    shape = int(gigabytes * 20), *block.shape
    np.lib.format.open_memmap("in.npy", "w+", block.dtype, shape)[:] = block
    time_steps(f"{gigabytes} GB, one tensor", "in.npy")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        many_tensors(1000)
        many_tensors(10_000)
        one_tensor(0.5)
        one_tensor(5)
