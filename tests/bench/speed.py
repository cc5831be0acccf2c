"""Times packing, quantizing and files beside their peers, and prints each ratio with its target."""

import argparse
import os
import tempfile
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import safetensors.numpy
import torch

import ggml
import qplanes as qp
from timing import RANDOM, Table, on_halves


def time_packing(table, codes):
    packed, fields = qp.pack(codes, 4), torch.empty(codes.size // 2, dtype=torch.uint8)
    pairs, shifts = torch.from_numpy(codes).view(-1, 2), torch.tensor([4, 0], dtype=torch.uint8)
    shifted = torch.empty_like(pairs)

    def shift_and_sum():
        torch.bitwise_left_shift(pairs, shifts, out=shifted)
        torch.sum(shifted, 1, dtype=torch.uint8, out=fields)

    peer = {"torch shift and sum": shift_and_sum}
    table.row("pack, 4 bits", 30, lambda: qp.pack(codes, out=packed), peer, 1.5)

    # NumPy cannot reuse its output, so qplanes is timed both ways.
    mask = codes > 7
    plane, bits, out = qp.pack(mask), np.packbits(mask), np.empty_like(mask)
    for name, function, source, fresh, reused in (
        ("pack", np.packbits, mask, lambda: qp.pack(mask), lambda: qp.pack(mask, out=plane)),
        ("unpack", np.unpackbits, bits, plane.unpack, lambda: plane.unpack(out=out)),
    ):
        peers = {
            f"np.{function.__name__}": lambda f=function, s=source: f(s),
            f"np.{function.__name__} on halves": on_halves(function, source),
        }
        table.row(f"{name}, 1 bit", 1.5, reused, peers, 1.125)
        table.row(f"{name}, 1 bit, new output", 1.5, fresh, peers, 1.125)


def time_quantizing(table, weights):
    blocks, out = ggml.empty_blocks("q4_K", weights.size), np.empty_like(weights)
    peer = {"ggml Q4_K": on_halves(lambda w, b: ggml.quantize("q4_K", w, b), weights, blocks)}
    table.row("quantize, 4.5 bits", 10, lambda: qp.quantize(weights), peer, repeats=3)
    table.row("quantize, bpw 4.5", 10, lambda: qp.quantize(weights, bpw=4.5), peer, repeats=3)
    tensor = qp.quantize(weights)
    peer = {"ggml Q4_K": on_halves(lambda b, w: ggml.dequantize("q4_K", b, w), blocks, out)}
    table.row("dequantize to float32", 1.2, lambda: tensor.dequantize(out=out), peer, 4.5625)


def sync(path):
    with open(path, "rb") as file:
        os.fsync(file.fileno())


def time_files(table, codes, weights, folder):
    ours, hdf5, safe, plain = (folder / name for name in ("q.h5", "h.h5", "s.safetensors", "plain"))
    packed = qp.pack(codes, 4)
    planes = packed.to_caffe2()

    def save_h5py():
        with h5py.File(hdf5, "w") as file:
            chunks = (min(2**20, codes.size),)
            options = {"chunks": chunks, "fletcher32": True, **hdf5plugin.LZ4()}
            file.create_dataset("w", data=codes.reshape(-1), **options)
        sync(hdf5)

    def save_plain():
        plain.write_bytes(planes)
        sync(plain)

    def load_h5py():
        with h5py.File(hdf5) as file:
            return file["w"][()]

    def save():
        qp.save_file({"w": packed}, ours)

    table.row("save, synced", 2, save, {"h5py, LZ4 and Fletcher32": save_h5py})
    table.row("save, synced", 0.9, save, {"a plain write of the planes": save_plain})
    safetensors.numpy.save_file({"w": codes}, safe)
    reader = {"safetensors": lambda: safetensors.numpy.load_file(safe)}
    table.row("load packed, checked", 3, lambda: qp.load_file(ours), {"h5py": load_h5py, **reader})

    halves = weights.astype(np.float16)
    safetensors.numpy.save_file({"w": halves}, safe)

    def load_halves():
        return qp.load_file(ours)["w"].dequantize(np.float16)

    for name, target, bpw in ("load as float16", 2, None), ("load bpw 4.5 as float16", 1, 4.5):
        qp.save_file({"w": qp.quantize(halves, bpw=bpw)}, ours)
        table.row(name, target, load_halves, reader)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=2, default=(8192, 8192))
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    codes = RANDOM.integers(16, size=arguments.shape, dtype=np.uint8)
    if codes.size % (2 * ggml.BLOCK):
        parser.error(f"ggml needs a multiple of {2 * ggml.BLOCK} elements")
    weights = RANDOM.standard_normal(arguments.shape, np.float32)
    table = Table(codes.size, arguments.repeats)
    time_packing(table, codes)
    time_quantizing(table, weights)
    with tempfile.TemporaryDirectory() as folder:
        time_files(table, codes, weights, Path(folder))


if __name__ == "__main__":
    main()
