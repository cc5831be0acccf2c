import json
import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

import qplanes as qp
from support import (
    COMMAND,
    FLOAT8S,
    assert_identical,
    load_with_both,
    normal,
    run,
    run_json,
    write_raw_safetensors,
)

WEIGHTS = {
    "embed.weight": normal(300, 147),
    "h.0.conv.weight": normal(64, 3, 7, 7).astype(np.float16),
    "h.0.norm1.linear.weight": normal(64, 64).astype(ml_dtypes.bfloat16),
    "pos_embed": normal(1, 50, 99),
    "rank5": normal(4, 4, 4, 8, 9).astype(np.float64),
}
KEPT = {
    "h.0.conv.bias": normal(5000),
    "h.0.attn.bias": np.tril(np.ones((1, 1, 99, 99), np.float32)),
    "h.0.LayerNorm.weight": normal(64, 64),
    "h.0.ln_1.weight": normal(64, 64),
    "relative_position_bias_table": normal(999, 9),
    "gamma": normal(1, 5000, 1, 1),
    "tiny": normal(63, 64),
    "position_ids": np.arange(10000).reshape(100, 100),
    "mask": normal(99, 99) > 0,
    "scalar": np.array(np.nan, np.float32),
    "empty": normal(0, 5),
}
FILES = {"config.json": b'{"limit": Infinity}', "vocab.txt": b"a\n", "1_Pooling/config.json": b"{}"}


@pytest.fixture
def model():
    Path("model/1_Pooling").mkdir(parents=True)
    for name, contents in (FILES | {"api_key.txt": b"", "trainer_state.json": b"{}"}).items():
        Path("model", name).write_bytes(contents)
    save_file(WEIGHTS | KEPT, "model/model.safetensors", {"note": "é"})
    return "model"


def widths(path):
    return {name: getattr(t, "bits", "keep") for name, t in qp.load_file(path).items()}


def test_quantize_a_folder(model):
    report = run("quantize", model, "m.h5", "--bits", 3).stdout
    loaded = load_with_both("m.h5")
    assert loaded.keys() == (WEIGHTS | KEPT).keys()
    for name, values in WEIGHTS.items():
        assert_identical(loaded[name], qp.quantize(values, 3))
        assert f"{loaded[name].quality.error:.5f}    " in report
    for name, values in KEPT.items():
        assert_identical(loaded[name], values)
    with qp.safe_open("m.h5") as file:
        assert (file.files(), file.metadata()) == (FILES, {"note": "é"})
    elements = sum(tensor.size for tensor in loaded.values())
    assert f"{8 * os.path.getsize('m.h5') / elements:.3f} bits per weight" in report


def test_shards_give_the_same_tensors(model):
    run("quantize", model, "whole.h5")
    Path("model/model.safetensors").rename("model/consolidated.safetensors")
    shards = {"model-00001-of-00002.safetensors": WEIGHTS, "model-00002-of-00002.safetensors": KEPT}
    for shard, tensors in shards.items():
        save_file(tensors, Path(model, shard))
    index = {"weight_map": {name: shard for shard in reversed(shards) for name in shards[shard]}}
    Path(model, "model.safetensors.index.json").write_text(json.dumps(index))
    whole = qp.load_file("whole.h5")
    for source in model + "/", "model/model.safetensors.index.json":
        run("quantize", source, "sharded.h5", "--force")
        sharded = qp.load_file("sharded.h5")
        assert sharded.keys() == whole.keys()
        assert set(list(sharded)[: len(WEIGHTS)]) == WEIGHTS.keys()
        for name in whole:
            assert_identical(sharded[name], whole[name])


def test_rules(model):
    rules = ["embed*=keep", "h.0.conv.*=8", "h.*=2", "tiny=6", "*.ln_1.*=5"]
    run("quantize", model, "m.h5", *(f"--rule={rule}" for rule in rules))
    expected = dict.fromkeys(KEPT, "keep") | dict.fromkeys(WEIGHTS, 4)
    expected |= {"embed.weight": "keep", "h.0.conv.weight": 8, "h.0.norm1.linear.weight": 2}
    assert widths("m.h5") == expected | {"tiny": 6, "h.0.ln_1.weight": 5}


