import os

import numpy as np
import pytest

import qplanes as qp
from support import assert_identical, load_with_both, relative_error, run

torch = pytest.importorskip(
    "torch", reason="PyTorch is a large download; `tests/run --torch` adds it"
)
safetensors_torch = pytest.importorskip("safetensors.torch")


def tied_model(dtype=torch.float32):
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Embedding(300, 64),
        torch.nn.BatchNorm1d(64),
        torch.nn.Linear(64, 300),
    )
    model[2].weight = model[0].weight
    return model.to(dtype).eval()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_a_state_dict_comes_back_in_its_types_with_its_ties(dtype):
    model, tokens = tied_model(dtype), torch.arange(300)
    original, before = model.state_dict(), model(tokens).detach().double()
    qp.torch.save_file(original, "m.h5", bits=8)
    loaded = qp.torch.load_file("m.h5")
    assert [(n, t.dtype, t.shape) for n, t in loaded.items()] == [
        (n, t.dtype, t.shape) for n, t in original.items()
    ]
    assert loaded["0.weight"] is loaded["2.weight"]
    assert torch.equal(loaded["2.bias"], original["2.bias"])
    model.load_state_dict(loaded)
    assert 0 < relative_error(before, model(tokens).detach().double()) < 0.01


def test_the_rules_are_the_commands():
    state = {name: tensor.clone() for name, tensor in tied_model().state_dict().items()}
    safetensors_torch.save_file(state, "in.safetensors")
    run("quantize", "in.safetensors", "command.h5", "--bits=3", "--rule=2.*=5")
    qp.torch.save_file(state, "python.h5", 3, rules={"2.*": 5})
    command, python = load_with_both("command.h5"), load_with_both("python.h5")
    assert (python["0.weight"].bits, python["2.weight"].bits) == (3, 5)
    assert all(np.array_equal(command[name], python[name]) for name in state)


def test_a_size_is_shared_as_by_the_command():
    state = {name: tensor.clone() for name, tensor in tied_model().state_dict().items()}
    safetensors_torch.save_file(state, "in.safetensors")
    run("quantize", "in.safetensors", "command.h5", "--bpw=3.5", "--rule=2.*=5.5")
    qp.torch.save_file(state, "python.h5", bpw=3.5, rules={"2.*": 5.5})
    command, python = qp.torch.load_file("command.h5"), qp.torch.load_file("python.h5")
    assert qp.load_file("python.h5")["0.weight"].quality.method == "fixed_size"
    assert all(torch.equal(command[name], python[name]) for name in state)


def test_a_rule_for_either_name_of_a_tie_holds():
    state = tied_model().state_dict()
    qp.torch.save_file(state, "m.h5", rules={"2.weight": "keep"})
    assert torch.equal(qp.torch.load_file("m.h5")["0.weight"], state["0.weight"])


def test_views_of_one_storage_are_not_ties():
    base = torch.randn(128, 128, requires_grad=True)
    state = {"whole": base, "transposed": base.T, "half": base[:64], "stepped": base[::2]}
    qp.torch.save_file(state, "m.h5", bits=8)
    for name, tensor in qp.torch.load_file("m.h5").items():
        assert relative_error(state[name].detach(), tensor) < 0.01


def test_dtype_applies_to_floats_only():
    tensors = {
        "quantized": qp.quantize(torch.randn(9, 99, dtype=torch.bfloat16)),
        "kept": torch.ones(3),
        "fp8": torch.ones(3).to(torch.float8_e4m3fn),
        "mask": qp.pack(torch.ones(3, dtype=torch.bool)),
        "ids": torch.tensor(7),
    }
    qp.save_file(tensors, "m.h5")
    for dtype, floats in (
        (None, [torch.bfloat16, torch.float32, torch.float8_e4m3fn]),
        (torch.float16, [torch.float16] * 3),
    ):
        loaded = qp.torch.load_file("m.h5", dtype)
        assert [tensor.dtype for tensor in loaded.values()] == [*floats, torch.bool, torch.int64]
    assert qp.torch.load_file("m.h5", device="meta")["kept"].is_meta


