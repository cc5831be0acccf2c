"""Times the command and Python on real models, whose many small tensors cost more per weight."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy

import qplanes as qp
from models import MODELS, fetch
from timing import median_seconds

COMMAND = Path(sys.executable).parent / "qplanes"


def as_float16(tensors):
    return {
        name: tensor.dequantize(np.float16) if isinstance(tensor, qp.QTensor) else tensor
        for name, tensor in tensors.items()
    }


def time_model(name, folder):
    source, ours, halves = fetch(name), folder / "m.h5", folder / "halves.safetensors"

    def command(*words):
        return lambda: subprocess.run([COMMAND, *words], check=True, stdout=subprocess.DEVNULL)

    commands = [
        command("quantize", source, ours, "--force"),
        command("verify", ours),
        command("export", ours, halves, "--dtype", "float16", "--force"),
    ]
    loads = [
        lambda: qp.load_file(ours),
        lambda: as_float16(qp.load_file(ours)),
        lambda: safetensors.numpy.load_file(halves),
    ]
    seconds = median_seconds(commands, 3) + median_seconds(loads, 7)
    times = "".join(f"{1000 * each:10.1f}" for each in seconds)
    print(f"{name:40}{times}{seconds[-1] / seconds[-2]:9.2f}x", flush=True)


if __name__ == "__main__":
    columns = "quantize", "verify", "export", "load", "as f16", "peer f16", "ratio"
    print("milliseconds; the peer is safetensors reading the float16 model into memory\n")
    print(" " * 40 + "".join(f"{column:>10}" for column in columns))
    with tempfile.TemporaryDirectory() as scratch:
        for model in MODELS:
            time_model(model, Path(scratch))
