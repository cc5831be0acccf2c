"""Measures how far each way to quantize moves a language model's output, and plots it.

Every method gets the same tensors, and a size is their bytes on disk.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from pydoc_data.topics import topics

import matplotlib.pyplot as plt
import torch
import transformers
from safetensors.torch import load_file

import ggml
import qplanes as qp
from models import GPT2, SMOLLM2, fetch

COMMAND = Path(sys.executable).parent / "qplanes"
GGML_TYPES = "q2_K", "q3_K", "q4_K", "q5_K", "q6_K", "q8_0"
# Texts that Debian and Python ship, so that none is downloaded.
TEXTS = [Path("/usr/share/common-licenses", name).read_text() for name in ("GPL-3", "Apache-2.0")]
TEXTS += [topics[name] for name in ("types", "naming", "import", "debugger", "try", "with")]
TOKENS_EACH = 256


def run(*words):
    words = [COMMAND, *map(str, words), "--force", "--json"]
    return json.loads(subprocess.run(words, check=True, capture_output=True).stdout)


class Study:
    """Its three ways to quantize give a size in MB, and the KL divergence from the original."""

    def __init__(self, name, folder):
        self.source, self.folder = fetch(name), Path(folder)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(
            self.source, dtype=torch.float32
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.source)
        passages = [" ".join(text.split()[100:400]) for text in TEXTS]
        self.tokens = torch.tensor([ids[:TOKENS_EACH] for ids in tokenizer(passages).input_ids])
        self.original = load_file(self.source / "model.safetensors")
        self.reference = self.predict(self.original)
        report = run("quantize", self.source, self.folder / "model.h5")
        self.weights = [tensor["name"] for tensor in report["tensors"] if tensor["packed"]]

    @torch.no_grad()
    def predict(self, state):
        state = {name.removeprefix("model."): tensor for name, tensor in state.items()}
        assert not self.model.base_model.load_state_dict(state, strict=False).missing_keys
        return self.model(self.tokens).logits.log_softmax(-1)

    def divergence(self, state):
        terms = torch.nn.functional.kl_div(
            self.predict(state), self.reference, reduction="sum", log_target=True
        )
        return terms.item() / self.tokens.numel()

    def judge(self, report):
        state = qp.torch.load_file(report["path"], torch.float32)
        return report["packed"]["stored_bytes"] / 1e6, self.divergence(state)

    def quantized(self, *options):
        return self.judge(run("quantize", self.source, self.folder / "model.h5", *options))

    def trimmed(self, max_bits):
        """A smaller read of the file that `quantized` wrote last."""
        paths = self.folder / "model.h5", self.folder / "trimmed.h5"
        return self.judge(run("trim", *paths, "--max-bits", max_bits))

    def with_ggml(self, kind, embedding_kind=None):
        embedding = max(self.weights, key=lambda name: self.original[name].numel())
        kinds = dict.fromkeys(self.weights, kind) | {embedding: embedding_kind or kind}

        def round_trip(name):
            values = self.original[name].float().numpy()
            return name, torch.from_numpy(ggml.round_trip(kinds[name], values))

        with ThreadPoolExecutor(2) as pool:
            state = self.original | dict(pool.map(round_trip, kinds))
        nbytes = sum(ggml.empty_blocks(kinds[name], state[name].numel()).size for name in kinds)
        return nbytes / 1e6, self.divergence(state)


def curves(study):
    for option, widths in (
        ("--bpw", (2.5, 3, 3.5, 4.5, 5.5, 6.5, 8)),
        ("--bits", (2, 3, 4, 5, 6, 8)),
    ):
        yield option, {width: study.quantized(option, width) for width in widths}
        yield f"max_bits of {option} 8", {bits: study.trimmed(bits) for bits in (3, 4, 5, 6)}
    yield "ggml", {kind: study.with_ggml(kind) for kind in GGML_TYPES}
    mixed = {kind: study.with_ggml(kind, "q8_0") for kind in GGML_TYPES[:-1]}
    yield "ggml, embedding in Q8_0", mixed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", help="an SVG file to write")
    arguments = parser.parse_args()
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "qplanes"}
    figure, panels = plt.subplots(1, 2, figsize=(10, 4.6), sharey=True, layout="constrained")
    for name, panel in zip((GPT2, SMOLLM2), panels, strict=True):
        with tempfile.TemporaryDirectory() as folder:
            for position, (label, points) in enumerate(curves(Study(name, folder))):
                for key, (size, divergence) in points.items():
                    print(f"{name:36} {label:24} {key:>5} {size:6.1f} MB {divergence:9.5f}")
                style = f"C{position // 2}{'.:' if position % 2 else 'o-'}"
                panel.semilogy(*zip(*points.values(), strict=True), style, label=label)
        panel.set(title=name, xlabel="quantized tensors on disk, MB")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("KL divergence from the original")
    panels[1].legend()
    figure.savefig(arguments.plot, metadata={"Date": None})


if __name__ == "__main__":
    main()
