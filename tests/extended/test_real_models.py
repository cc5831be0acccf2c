"""Real models at 4 bits: quantized, verified, inspected, loaded and run beside the originals."""

import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file
from sklearn.datasets import load_sample_images

import ggml
import qplanes as qp
from divergence import Study
from generation import packed_model
from models import GPT2, MINILM, RESNET, SMOLLM2, fetch
from support import ROOT, load_with_both, run

SENTENCES = [
    "The river froze in January, and the ferry stayed at its dock until the spring.",
    "In winter the ice stopped the boat from crossing.",
    "A binary search halves the list at every step, so it needs few comparisons.",
    "Bring the water to a boil, add the pasta, and stir it for the first minute.",
    "The committee will meet on Thursday to discuss next year's budget.",
    "She opened the window and listened to the rain falling on the roof.",
    "Prices rose more slowly last month, according to figures released on Friday.",
    "The telescope collects light from galaxies that formed billions of years ago.",
]


def variants(name):
    """State dicts: the original, ours, and Q4_K's on the same tensors."""
    run("quantize", fetch(name), "model.h5", "--bits", 4)
    run("verify", "model.h5")
    subprocess.run(["h5dump", "-A", "model.h5"], check=True, stdout=subprocess.DEVNULL)
    original = load_file(fetch(name) / "model.safetensors")
    q4_k = copy.copy(original)
    for key, tensor in load_with_both("model.h5").items():
        if isinstance(tensor, qp.QTensor):
            q4_k[key] = torch.from_numpy(ggml.round_trip("q4_K", original[key].numpy()))
    return original, qp.torch.load_file("model.h5"), q4_k


@torch.no_grad()
def outputs(module, states, forward):
    for state in states:
        assert not module.load_state_dict(state, strict=False).missing_keys
        yield forward()


def divergence(original, other):
    p, q = original.log_softmax(-1), other.log_softmax(-1)
    return (p.exp() * (p - q)).sum(-1).mean().item()


def agreement(original, other):
    return (original.argmax(-1) == other.argmax(-1)).float().mean().item()


def report(name, measure, original, ours, q4_k):
    figures = measure(original, ours), measure(original, q4_k)
    print(f"\n{name}: {measure.__name__} {figures[0]:.4f}, and {figures[1]:.4f} with Q4_K")
    return figures[0]


def cosine(original, other):
    return torch.cosine_similarity(original, other).mean().item()


def test_gpt2():
    states = variants(GPT2)
    run("export", "model.h5", "exported")
    tokenizer = transformers.AutoTokenizer.from_pretrained("exported")
    # Debian ships this text, so that the sample is long and needs no download.
    licence = " ".join(Path("/usr/share/common-licenses/GPL-3").read_text().split())
    tokens = torch.tensor(tokenizer(" ".join([*SENTENCES, licence])).input_ids[:2048]).view(8, -1)
    model = transformers.AutoModelForCausalLM.from_pretrained("exported")
    with torch.no_grad():
        exported = model(tokens).logits
    logits = list(outputs(model.transformer, states, lambda: model(tokens).logits))
    assert torch.equal(exported, logits[1])
    assert report(GPT2, divergence, *logits) < 0.12
    assert report(GPT2, agreement, *logits) > 0.75


@pytest.mark.parametrize("name", [GPT2, SMOLLM2])
def test_a_size_beats_q4_k_on_the_output(name):
    study = Study(name, ".")
    (size, ours), (peer_size, q4_k) = study.quantized("--bpw=4.5"), study.with_ggml("q4_K")
    print(f"\n{name}: KL divergence {ours:.4f} with --bpw 4.5, and {q4_k:.4f} with Q4_K")
    assert 0.99 * peer_size <= size <= peer_size
    assert ours <= 0.5 * q4_k
    assert ours < study.quantized("--bits=4")[1]


@pytest.mark.parametrize("name", [GPT2, SMOLLM2])
@torch.no_grad()
def test_a_language_model_runs_packed(name):
    run("quantize", fetch(name), "model.h5")
    run("export", "model.h5", "exported", "--dtype=float32")
    model = packed_model(fetch(name), "model.h5")
    plain = transformers.AutoModelForCausalLM.from_pretrained("exported", dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained("exported")
    tokens = torch.tensor([tokenizer(" ".join(SENTENCES)).input_ids])
    for part in tokens, tokens[:, :1]:
        assert torch.allclose(model(part).logits, plain(part).logits, atol=2e-3)
    how = {"max_new_tokens": 20, "do_sample": False}
    assert torch.equal(model.generate(tokens[:, :9], **how), plain.generate(tokens[:, :9], **how))

    packed = {
        id(layer.packed): layer.packed for layer in model.modules() if hasattr(layer, "packed")
    }
    # The first product leaves four more bytes for each group.
    nbytes = sum(tensor.nbytes + tensor.size // 8 for tensor in packed.values())
    nbytes += sum(tensor.nbytes for tensor in model.parameters())
    share = nbytes / sum(tensor.nbytes for tensor in plain.parameters())
    print(f"\n{name}: the weights take {share:.3f} of the float32 model's memory")
    assert share < 1 / 5


def test_minilm():
    states = variants(MINILM)
    run("export", "model.h5", "exported")
    assert Path("exported/1_Pooling/config.json").is_file()
    tokenizer = transformers.AutoTokenizer.from_pretrained("exported")
    batch = tokenizer(SENTENCES, padding=True, return_tensors="pt")
    model = transformers.AutoModel.from_pretrained("exported")

    def embed():
        return (model(**batch).last_hidden_state * batch.attention_mask[..., None]).sum(1)

    embeddings = list(outputs(model, states, embed))
    assert report(MINILM, cosine, *embeddings) > 0.97
    assert torch.cosine_similarity(embeddings[1][:1], embeddings[1][1:]).argmax() == 0


def photographs():
    """Crops of the two photographs that scikit-learn ships."""
    images = torch.from_numpy(np.stack(load_sample_images().images)).permute(0, 3, 1, 2) / 255
    crops = images.unfold(2, 224, 67).unfold(3, 224, 104).permute(0, 2, 3, 1, 4, 5).flatten(0, 2)
    mean, deviation = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
    return (crops - torch.tensor(mean)[:, None, None]) / torch.tensor(deviation)[:, None, None]


def test_resnet():
    model, crops = timm.create_model("resnet18").eval(), photographs()
    logits = list(outputs(model, variants(RESNET), lambda: model(crops)))
    assert report(RESNET, cosine, *logits) > 0.97
    assert report(RESNET, divergence, *logits) < 0.5
    assert report(RESNET, agreement, *logits) > 0.6


def test_size_and_error_meet_their_targets():
    assert subprocess.run([sys.executable, ROOT / "tests/bench/accuracy.py"]).returncode == 0
