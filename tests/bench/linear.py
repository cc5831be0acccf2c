"""Times floats times packed weights, going round enough copies to stay out of the cache.

Rates count each weight once for each row of activations.
"""

import argparse
import pickle
import re

import numpy as np
import torch

import ggml
import qplanes as qp
from timing import RANDOM, Table

ROTATED_WEIGHTS = 400_000_000
GGML_TYPES = {2: "q2_K", 3: "q3_K", 4: "q4_K", 8: "q8_0"}
SQUARE = 4096, 4096


def time_case(table, name, target, shape=SQUARE, rows=1, first=False, int8=False, top=0, **how):
    weights = RANDOM.standard_normal(shape, np.float32)
    x = RANDOM.standard_normal((rows, shape[not first]), np.float32)
    copies = max(ROTATED_WEIGHTS // weights.size // max(rows // 4, 1), 1)
    # A copy would share the parameters.
    made = pickle.dumps(qp.quantize(weights, **how))
    packed = [pickle.loads(made) for _ in range(copies)]
    packed = [w.top_planes(top) for w in packed] if top else packed
    out = np.empty((rows, shape[first]), np.float32)
    options = {"inputs_first": first, "activations": "int8" if int8 else "float", "out": out}

    def ours():
        for w in packed:
            qp.linear(x, w, **options)

    if int8:
        kind = GGML_TYPES[top or how["bits"]]
        forms = {f"ggml {kind}": False, f"ggml {kind}, repacked": True}
        peers = {
            name: ggml.products(kind, weights, copies, x, form) for name, form in forms.items()
        }
    else:
        dense = [torch.tensor(weights) if first else torch.tensor(weights).T for _ in packed]
        inputs, results = torch.from_numpy(x), torch.from_numpy(out)
        peers = {"PyTorch, float32": lambda: [torch.mm(inputs, w, out=results) for w in dense]}
    traffic = packed[0].nbytes / weights.size if rows == 1 else 0
    for peer, call in peers.items():
        if call:
            table.row(name, target, ours, {peer: call}, traffic, count=copies * weights.size * rows)


def cases():
    for bits in 2, 3, 4, 8:
        yield f"int8, {bits} bits", 1.5 if bits < 8 else 1, {"bits": bits, "int8": True}
    for bits in 2, 3, 4, 8:
        yield f"float, {bits} bits", 4 if bits < 8 else 1, {"bits": bits}
    yield "float, [in, out]", 4, {"first": True}
    for top in 2, 4:
        yield f"int8, top {top} of 8", 1, {"bits": 8, "top": top, "int8": True}
    yield "float, bpw 4.5", 1, {"bpw": 4.5}
    yield "float, groups of 16", 1, {"group_size": 16}
    for rows in 4, 32:
        yield f"int8, {rows} rows", 1, {"bits": 4, "rows": rows, "int8": True}
    for first, layout in (False, ""), (True, ", [in, out]"):
        for rows in 4, 32, 512:
            target = 0.83 if rows == 512 else 1
            yield f"{rows} rows{layout}", target, {"rows": rows, "first": first}
        for shape in (1531, 577), (999, 5003):
            for rows, target in (1, 4), (512, 0.83):
                name = f"{rows} by {shape[0]} x {shape[1]}{layout}"
                yield name, target, {"shape": shape, "rows": rows, "first": first}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the cases that match")
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    table = Table(np.prod(SQUARE), arguments.repeats)
    for name, target, options in cases():
        if re.search(arguments.pattern, name):
            time_case(table, name, target, **options)


if __name__ == "__main__":
    main()
