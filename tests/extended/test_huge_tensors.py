import filecmp
import subprocess

import numpy as np
import pytest
import safetensors.numpy

import gguf_files
import qplanes as qp
from support import COMMAND, normal, relative_error, run_json


@pytest.fixture(autouse=True)
def free_the_disk(tmp_path):
    yield
    for path in tmp_path.iterdir():
        path.unlink()


def test_more_than_2_to_the_32_elements():
    row = np.arange(70_001, dtype=np.uint8) % 3
    tensor = qp.pack(np.broadcast_to(row, (62_000, row.size)), bits=2)
    assert tensor.size > 2**32
    tensor.set_bit(0, tensor.size - 1, True)
    tensor.scale = np.arange(62_000, dtype=np.float32)
    qp.save_file({"w": tensor}, "m.h5", compression="none")
    loaded = qp.load_file("m.h5")["w"]
    assert np.array_equal(loaded[-2].dequantize(), row * np.float32(61_998))
    assert loaded[-1].unpack()[-1] == row[-1] | 1
    assert run_json("show", "m.h5", "w", "61999,1:3")["values"] == [61_999, 2 * 61_999]


def peak_megabytes(*words):
    timed = ["/usr/bin/time", "-f", "%M", COMMAND, *words]
    return int(subprocess.run(timed, check=True, capture_output=True).stderr) * 1024 / 1e6


def peaks_of_each_step(source, *options):
    return [
        peak_megabytes("quantize", source, "m.h5", *options),
        peak_megabytes("verify", "m.h5"),
        peak_megabytes("trim", "m.h5", "small.h5", "--max-bits=3"),
        peak_megabytes("export", "m.h5", "out.safetensors"),
    ]


@pytest.mark.parametrize(
    ("order", "options"),
    [
        ("C", []),
        ("C", ["--bits=16"]),
        ("C", ["--bpw=4.5"]),
        ("F", ["--bpw=8"]),
        ("C", ["--rule=w=keep"]),
        ("C", ["--group-size=row"]),
        ("C", ["--group-size=tensor"]),
        ("C", ["--group-size=tensor", "--bits=16"]),
        ("F", []),
        ("F", ["--bits=16"]),
    ],
)
def test_the_command_needs_less_than_256_mb(order, options):
    block = normal(1000, 30_001).astype(np.float16)
    shape = 25 * len(block), block.shape[1]
    source = np.lib.format.open_memmap("w.npy", "w+", block.dtype, shape, order == "F")
    source.reshape(25, *block.shape, order="A")[:] = block
    source.flush()
    peaks = peaks_of_each_step("w.npy", *options)
    print(f"\n{order} {options}: {np.round(peaks)} MB for a tensor of {source.nbytes / 1e6:.0f} MB")
    assert max(peaks) < 256
    with qp.safe_open("m.h5") as file:
        assert relative_error(source[-9:], file.get_slice("w")[-9:]) < 0.11


def test_gguf_needs_little_memory():
    blocks, kind = gguf_files.random_blocks("Q4_K", 1001, 4096)
    gguf_files.write({"w": (np.tile(blocks, (300, 1)), kind)})
    for words in "import in.gguf m.h5", "export m.h5 out.gguf", "diff in.gguf m.h5":
        assert peak_megabytes(*words.split()) < 256
    assert filecmp.cmp("in.gguf", "out.gguf", shallow=False)


def test_many_tensors_need_little_memory():
    tensors = {f"layer.{i}.w": normal(64, 128, seed=i) for i in range(10_000)}
    safetensors.numpy.save_file(tensors, "in.safetensors")
    assert max(peaks_of_each_step("in.safetensors")) < 256


ROW = np.arange(70_001) * 7 % 11 % 4
ROWS = 61_500


@pytest.fixture(scope="module")
def huge():
    """Every row is ROW, but for a 3 that ends the last. It starts inside a byte."""
    tensor = qp.empty(3 + ROWS * ROW.size, 2)[3:].reshape(ROWS, ROW.size)
    tensor[...] = ROW % 3
    tensor[-1, -1] = 3
    assert tensor.size > 2**32
    return tensor


def test_arithmetic_and_reductions_past_2_to_the_32(huge):
    row, last = ROW % 3, np.append(ROW[:-1] % 3, 3)
    assert (huge * huge - row)[-1].tolist() == (last * last - row).tolist()
    assert int(huge.sum()) == (ROWS - 1) * row.sum() + last.sum()
    assert huge.sum(0).tolist() == ((ROWS - 1) * row + last).tolist()
    assert huge.max(1)[-2:].tolist() == [2, 3]
    assert int(huge.argmax()) == huge.size - 1
    assert int(qp.count_nonzero(huge + 1)) == huge.size
    assert qp.cummax(huge)[-2:].tolist() == [2, 3]
    assert (huge @ row)[-2:].tolist() == [row @ row, last @ row]
    values, counts = qp.unique(huge, return_counts=True)
    expected = (ROWS - 1) * np.bincount(row, minlength=4) + np.bincount(last)
    assert (values.tolist(), counts.tolist()) == ([0, 1, 2, 3], expected.tolist())
    assert qp.sort(huge, None)[-2:].tolist() == [2, 3]
    assert [part.tolist() for part in qp.topk(huge, 1, None)] == [[3], [huge.size - 1]]
    assert int(qp.random.integers(4, size=huge.size, seed=1)[2**32 :].max()) == 3


def test_moves_past_2_to_the_32(huge):
    end = huge.size - 1
    for moved, place in [
        (lambda: huge.T, (-1, -1)),
        (lambda: np.flip(huge), (0, 0)),
        (lambda: huge[:, ::2], (-1, -1)),
        (lambda: qp.flatten([huge[0], huge]), (-1,)),
        (lambda: qp.unpackbits(qp.packbits(huge, bits=2), bits=2), (end,)),
        (lambda: huge[huge > 0], (-1,)),
        (lambda: qp.take(huge, [0, end]), (1,)),
        (lambda: qp.unique(huge, 0), (-1, -1)),
    ]:
        result = moved()
        assert (int(result[place]), int(qp.count_nonzero(result == 3))) == (3, 1)
    assert qp.flatnonzero(huge == 3).tolist() == [end]
    assert [part.tolist() for part in (huge == 3).nonzero()] == [[ROWS - 1], [ROW.size - 1]]
    changed = huge.copy()
    changed.put([end, end, 2**32], [-1, -2, 0], update="add")
    changed[-1, 5] = 3
    assert qp.flatnonzero(changed != huge).tolist() == [end - ROW.size + 6, end]
