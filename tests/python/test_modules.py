"""PyTorch models that run on packed weights."""

import copy
import pickle

import pytest

import qplanes as qp

torch = pytest.importorskip("torch", reason="PyTorch comes with tests/run --torch")
transformers = pytest.importorskip("transformers", reason="it comes with tests/run --torch")
nn = torch.nn
TOKENS = torch.arange(24).view(2, 12) * 7


def tied_model(dtype=torch.float32):
    torch.manual_seed(0)
    layers = nn.Embedding(300, 96), nn.Linear(96, 96), nn.LayerNorm(96), nn.Linear(96, 300, False)
    layers[3].weight = layers[0].weight
    return nn.Sequential(*layers).to(dtype)


def on_meta(make, *arguments):
    with torch.device("meta"):
        return make(*arguments)


def saved(model, **options):
    """The model, with the weights that the file holds."""
    qp.torch.save_file(model.state_dict(), "m.h5", **options)
    model.load_state_dict(qp.torch.load_file("m.h5"))
    return model.eval()


def assert_close(found, expected, tolerance=1e-5):
    assert found.dtype == expected.dtype
    assert (found - expected).abs().max() <= tolerance * expected.abs().max()


@pytest.mark.parametrize("meta", [False, True])
@pytest.mark.parametrize("options", [{}, {"bits": 3, "group_size": "tensor"}, {"bpw": 5}])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float16, 3e-3), (torch.bfloat16, 2e-2)]
)
def test_a_model_gives_the_dequantized_outputs(dtype, tolerance, options, meta):
    plain = saved(tied_model(dtype), **options)
    model = on_meta(tied_model, dtype) if meta else tied_model(dtype)
    assert qp.torch.load_model(model, "m.h5") == ([], [])
    kinds = [type(layer).__name__ for layer in model]
    assert kinds == ["PackedEmbedding", "PackedLinear", "LayerNorm", "PackedLinear"]
    assert model[0].packed is model[3].packed
    assert sum(parameter.numel() for parameter in model.parameters()) == 3 * 96
    for tokens in TOKENS, TOKENS[0, :1].int():
        assert_close(model(tokens), plain(tokens), tolerance)
    assert model(TOKENS[:0]).shape == (0, 12, 300)


def test_fewer_bits_at_loading_or_between_calls():
    plain, model, narrow = saved(tied_model(), bits=8), tied_model(), tied_model()
    qp.torch.load_model(model, "m.h5")
    qp.torch.load_model(narrow, "m.h5", 3)
    plain.load_state_dict(qp.torch.load_file("m.h5", max_bits=3))
    assert_close(narrow(TOKENS), plain(TOKENS))
    for layer in model[0], model[1], model[3]:
        layer.packed = layer.packed.top_planes(3)
    assert torch.equal(model(TOKENS), narrow(TOKENS))


def test_int8_activations_are_an_option():
    plain, model = saved(tied_model()), tied_model()
    qp.torch.load_model(model, "m.h5", activations="int8")
    assert 1e-4 < (model(TOKENS) - plain(TOKENS)).norm() / plain(TOKENS).norm() < 0.02


@pytest.mark.parametrize("rules", [None, {"0.weight": "keep"}])
def test_one_name_of_a_tie_is_enough(rules):
    state = tied_model().state_dict()
    del state["3.weight"]
    qp.torch.save_file(state, "m.h5", rules=rules)
    model = on_meta(tied_model)
    qp.torch.load_model(model, "m.h5")
    assert getattr(model[0], "packed", model[0].weight) is getattr(
        model[3], "packed", model[3].weight
    )
    assert model(TOKENS).isfinite().all()