@pytest.mark.parametrize("group_size", [100, "row", "tensor"])
def test_quantizer_options(model, group_size):
    run("quantize", model, "m.h5", "--group-size", group_size, "--symmetric", "--compress", "lz4")
    expected = qp.quantize(WEIGHTS["embed.weight"], 4, group_size, symmetric=True)
    assert_identical(load_with_both("m.h5")["embed.weight"], expected)
    assert {t["compression"] for t in run_json("info", "m.h5")["tensors"] if t["packed"]} == {"lz4"}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_in_any_order_and_endianness(save):
    values = normal(40, 5, 147)
    arrays = {"c": values, "f": np.asfortranarray(values), "big/endian": values.astype(">f4")}
    kept = {"é": np.asfortranarray(values[:3, :, :9] * 99).astype(">i2"), "s": np.True_}
    save("in.npz", **arrays, **kept)
    run("quantize", "in.npz", "m.h5")
    loaded = load_with_both("m.h5")
    assert list(loaded) == [*arrays, *kept]
    for name in arrays:
        assert_identical(loaded[name], qp.quantize(values))
    for name in kept:
        assert np.array_equal(loaded[name], kept[name])


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_is_named_after_its_file(version):
    with open("my weights.npy", "wb") as file:
        np.lib.format.write_array(file, normal(99, 99), version)
    run("quantize", "my weights.npy", "m.h5")
    assert_identical(qp.load_file("m.h5")["my weights"], qp.quantize(normal(99, 99)))


def test_tensors_larger_than_the_read_window():
    values = normal(2050, 4099).astype(np.float64)
    np.savez("in.npz", c=values, f=np.asfortranarray(values), kept=np.asfortranarray(values))
    run("quantize", "in.npz", "m.h5", "--rule", "kept=keep")
    loaded, expected = qp.load_file("m.h5"), qp.quantize(values)
    assert_identical(loaded["kept"], values)
    for name in "cf":
        assert_identical(loaded[name], expected)
        assert loaded[name].quality == expected.quality
    run("quantize", "in.npz", "whole.h5", "--group-size", "tensor")
    expected = qp.quantize(values, group_size="tensor")
    for tensor in qp.load_file("whole.h5").values():
        assert_identical(tensor, expected)
        assert tensor.quality == expected.quality


def test_pack_and_export_lose_nothing():
    tensors = KEPT | {"small": np.array([-3, 2], np.int64), "wide": np.array([2**64 - 1], "u8")}
    save_file(tensors, "in.safetensors")
    run("pack", "in.safetensors", "m.h5")
    packed = {name: bits for name, bits in widths("m.h5").items() if bits != "keep"}
    assert packed == {"position_ids": 14, "mask": 1, "small": 3, "wide": 64}
    run("export", "m.h5", "out.safetensors", "--dtype", "float16")
    exported = load_file("out.safetensors")
    assert exported.keys() == tensors.keys()
    for name, values in tensors.items():
        assert_identical(exported[name], values)


def test_a_file_with_no_tensors():
    save_file({}, "in.safetensors")
    assert run_json("quantize", "in.safetensors", "m.h5")["tensors"] == []
    run("info", "m.h5")
    run("verify", "m.h5")
    run("export", "m.h5", "out.safetensors")
    assert load_file("out.safetensors") == {}


def test_fp8_without_scales_is_kept():
    header = {"w": {"dtype": "F8_E4M3", "shape": [100, 256], "data_offsets": [0, 25600]}}
    write_raw_safetensors("in.safetensors", header, bytes(range(256)) * 100)
    run("quantize", "in.safetensors", "m.h5")
    run("export", "m.h5", "out.safetensors")
    [(name, tensor)] = safetensors.deserialize(Path("out.safetensors").read_bytes())
    assert (name, tensor["dtype"], tensor["data"]) == ("w", "F8_E4M3", bytes(range(256)) * 100)


