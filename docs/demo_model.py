"""Prints the folder of a model for the demo: one from Hugging Face, or the built-in one."""

import json
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import save_file


def write_small_model(folder: Path) -> None:
    """An untrained GPT-2 of two layers, with seeded weights."""
    width, vocabulary, positions, layers = 256, 2048, 128, 2
    random = np.random.default_rng(0)
    matrices = {"wte": (vocabulary, width), "wpe": (positions, width)}
    norms = ["ln_f"]
    for layer in (f"h.{number}" for number in range(layers)):
        matrices[f"{layer}.attn.c_attn"] = width, 3 * width
        matrices[f"{layer}.attn.c_proj"] = width, width
        matrices[f"{layer}.mlp.c_fc"] = width, 4 * width
        matrices[f"{layer}.mlp.c_proj"] = 4 * width, width
        norms += [f"{layer}.ln_1", f"{layer}.ln_2"]
    tensors = {f"{n}.weight": 0.02 * random.standard_normal(s) for n, s in matrices.items()}
    tensors |= {f"{n}.bias": np.zeros(s[1]) for n, s in matrices.items() if n.startswith("h.")}
    for name in norms:
        tensors |= {f"{name}.weight": np.ones(width), f"{name}.bias": np.zeros(width)}
    folder.mkdir(exist_ok=True)
    save_file({n: t.astype(np.float16) for n, t in tensors.items()}, folder / "model.safetensors")
    sizes = {"n_embd": width, "vocab_size": vocabulary, "n_positions": positions, "n_layer": layers}
    (folder / "config.json").write_text(json.dumps({"model_type": "gpt2", "n_head": 4, **sizes}))


if __name__ == "__main__":
    if name := sys.argv[1]:
        try:
            patterns = ["*.safetensors", "*.json", "*.txt", "*.model", "*.jinja"]
            print(snapshot_download(name, allow_patterns=patterns))
        except (OSError, ValueError) as error:
            sys.exit(f"{name} is neither a path nor a model that can be downloaded: {error}")
    else:
        write_small_model(Path("small-model"))
        print("small-model")
