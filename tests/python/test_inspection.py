"""`qplanes diff`, and `info` on one tensor."""

import h5py
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import qplanes as qp
from support import normal, relative_error, run, run_json


def differences(a, b):
    return {row.pop("name"): row for row in run_json("diff", a, b)["tensors"]}


def test_diff_measures_each_tensor_and_lists_the_worst_first():
    tensors = {
        "same": normal(99),
        "fine": normal(1500, 1501).astype(ml_dtypes.bfloat16),
        "coarse": normal(99, 99).astype(np.float64),
        "middle": normal(99, 99).astype(np.float16),
    }
    safetensors.numpy.save_file(tensors, "a.safetensors")
    run("quantize", "a.safetensors", "b.h5", "--rule=fine=8", "--rule=coarse=2")
    rows, loaded = differences("a.safetensors", "b.h5"), qp.load_file("b.h5")
    assert list(rows) == ["coarse", "middle", "fine", "same"]
    for name, row in rows.items():
        apart = np.asarray(loaded[name], np.float64) - tensors[name].astype(np.float64)
        assert row["rmse"] == pytest.approx(np.sqrt(np.mean(apart**2)))
        assert row["largest_error"] == np.abs(apart).max()
        assert row["relative_error"] == pytest.approx(relative_error(tensors[name], loaded[name]))
    assert rows["fine"]["a"] == {"shape": [1500, 1501], "bits_per_weight": 16}
    assert rows["fine"]["b"]["bits_per_weight"] == pytest.approx(8.5, abs=0.02)
    assert "3 of 4 tensors differ" in run("diff", "b.h5", "a.safetensors").stdout


def test_diff_names_what_it_cannot_measure():
    np.savez("a.npz", equal=[1], shape=[1, 2], **{"old\x1b": [1]})
    qp.save_file({"equal": qp.pack([1]), "shape": np.ones((2, 1)), "new": np.ones(0)}, "b.h5")
    lines = run("diff", "a.npz", "b.h5").stdout.splitlines()
    endings = "(shapes [2] and [2, 1])", "old\\x1b  (only in A)", "new  (only in B)", "equal"
    assert all(map(str.endswith, lines[1:5], endings))
    assert lines[-1] == "3 of 4 tensors differ"
    assert "absent" in run("diff", "a.npz", "absent", status=1).stderr


@pytest.mark.parametrize(
    ("a", "b", "largest"),
    [
        (np.array([2**63 + 1], np.uint64), np.array([2**63 - 1]), 2),
        (np.array([-3, 1], np.int8), np.array([False, True]), 3),
        (np.float32([np.nan, np.inf, 1]), np.float16([np.nan, np.inf, 1]), 0),
        (np.float32([np.nan, 1]), np.float32([1, 1]), "inf"),
        (np.float32([-np.inf]), np.float32([np.inf]), "inf"),
        (np.array([1.5], ml_dtypes.float8_e4m3fn), np.array([1]), 0.5),
        (np.zeros(2), np.array([0, 1e-200]), 1e-200),
        (np.zeros(0), np.zeros(0), 0),
    ],
)
def test_diff_on_edge_values(a, b, largest):
    qp.save_file({"t": a}, "a.h5")
    qp.save_file({"t": b}, "b.h5")
    report = run_json("diff", "a.h5", "b.h5")
    assert (report["tensors"][0]["largest_error"], report["differing"]) == (largest, largest != 0)


@pytest.mark.parametrize(
    "codes",
    [
        np.arange(99) % 13 - 5,
        (normal(2_000_000) * 300).astype(int),
        np.array([0, 2**64 - 1], np.uint64),
        np.array([2**64 - 2, 2**64 - 1], np.uint64),
        np.array([-(2**63), 2**63 - 1]),
        np.array([True]),
        np.zeros(0, int),
    ],
)
def test_info_on_one_tensor(codes):
    qp.save_file({"t": qp.pack(codes)}, "m.h5", compression="lz4")
    described = run_json("info", "m.h5", "t")
    bins = [(int(each["from"]), int(each["to"]), each["count"]) for each in described["histogram"]]
    assert sum(count for *_, count in bins) == codes.size
    assert len(bins) <= 32
    for low, high, count in bins:
        assert count == ((codes >= low) & (codes <= high)).sum()
    with h5py.File("m.h5") as file:
        planes = file["tensors/t/planes"]
        assert len(described["plane_bytes"]) == len(planes)
        assert sum(described["plane_bytes"]) == planes.id.get_storage_size()
    assert ("#" * 50 in run("info", "m.h5", "t").stdout) == bool(codes.size)


def test_info_gives_sizes_on_disk_and_in_memory():
    tensors = {"spare": qp.pack(normal(999, 999) > 0, 8), "w": qp.quantize(normal(99, 99))}
    qp.save_file(tensors | {"kept": normal(9)}, "m.h5")
    spare, weights, kept = run_json("info", "m.h5")["tensors"]
    assert spare["bits_per_weight"] < 1.1
    assert spare["bits_per_weight_in_memory"] == pytest.approx(8, abs=0.001)
    assert weights["bits_per_weight_in_memory"] == 8 * tensors["w"].nbytes / 99**2
    sizes = run_json("info", "m.h5", "spare")["plane_bytes"]
    assert sizes[0] > 100 * max(sizes[1:])
    assert run_json("info", "m.h5", "kept") == kept
    assert "'absent'" in run("info", "m.h5", "absent", status=1).stderr