@pytest.mark.parametrize("dtype", [None, "float16"])
def test_export_a_folder(model, dtype):
    run("quantize", model, "m.h5")
    run("export", "m.h5", "out", *(["--dtype", dtype] if dtype else []))
    assert {name: Path("out", name).read_bytes() for name in FILES} == FILES
    with safetensors.safe_open("out/model.safetensors", "np") as file:
        assert file.metadata() == {"format": "pt", "note": "é"}
        for name, values in WEIGHTS.items():
            expected = qp.quantize(values).dequantize(dtype or values.dtype)
            assert_identical(file.get_tensor(name), expected)
        assert_identical(file.get_tensor("tiny"), KEPT["tiny"])


def test_export_restores_both_names_of_a_tie():
    tensor = qp.quantize(normal(99, 99))
    qp.save_file({"a": tensor, "b": tensor}, "m.h5")
    run("export", "m.h5", "out.safetensors")
    assert_identical(load_file("out.safetensors")["b"], tensor)
    assert run_json("info", "m.h5")["total"]["elements"] == tensor.size


def test_only_force_replaces_an_output(model):
    run("quantize", model, "m.h5")
    Path("out").mkdir()
    for name in "out/vocab.txt", "out/mine.txt", "old.h5", "old.safetensors":
        Path(name).write_text("old")
    for words, target in [
        (["quantize", model, "old.h5"], "old.h5"),
        (["export", "m.h5", "old.safetensors"], "old.safetensors"),
        (["export", "m.h5", "out"], "out/vocab.txt"),
    ]:
        before = sorted(Path().rglob("*"))
        assert "--force" in run(*words, status=1).stderr
        assert (sorted(Path().rglob("*")), Path(target).read_bytes()) == (before, b"old")
        run(*words, "--force")
        assert Path(target).read_bytes() != b"old"
    assert Path("out/mine.txt").read_text() == "old"


def test_not_even_force_replaces_the_input(model):
    original = Path("model/model.safetensors").read_bytes()
    run("quantize", model, "./model/model.safetensors", "--force", status=2)
    assert Path("model/model.safetensors").read_bytes() == original


def test_export_refuses_other_formats():
    qp.save_file({}, "m.h5")
    assert ".safetensors" in run("export", "m.h5", "out.npz", status=1).stderr
    assert "not imported from GGUF" in run("export", "m.h5", "out.gguf", status=1).stderr


def test_info(model):
    run("quantize", model, "m.h5")
    summary, text = run_json("info", "m.h5"), run("info", "m.h5").stdout
    described = {tensor["name"]: tensor for tensor in summary["tensors"]}["embed.weight"]
    tensor = qp.quantize(WEIGHTS["embed.weight"])
    assert (described["shape"], described["type"]) == ([300, 147], "uint4")
    assert described["error"] == tensor.quality.error
    assert tensor.nbytes < described["stored_bytes"] < tensor.nbytes + 200
    assert summary["files"] == {name: len(contents) for name, contents in FILES.items()}
    assert all(name in text for name in [*WEIGHTS, *KEPT, *FILES, "note"])


@pytest.mark.parametrize(
    ("text", "index"),
    [
        ("1,2,3", np.s_[1, 2, 3]),
        ("-1", np.s_[-1]),
        ("[1:3, ::-2, -5:]", np.s_[1:3, ::-2, -5:]),
        (":,9:1:-3,999:", np.s_[:, 9:1:-3, 999:]),
        (None, np.s_[:2, :8, :8]),
    ],
)
def test_show_a_slice(text, index):
    tensor, ints = qp.quantize(normal(4, 11, 45)), (normal(4, 11, 45) * 1e17).astype(np.int64)
    qp.save_file({"w": tensor, "i": ints, "p": qp.pack(ints)}, "m.h5")

    def shown(name, *options):
        words = ["show", "m.h5", name, "--json", *options, *([text] if text else [])]
        return json.loads(run(*words).stdout)["values"]

    assert np.float32(shown("w")).tolist() == tensor.dequantize()[index].tolist()
    assert shown("w", "--codes") == tensor.unpack()[index].tolist()
    assert shown("i") == shown("p") == ints[index].tolist()


