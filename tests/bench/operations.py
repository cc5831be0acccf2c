"""Times every operation beside the faster of NumPy and PyTorch, and prints the worst ratios first.

The peers hold the values in the narrowest dtype, and may wrap. Each side reuses its output where it
can. Unaligned operands start inside a byte and have rows of odd length.
"""

import argparse
import contextlib
import math
import re
import statistics
import time
import timeit

import qplanes as qp
from cases import CASES, Operands

# Peers that take this many times longer than the best so far are not timed again.
HOPELESS = 3


def with_reused_output(call, operands):
    result = call(operands)
    if isinstance(result, qp.QTensor) and not result.writable:
        result = result.copy()
    if result is not None:
        with contextlib.suppress(TypeError):
            call(operands, out=result)
            return lambda: call(operands, out=result)
    return lambda: call(operands)


def seconds(call, operands, best=math.inf):
    # Lets the last side's threads go to sleep.
    time.sleep(0.02)
    try:
        first = timeit.timeit(lambda: call(operands), number=1)
    except NotImplementedError:
        return math.inf
    if first > 0.02 and first > HOPELESS * HOPELESS * best:
        return first
    ready = with_reused_output(call, operands)
    return statistics.median(
        timeit.repeat(ready, number=1, repeat=min(max(int(0.03 / first), 1) | 1, 51))
    )


def measure(case, operands):
    packed, arrays, tensors = operands
    ours = seconds(case.ours, packed)
    torchs = seconds(case.torch, tensors) if case.torch else math.inf
    numpys = seconds(case.numpy, arrays, torchs) if case.numpy else math.inf
    return ours, *min((numpys, "NumPy"), (torchs, "torch"))


def report(rows):
    print(f"{'operation':28} bits elements aligned {'ms':>9} {'peer ms':>9} {'ratio':>8} target")
    for ratio, target, name, bits, power, aligned, ours, theirs, peer in sorted(
        rows, key=lambda row: row[0] / (row[1] or 1)
    ):
        print(
            f"{name:28} {bits:4} {f'2^{power}':>8} {'yes' if aligned else 'no':>7} "
            f"{ours * 1e3:9.3f} {theirs * 1e3:9.3f} {ratio:7.2f}x "
            f"{f'{target:.2g}x' if target else '':>6}  {peer}"
        )
    print(f"\nbits {'cases':>6} {'missed':>7} geometric mean")
    for width in sorted({row[3] for row in rows}):
        own = [row for row in rows if row[3] == width]
        mean = statistics.geometric_mean(row[0] for row in own)
        print(f"{width:4} {len(own):6} {sum(row[0] < row[1] for row in own):7} {mean:13.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the operations that match")
    parser.add_argument("--bits", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    parser.add_argument(
        "--powers", type=int, nargs="+", default=[20, 26], help="sizes, as powers of 2"
    )
    parser.add_argument("--aligned", type=int, nargs="+", default=[1, 0])
    options = parser.parse_args()
    cases = [case for case in CASES if re.search(options.pattern, case.name)]
    print(f"{qp.instruction_set()}, {qp.thread_count()} threads")
    rows = []
    for power in options.powers:
        for bits in options.bits:
            for aligned in options.aligned:
                sizes = {}
                for case in cases:
                    own = min(power, case.greatest_power)
                    if own not in sizes:
                        sizes[own] = Operands.for_each_side(bits, own, aligned)
                    ours, theirs, peer = measure(case, sizes[own])
                    target = 0 if bits > 8 else 2 / bits if case.is_random_access else 1
                    rows.append(
                        (theirs / ours, target, case.name, bits, own, aligned, ours, theirs, peer)
                    )
    report(rows)


if __name__ == "__main__":
    main()
