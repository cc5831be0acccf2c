"""Prints the size and error of `qplanes quantize` beside ggml's, and fails on a missed target.

Sizes are the quantized tensors' bytes on disk. Errors are the RMSE over the RMS of all of them.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

import ggml
import qplanes as qp
from models import MODELS, fetch

COMMAND = Path(sys.executable).parent / "qplanes"
LARGE = 2**18


def squares(values):
    return float(np.square(values, dtype=np.float64).sum())


def compare(label, source, bits, folder):
    words = [COMMAND, "quantize", source, folder / "m.h5", "--bits", str(bits), "--force", "--json"]
    report = json.loads(subprocess.run(words, check=True, capture_output=True).stdout)
    originals, loaded = load_file(source), qp.load_file(folder / "m.h5")
    sums, most_bits = [], 0
    for tensor in filter(lambda tensor: tensor["packed"], report["tensors"]):
        values = originals[tensor["name"]]
        decoded = loaded[tensor["name"]].dequantize(), ggml.round_trip(f"q{bits}_K", values)
        sums.append([squares(values), *(squares(each - values) for each in decoded)])
        if values.size >= LARGE and values[0].size >= 512:
            most_bits = max(most_bits, tensor["bits_per_weight"])
    total, ours, theirs = np.sqrt(np.sum(sums, 0))
    worst = max(np.sqrt(mine / peer) for _, mine, peer in sums)
    met = worst <= 1 and most_bits <= bits + 0.55
    print(
        f"{label:40} {bits:4} {report['packed']['bits_per_weight']:6.3f} {most_bits:8.3f}"
        f" {ours / total:8.4f} {theirs / total:7.4f} {ours / theirs:6.3f} {worst:6.3f}"
        f"{'' if met else '  MISSED'}",
        flush=True,
    )
    return met


def main(folder):
    random, shape = np.random.default_rng(0), (2048, 2048)
    drawn = {"normal": random.standard_normal(shape), "Student-t(5)": random.standard_t(5, shape)}
    sources = {name: folder / f"{name}.safetensors" for name in drawn}
    for name, values in drawn.items():
        save_file({"w": values.astype(np.float32)}, sources[name])
    sources |= {name: fetch(name) / "model.safetensors" for name in MODELS}
    print("size: bits per weight; largest: of a tensor of 2^18 weights with rows of 512 or more")
    print("ggml: Q4_K or Q5_K; ratio: our error over ggml's; worst: that ratio in any one tensor\n")
    print(f"{'':40} bits   size  largest  qplanes    ggml  ratio  worst")
    results = [compare(*source, bits, folder) for bits in (4, 5) for source in sources.items()]
    return 0 if all(results) else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