@pytest.mark.parametrize("dtype", [*FLOAT8S, "float16", "bfloat16"])
def test_show_decodes_every_small_float(dtype):
    size = np.dtype(dtype).itemsize
    values = np.arange(256**size, dtype=f"u{size}").view(dtype)
    qp.save_file({"w": values}, "m.h5")
    shown = np.array([float(value) for value in run_json("show", "m.h5", "w", ":")["values"]])
    assert np.array_equal(shown.astype(np.float32), values.astype(np.float32), equal_nan=True)


def test_names_reach_the_terminal_as_text():
    name = "重み\x1b[2J\x9b%s\n"
    qp.save_file({name: np.ones(1)}, "m.h5", {name: name})
    outputs = run("info", "m.h5").stdout, run("show", "m.h5", name).stdout
    for output in *outputs, run("show", "m.h5", name + "?", status=1).stderr:
        assert r"重み\x1b[2J\xc2\x9b%s\x0a" in output
        assert "\x1b" not in output
    assert run_json("info", "m.h5")["metadata"] == {name: name}


@pytest.mark.parametrize(
    "words",
    [
        "",
        "compress",
        "quantize in",
        "quantize in out extra",
        "quantize in out --bits 0",
        "quantize in out --bits 17",
        "quantize in out --bits 4.5",
        "quantize in out --bits",
        "quantize in out --group-size 0",
        "quantize in out --rule w",
        "quantize in out --rule w=all",
        "pack in out --bits 4",
        "export in out --dtype int8",
        "show m.h5 w 3",
        "show m.h5 w 0,0",
        "show m.h5 w ::0",
        "show m.h5 w a",
    ],
)
def test_misuse(words):
    qp.save_file({"w": np.ones(3)}, "m.h5")
    result = run(*words.split(), status=2)
    assert result.stderr
    assert not result.stdout


def test_shard_names_reach_the_terminal_as_text():
    qp.save_file({"w": np.ones(1)}, "\x1b[2J.h5", max_shard_size=1)
    os.rename("\x1b[2J.h5", "m.h5")
    outputs = [run("info", "m.h5").stdout]
    next(Path().glob("*2J*")).unlink()
    outputs += [run(word, "m.h5", status=1).stderr for word in ("info", "verify")]
    assert all("[2J" in text and "\x1b" not in text for text in outputs)


def test_help_and_version():
    for command in "quantize", "pack", "export", "info", "show", "verify":
        assert command in run("--help").stdout
        assert f"usage: qplanes {command}" in run(command, "--help").stdout
    assert qp.__version__ in run("--version").stdout


def test_progress_is_shown_on_a_terminal(model):
    ours, theirs = pty.openpty()
    subprocess.run([COMMAND, "quantize", model, "m.h5"], stderr=theirs, check=True)
    assert b"%  " in os.read(ours, 4096)


def test_ctrl_c_leaves_no_file(tmp_path):
    # A sparse file of 64 GB, so that the command is still running when the signal comes.
    header = {"w": {"dtype": "F32", "shape": [2**17, 2**17], "data_offsets": [0, 2**36]}}
    write_raw_safetensors("in.safetensors", header)
    os.truncate("in.safetensors", os.path.getsize("in.safetensors") + 2**36)
    with subprocess.Popen(
        [COMMAND, "quantize", "in.safetensors", "m.h5"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and len(os.listdir()) == 1:
            time.sleep(0.001)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert os.listdir() == ["in.safetensors"]
    os.remove("in.safetensors")