def test_names_and_shapes_are_reported_as_by_load_state_dict():
    state = tied_model().state_dict() | {"extra.weight": torch.randn(99, 99)}
    del state["1.weight"], state["2.bias"]
    qp.torch.save_file(state, "m.h5")
    expected = tied_model().load_state_dict(state, strict=False)
    assert qp.torch.load_model(tied_model(), "m.h5", strict=False) == expected
    with pytest.raises(
        RuntimeError, match=r'(?s)Missing.*"1.weight", "2.bias".*Unexpected.*"extra'
    ):
        qp.torch.load_model(tied_model(), "m.h5")
    qp.torch.save_file(tied_model().state_dict() | {"1.weight": torch.randn(99, 96)}, "m.h5")
    with pytest.raises(RuntimeError, match=r"size mismatch for 1\.weight"):
        qp.torch.load_model(tied_model(), "m.h5")


def test_gradients_and_bad_indices_are_errors():
    model = saved(tied_model())
    qp.torch.load_model(model, "m.h5")
    for output in model(TOKENS), model[0](TOKENS):
        with pytest.raises(RuntimeError, match="for inference"):
            output.sum().backward()
    for index in -1, 300:
        with pytest.raises(IndexError):
            model(torch.tensor([index]))


def test_it_stays_an_ordinary_model():
    plain, model = saved(tied_model()), on_meta(tied_model)
    qp.torch.load_model(model, "m.h5")
    state = model.state_dict()
    assert state.keys() == plain.state_dict().keys()
    assert all(torch.equal(state[name], tensor) for name, tensor in plain.state_dict().items())
    assert torch.equal(model[1].weight * 2, plain[1].weight * 2)
    with pytest.raises(RuntimeError, match="cannot be changed"):
        model[1].weight.mul_(2)
    for other in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert torch.equal(other(TOKENS), model(TOKENS))
    assert_close(model.half()(TOKENS), plain.half()(TOKENS), 3e-3)


class Doubling(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


@torch.no_grad()
def test_layers_that_use_the_weight_their_own_way_still_work():
    def make():
        return nn.Sequential(
            Doubling(96, 96), nn.TransformerEncoderLayer(96, 4, 128, batch_first=True)
        )

    plain, model, x = saved(make()), on_meta(make).eval(), torch.randn(2, 5, 96)
    qp.torch.load_model(model, "m.h5")
    assert type(model[0]) is Doubling
    assert type(model[1].linear1) is qp.torch.PackedLinear
    assert_close(model(x), plain(x))


def test_a_buffer_that_nothing_can_fill_is_named():
    def make():
        model = tied_model()
        model[2].register_buffer("table", torch.ones(3), persistent=False)
        return model

    saved(make())
    with pytest.raises(RuntimeError, match=r"'2\.table' is on the meta device"):
        qp.torch.load_model(on_meta(make), "m.h5")


SIZES = {"hidden_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 300}
FAMILIES = {
    "gpt2": (transformers.AutoModelForCausalLM, {}),
    "llama": (transformers.AutoModelForCausalLM, {"intermediate_size": 128}),
    "bert": (transformers.AutoModelForMaskedLM, {"intermediate_size": 128}),
    "t5": (transformers.AutoModelForSeq2SeqLM, {"d_ff": 128, "decoder_start_token_id": 0}),
}


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_transformers_models_made_on_the_meta_device(family):
    kind, options = FAMILIES[family]
    config = transformers.AutoConfig.for_model(family, **SIZES, **options)
    plain, model = saved(kind.from_config(config)), on_meta(kind.from_config, config).eval()
    qp.torch.load_model(model, "m.h5")
    assert not any(
        parameter.ndim > 1 and parameter.numel() > 4096 for parameter in model.parameters()
    )
    assert_close(model(TOKENS, labels=TOKENS).logits, plain(TOKENS, labels=TOKENS).logits, 1e-4)


def test_a_checkpoint_of_the_base_model_fills_one_with_a_head():
    config = transformers.AutoConfig.for_model("gpt2", **SIZES)
    plain = transformers.AutoModelForCausalLM.from_config(config).eval()
    saved(plain.transformer)
    model = on_meta(transformers.AutoModelForCausalLM.from_config, config).eval()
    qp.torch.load_model(model, "m.h5")
    assert_close(model(TOKENS).logits, plain(TOKENS).logits, 1e-4)
