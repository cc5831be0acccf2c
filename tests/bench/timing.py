"""Times qplanes beside its peers.

Both sides get two threads: a single-threaded peer also runs on the two halves at once, and its
better time counts. Runs alternate between the sides and a plain copy, and medians are compared.
A row is also met when its traffic reaches 90%.
"""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

os.environ.setdefault("QPLANES_THREADS", "2")

import numpy as np
import torch

import qplanes as qp

torch.set_num_threads(2)
COPIED = 2**28
POOL = ThreadPoolExecutor(2)
RANDOM = np.random.default_rng(0)


def on_halves(function, *arrays):
    halves = [np.array_split(array.reshape(-1), 2) for array in arrays]
    return lambda: list(POOL.map(function, *halves))


def median_seconds(calls, repeats):
    times = [[] for _ in calls]
    for _ in range(repeats):
        for call, record in zip(calls, times, strict=True):
            # Lets the last side's threads go to sleep, then warms this side's threads and caches.
            time.sleep(0.02)
            call()
            start = time.perf_counter()
            call()
            record.append(time.perf_counter() - start)
    return [statistics.median(record) for record in times]


class Table:
    def __init__(self, count, repeats):
        self.count, self.repeats = count, repeats
        self.copy = on_halves(np.copyto, np.ones(COPIED, np.uint8), np.ones(COPIED, np.uint8))
        print(f"{qp.instruction_set()}, {qp.thread_count()} threads, {count} elements")
        print("traffic: the bytes that the work must move each second, as a share of a copy's\n")
        print(f"{'G elements/s':26} {'qplanes':>8} {'peer':>8} {'ratio':>7} target  traffic  peer")

    def row(self, name, target, ours, peers, bytes_per_element=0, repeats=None, count=None):
        count = count or self.count
        calls = [self.copy, ours, *peers.values()]
        copy, mine, *others = median_seconds(calls, repeats or self.repeats)
        best, peer = min(zip(others, peers, strict=True))
        share = (bytes_per_element * count / mine) / (2 * COPIED / copy)
        met = best / mine >= target or share >= 0.9
        print(
            f"{name:26} {count / mine / 1e9:8.2f} {count / best / 1e9:8.3f}"
            f" {best / mine:6.2f}x {target:5g}x {f'{share:.0%}' if share else '':>8}"
            f"  {peer}{'' if met else '  MISSED'}",
            flush=True,
        )