def test_flush_to_zero_changes_nothing():
    values = np.random.default_rng(0).standard_normal((99, 99), np.float32) * 1e-40
    expected = qp.quantize(values).dequantize().tobytes()
    torch.set_flush_denormal(True)
    try:
        assert qp.quantize(values).dequantize().tobytes() == expected
    finally:
        torch.set_flush_denormal(False)


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: {"w": torch.full((99, 99), torch.nan)}, ValueError, r"'w'.*\[0, 0\] is NaN"),
        (lambda: {"l.qweight": torch.zeros(9, 9, dtype=torch.int32)}, qp.Error, "GPTQ"),
        (lambda: {"model": {"w": torch.ones(1)}}, TypeError, "'model'"),
        (lambda: {"w": torch.ones(1, device="meta")}, TypeError, "'w'.*meta"),
        (lambda: {"w": torch.eye(2).to_sparse()}, TypeError, "'w'.*sparse"),
        (lambda: {"w": torch.eye(2).to_mkldnn()}, TypeError, "'w'.*sparse"),
        (lambda: {"w": torch.ones(1, dtype=torch.complex64)}, TypeError, "'w'.*complex64"),
    ],
)
def test_bad_state_dicts(make, error, words, tmp_path):
    with pytest.raises(error, match=words):
        qp.torch.save_file(make(), "m.h5")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("zipped", [False, True])
def test_a_real_pickle_is_recognised(zipped):
    torch.save(tied_model().state_dict(), "model.pt", _use_new_zipfile_serialization=zipped)
    assert "qp.torch.save_file" in run("quantize", "model.pt", "m.h5", status=1).stderr


def test_transformers_loads_an_exported_folder():
    transformers = pytest.importorskip("transformers", reason="`tests/run --torch` adds it")
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_layer=2, n_embd=64, n_head=2, vocab_size=300)
    original = transformers.GPT2LMHeadModel(config).eval()
    original.save_pretrained("model", max_shard_size="200KB")
    run("quantize", "model", "m.h5", "--bits", 8)
    run("export", "m.h5", "out")
    restored = transformers.AutoModelForCausalLM.from_pretrained("out")
    with torch.no_grad():
        logits = (model(torch.arange(20)[None]).logits for model in (original, restored))
        assert 0 < relative_error(*logits) < 0.02


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "int16"])
@pytest.mark.parametrize("versioned", [False, True])
def test_any_dlpack_producer_keeps_its_type(name, versioned):
    source = torch.arange(12).reshape(3, 4).to(getattr(torch, name)).T

    class Producer:
        def __dlpack__(self, **options):
            return source.__dlpack__(**options) if versioned else source.__dlpack__()

    qp.save_file({"t": Producer()}, "t.h5")
    loaded = qp.load_file("t.h5")["t"]
    assert (loaded.dtype.name, loaded.astype(int).tolist()) == (name, source.float().tolist())


def test_torch_tensors_are_operands_and_indices():
    tensor, other = qp.pack([1, 2, 3]), torch.tensor([2, 0, 1])
    assert (tensor + other).tolist() == (other + tensor).tolist() == [3, 2, 4]
    assert tensor[other].tolist() == [3, 1, 2]
    assert tensor @ other.bfloat16() == 5


def test_shards_and_max_bits():
    state = {f"{i}.weight": torch.randn(99, 147, dtype=torch.bfloat16) for i in range(3)}
    qp.torch.save_file(state, "m.h5", 8, max_shard_size="25KB")
    assert len(os.listdir()) == 4
    for name, tensor in qp.torch.load_file("m.h5", torch.float32, max_bits=3).items():
        assert_identical(tensor, qp.quantize(state[name], 8).top_planes(3).dequantize())
