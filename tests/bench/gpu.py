"""Times qplanes on a GPU beside PyTorch, and against the bandwidth of a copy in the same run."""

import argparse
import statistics
import time

import numpy as np
import torch

import qplanes as qp


def seconds(call, repeats):
    """The median of five batches. Calls only queue work, so each batch ends by waiting."""
    call()
    times = []
    for _ in range(5):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / repeats)
    return statistics.median(times)


def random_codes(top, *shape):
    return torch.randint(top, shape, dtype=torch.uint8, device="cuda")


def bandwidth_rows(count):
    """Each row's name, our call, PyTorch's, and the bytes that we must move for an element."""
    x, y, z = (random_codes(16, count) for _ in range(3))
    a, b = qp.pack(x), qp.pack(y)
    four, five, one = (qp.empty(count, bits, device="cuda") for bits in (4, 5, 1))
    truths = torch.empty(count, dtype=torch.bool, device="cuda")
    yield "pack", lambda: qp.pack(x, out=four), None, 1.5
    yield "unpack", lambda: a.unpack(out=z), None, 1.5
    yield "add", lambda: qp.add(a, b, out=five), lambda: torch.add(x, y, out=z), 13 / 8
    yield "compare", lambda: qp.less(a, b, out=one), lambda: torch.lt(x, y, out=truths), 9 / 8
    yield "sum", a.sum, x.sum, 0.5

    cuts = [0, *sorted(np.random.default_rng(0).integers(0, count, 499).tolist()), count]
    spans = list(map(slice, cuts, cuts[1:]))
    ours, theirs = [a[span].copy() for span in spans], [x[span].clone() for span in spans]
    yield "flatten, 500", lambda: qp.flatten(ours, out=four), lambda: torch.cat(theirs, out=z), 1

    floats = torch.randn(count // 1024, 1024, device="cuda")
    halves, w = floats.half(), qp.quantize(floats)
    for out in (floats, halves):
        name = f"dequantize, {out.dtype}".replace("torch.", "")
        yield (
            name,
            lambda out=out: w.dequantize(out=out),
            None,
            w.nbytes / count + out.element_size(),
        )


def time_products(side):
    """The matrices take turns, so that neither side's stay in the cache."""
    dense = [torch.randn(side, side, device="cuda").half() for _ in range(8)]
    packed = list(map(qp.quantize, dense))
    x = torch.randn(1, side, device="cuda").half()
    out = x.clone()
    ours = seconds(lambda: [qp.linear(x, w, out=out) for w in packed], 3)
    theirs = seconds(lambda: [torch.mm(x, w.T, out=out) for w in dense], 3)
    print(
        f"4 bits times a float16 vector, {side} x {side}: {theirs / ours:.2f}x torch; target 2.5x"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--power", type=int, default=30, help="the size, as a power of 2")
    count = 1 << parser.parse_args().power
    source = random_codes(16, count)
    target = source.clone()
    bandwidth = 2 * count / seconds(lambda: target.copy_(source), 10)
    print(torch.cuda.get_device_name())
    print(f"{count} elements of 4 bits; a copy moves {bandwidth / 1e9:.0f} GB/s\n")
    print(f"{'':30} {'ms':>9} {'torch ms':>9} {'ratio':>8} {'of a copy':>9}  target")

    def report(name, ours, theirs, share=None):
        met = theirs / ours >= 10 if share is None else share >= 0.8
        beside = f"{theirs * 1e3:9.3f} {theirs / ours:7.1f}x" if theirs else ""
        goal = f"{'':9}  10x" if share is None else f"{share:9.0%}  80%"
        print(
            f"{name:30} {ours * 1e3:9.3f} {beside:18} {goal}{'' if met else '  MISSED'}", flush=True
        )

    for name, ours, theirs, nbytes in bandwidth_rows(count):
        own = seconds(ours, 10)
        report(name, own, theirs and seconds(theirs, 10), nbytes * count / own / bandwidth)

    def unique(name, x, axis, **wanted):
        a = qp.pack(x)
        ours = seconds(lambda: qp.unique(a, axis, **wanted), 1)
        report(name, ours, seconds(lambda: torch.unique(x, dim=axis, **wanted), 1))

    unique("unique with counts", source[: count // 2], None, return_counts=True)
    side = min(1000, count >> 10)
    for shape, axis in (((side, side), 0), ((side, side), 1), ((count >> 8, 64), 0)):
        unique(
            f"unique, axis {axis} of {shape}", random_codes(2, *shape), axis, return_inverse=True
        )

    floats = torch.randn(count // 4096, 1024, device="cuda")
    rate = floats.numel() / seconds(lambda: qp.quantize(floats), 1)
    print(f"\nquantize: {rate / 1e9:.2f} G elements/s")
    time_products(min(8192, count >> 10))


if __name__ == "__main__":
    main()
