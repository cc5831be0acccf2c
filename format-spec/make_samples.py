"""Writes the sample files that are missing. Those that exist are frozen, and are left alone."""

from pathlib import Path

import ml_dtypes
import numpy as np

import qplanes as qp

FOLDER = Path(__file__).parent / "samples"
random = np.random.default_rng(1)


def example():
    codes = np.array([[0, 1, 2, 3, 4], [5, 6, 7, 0, 1]], np.uint8)
    scale = np.array([[0.5, 0.25], [2, 1]], np.float32)
    return {"layer/w": qp.from_codes(codes, scale, bits=3, zero_point=4, group_size=3)}, {}


def integers():
    tensors = {
        "mask": qp.pack(random.random((5, 7)) < 0.5),
        "int3": qp.pack(np.arange(-4, 4, dtype=np.int32)),
        "uint64": qp.pack(np.array([0, 1, 2**64 - 1], np.uint64)),
        "int64": qp.pack(np.array([-(2**63), -1, 2**63 - 1])),
        "scalar": qp.pack(np.int8(-1)),
        "empty": qp.pack(np.zeros((2, 0, 3), np.uint8)),
        "caffe2": qp.from_caffe2(b"\xa0\x60", 4, 2, scale=0.1, bias=-1.5),
    }
    return tensors, {}


def quantized():
    weights = random.standard_normal((40, 147), np.float32)
    small = weights[:3, :40]
    codes = random.integers(4, size=(2, 6))
    parameters = random.standard_normal((3, 2, 3))
    tensors = {
        "nested": qp.quantize(weights.astype(ml_dtypes.bfloat16)),
        "top_planes": qp.quantize(weights[:6], 8, symmetric=True).top_planes(3),
        "per_row": qp.quantize(small.astype(np.float64), 12, "row"),
        "per_tensor": qp.quantize(small.astype(np.float16), 2, "tensor"),
        "exact": qp.quantize(np.sign(small), 2),
        "every_parameter": qp.from_codes(
            codes,
            parameters[0].astype(np.float16),
            bits=2,
            bias=parameters[1].astype(ml_dtypes.bfloat16),
            offset=parameters[2],
            levels=[-1, -0.3, 0.1, 1],
            group_size=2,
        ),
        "saturating": qp.from_codes([-2, 0, 1], -3e38, bits=2, offset=0.5),
    }
    return tensors, {}


def kept():
    types = "bool uint8 int16 uint32 int64 float16 bfloat16 float32 float64 float8_e4m3fn"
    tensors = {name: np.array([[0, 1, 2], [3, 20, 96]]).astype(name) for name in types.split()}
    tensors["not_finite"] = np.array([np.nan, -np.inf, -0.0], np.float32)
    tensors |= {
        name: np.float32(size) for size, name in enumerate(["", ".", "50%", "a\tb", "重み"])
    }
    tensors["tied"] = tensors["float32"]
    return tensors, {"metadata": {"note": "café\n", "empty": ""}, "files": {"a/config.json": b"{}"}}


def compressed():
    sparse = np.zeros(2_200_003, np.uint8)
    sparse[::9973] = 3
    tensors = {
        "sparse": qp.pack(sparse),
        "noise": qp.pack(random.integers(2, size=999, dtype=np.uint8)),
        "triangle": np.tril(np.ones((1, 211, 200), np.float32)),
    }
    return tensors, {"compression": "lz4", "files": {"vocab.txt": b"word\n" * 99}}


def sharded():
    tensors = {
        "weight": qp.quantize(random.standard_normal((8, 70), np.float32), 6),
        "bias": np.arange(8, dtype=np.float16),
        "mask": qp.pack(random.random(9) < 0.5),
    }
    tensors["tied"] = tensors["weight"]
    return tensors, {"max_shard_size": "8KB", "metadata": {"a": "b"}, "files": {"c.json": b"{}"}}


def folded():
    weights = random.standard_t(5, (64, 200)).astype(np.float32)
    steady = weights.copy()
    steady[:, 70] = 1.5 + weights[:, 70] / 999
    sized = qp.quantize(weights, bpw=4.5)
    tensors = {
        "sized": sized,
        "steady_column": qp.quantize(steady, bpw=3),
        "far_from_zero": qp.quantize(weights.ravel()[:4099].astype(np.float64) + 99, bpw=6),
        "dropped": sized.top_planes(sized.bits - 2),
    }
    return tensors, {}


def plain(tensor):
    """The types that the expected values use: NumPy's own."""
    array = np.asarray(tensor)
    if array.dtype.name.startswith("float8"):
        return array.view(np.uint8)
    return array.astype(np.float32) if array.dtype == ml_dtypes.bfloat16 else array


if __name__ == "__main__":
    for make in example, integers, quantized, kept, compressed, sharded, folded:
        tensors, options = make()
        path = FOLDER / f"v1-{make.__name__}.h5"
        if not path.exists():
            qp.save_file(tensors, path, **options)
            np.savez_compressed(path.with_suffix(".npz"), *map(plain, tensors.values()))
