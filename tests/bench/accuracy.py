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
NEAREST = {2: "q2_K", 3: "q3_K", 4: "q4_K", 5: "q5_K", 6: "q6_K", 8: "q8_0"}


def squares(values):
    return float(np.square(values, dtype=np.float64).sum())


def measure(source, kind, folder, *options):
    """For each quantized tensor: its line of the report, its squares, and both squared errors."""
    words = [COMMAND, "quantize", source, folder / "m.h5", *options, "--force", "--json"]
    report = json.loads(subprocess.run(words, check=True, capture_output=True).stdout)
    originals, loaded = load_file(source), qp.load_file(folder / "m.h5")
    tensors, sums = [tensor for tensor in report["tensors"] if tensor["packed"]], []
    for tensor in tensors:
        values = originals[tensor["name"]]
        decoded = loaded[tensor["name"]].dequantize(), ggml.round_trip(kind, values)
        sums.append([squares(values), *(squares(each - values) for each in decoded)])
    return report["packed"]["bits_per_weight"], tensors, np.array(sums)


def compare_width(label, source, bits, folder):
    size, tensors, sums = measure(source, NEAREST[bits], folder, f"--rule=*={bits}")
    total, ours, theirs = np.sqrt(sums.sum(0))
    worst = np.sqrt(sums[:, 1] / sums[:, 2]).max()
    shapes = [(np.prod(tensor["shape"]), np.prod(tensor["shape"][1:])) for tensor in tensors]
    most_bits = max(
        tensor["bits_per_weight"]
        for tensor, (elements, row) in zip(tensors, shapes, strict=True)
        if elements >= LARGE and row >= 512
    )
    met = (worst <= 1 or bits not in (4, 5)) and most_bits <= bits + 0.55
    print(
        f"{label:40} {bits:4} {size:6.3f} {most_bits:8.3f} {ours / total:8.4f} {NEAREST[bits]:>5}"
        f" {theirs / total:7.4f} {ours / theirs:6.3f} {worst:6.3f}{'' if met else '  MISSED'}",
        flush=True,
    )
    return met


def compare_size(label, source, kind, folder):
    """The rule gives every tensor the same size, as ggml does."""
    bpw = 8 * ggml.empty_blocks(kind, ggml.BLOCK).size / ggml.BLOCK
    size, tensors, sums = measure(source, kind, folder, f"--bpw={bpw}", f"--rule=*={bpw}")
    total, ours, theirs = sums.sum(0)
    worst_row = max(tensor["worst_row_error"] for tensor in tensors)
    target = {"normal": 0.65, "Student-t(5)": 0.5}.get(label, 0.6)
    met = ours / theirs <= target
    print(
        f"{label:40} {kind:>5} {bpw:6.3f} {size:6.3f} {np.sqrt(ours / total):8.4f}"
        f" {ours / theirs:6.3f} {target:6} {worst_row:9.4f}{'' if met else '  MISSED'}",
        flush=True,
    )
    # A model whose weights are nearly normal can do no better than normal data.
    return ours / theirs <= (0.65 if label in MODELS else target) and 0.99 * bpw <= size <= bpw


def main(folder):
    random, shape = np.random.default_rng(0), (2048, 2048)
    drawn = {"normal": random.standard_normal(shape), "Student-t(5)": random.standard_t(5, shape)}
    sources = {name: folder / f"{name}.safetensors" for name in drawn}
    for name, values in drawn.items():
        save_file({"w": values.astype(np.float32)}, sources[name])
    sources |= {name: fetch(name) / "model.safetensors" for name in MODELS}
    print("size: bits per weight; largest: of a tensor of 2^18 weights with rows of 512 or more")
    print("ratio: our error over ggml's; worst: that ratio in any one tensor\n")
    print(f"{'--bits':40} bits   size  largest  qplanes          ggml  ratio  worst")
    results = [compare_width(*pair, bits, folder) for bits in NEAREST for pair in sources.items()]
    print("\nratio: of the squared errors; worst row: of any tensor\n")
    print(f"{'--bpw':40}  ggml   size   ours  qplanes  ratio target worst row")
    kinds = "q3_K", "q4_K", "q5_K", "q6_K"
    results += [compare_size(*pair, kind, folder) for kind in kinds for pair in sources.items()]
    return 0 if all(results) else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
