"""Times the main operations on packed tensors beside NumPy and PyTorch, each with its target."""

import argparse
import timeit

import numpy as np
import torch

import qplanes as qp
from timing import RANDOM, Table, on_halves


def time_elementwise(table, a, b):
    masks, divisors = (a > 7, b > 7), np.maximum(b, 1)
    for name, target, ours, numpys, torchs, operands in [
        ("add", 2, qp.add, np.add, torch.add, (a, b)),
        ("multiply", 1.5, qp.multiply, np.multiply, torch.mul, (a, b)),
        ("compare", 3, qp.less, np.less, torch.lt, (a, b)),
        ("and on masks", 6, qp.bitwise_and, np.bitwise_and, torch.bitwise_and, masks),
        ("or on masks", 6, qp.bitwise_or, np.bitwise_or, torch.bitwise_or, masks),
        ("xor on masks", 6, qp.bitwise_xor, np.bitwise_xor, torch.bitwise_xor, masks),
        ("divide", 10, qp.floor_divide, np.floor_divide, torch.floor_divide, (a, divisors)),
    ]:
        time_one_elementwise(table, name, target, (ours, numpys, torchs), operands)


def time_one_elementwise(table, name, target, functions, operands):
    ours, numpys, torchs = functions
    packed, tensors = list(map(qp.pack, operands)), list(map(torch.from_numpy, operands))
    out, plain = ours(*packed), numpys(*operands)
    shared = torch.from_numpy(plain)
    peers = {
        "torch": lambda: torchs(*tensors, out=shared),
        "NumPy": lambda: numpys(*operands, out=plain),
        "NumPy on halves": on_halves(numpys, *operands, plain),
    }
    planes = out.bits + sum(operand.bits for operand in packed)
    table.row(name, target, lambda: ours(*packed, out=out), peers, planes / 8)


def time_counting(table, a):
    packed, tensor = qp.pack(a), torch.from_numpy(a)
    peers = {"torch": tensor.sum, "NumPy": a.sum, "NumPy on halves": on_halves(np.sum, a)}
    table.row("sum", 30, packed.sum, peers, 0.5)
    peers = {"torch": tensor.bincount, "NumPy on halves": on_halves(np.bincount, a)}
    table.row("histogram", 15, lambda: qp.bincount(packed), peers, 0.5, repeats=5)
    peers = {
        "torch": lambda: tensor.unique(return_counts=True),
        "NumPy on halves": on_halves(lambda half: np.unique(half, return_counts=True), a),
    }
    table.row(
        "unique with counts", 200, lambda: qp.unique(packed, return_counts=True), peers, 0.5, 3
    )
    out = qp.sort(packed)
    peers = {"NumPy's radix sort": lambda: np.sort(a, kind="stable")}
    table.row("sort", 20, lambda: qp.sort(packed, out=out), peers, 1, repeats=5)


def time_unique_slices(table):
    flags = RANDOM.integers(0, 2, (1000, 1000), np.uint8)
    packed, tensor = qp.pack(flags), torch.from_numpy(flags)
    for axis in range(2):
        table.row(
            f"unique along axis {axis}",
            10,
            lambda axis=axis: qp.unique(packed, axis, return_inverse=True),
            {"torch": lambda axis=axis: tensor.unique(return_inverse=True, dim=axis)},
            count=flags.size,
        )


def time_flatten(table, a):
    cuts = np.sort(RANDOM.choice(a.size // 4, 499, replace=False)) * 4
    parts = [part.copy() for part in np.split(a, cuts + np.arange(1, 500) % 2)]
    packed, tensors = [qp.pack(part, 4) for part in parts], list(map(torch.from_numpy, parts))
    out, plain = qp.flatten(packed), torch.cat(tensors)
    peers = {"torch.cat": lambda: torch.cat(tensors, out=plain)}
    table.row("flatten 500 tensors", 2, lambda: qp.flatten(packed, out=out), peers, 1)


def time_matmul(table):
    for bits, target in ((1, 5), (4, 2), (8, 1)):
        a, b = RANDOM.integers(0, 1 << bits, (2, 1024, 1024))
        packed, floats = (qp.pack(a), qp.pack(b)), torch.from_numpy(np.float32([a, b]))
        out, plain = qp.matmul(*packed), torch.empty(1024, 1024)
        table.row(
            f"matmul 1024^3, {bits}-bit",
            target,
            lambda packed=packed, out=out: qp.matmul(*packed, out=out),
            {"torch float32": lambda floats=floats, plain=plain: torch.mm(*floats, out=plain)},
            count=1024**3,
        )


def time_small_calls():
    values = RANDOM.integers(1, 16, (2, 64), np.uint8)
    print(f"\n{'microseconds, 64 elements':26} {'qplanes':>8} {'torch':>8} {'ratio':>7} target")
    for statement in (
        "a + b",
        "a * 3",
        "a < b",
        "a // b",
        "a &= b",
        "-a",
        "a.sum()",
        "a.max()",
        "a[3:9]",
        "a.reshape(8, 8)",
    ):
        ours, theirs = (
            min(
                timeit.repeat(
                    statement, "a, b = pair", number=20_000, repeat=7, globals={"pair": pair}
                )
            )
            * 50
            for pair in (list(map(qp.pack, values)), list(torch.tensor(values)))
        )
        missed = "" if theirs >= ours else "  MISSED"
        print(f"{statement:26} {ours:8.2f} {theirs:8.2f} {theirs / ours:6.2f}x     1x{missed}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2**26)
    parser.add_argument("--repeats", type=int, default=11)
    options = parser.parse_args()
    a, b = RANDOM.integers(0, 16, (2, options.count), np.uint8)
    table = Table(options.count, options.repeats)
    time_elementwise(table, a, b)
    time_counting(table, a)
    time_unique_slices(table)
    time_flatten(table, a)
    time_matmul(table)
    time_small_calls()


if __name__ == "__main__":
    main()
