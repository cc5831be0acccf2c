"""Real models, quantized by ggml itself, in and out."""

import filecmp
import json
import os

import gguf
import numpy as np
import pytest
import safetensors.numpy

import ggml
import gguf_files
import qplanes as qp
from models import GPT2, MINILM, fetch
from support import assert_identical, run


def ggml_name(name):
    return name.lower().replace("_k", "_K")


def quantized(name, weights):
    """A row that is not whole blocks is flattened, and other tensors stay as floats."""
    if weights.ndim != 2 or weights.dtype != np.float32 or weights.size < 4096:
        return weights
    rows = weights.size // (ggml.BLOCK if weights.shape[1] % ggml.BLOCK else weights.shape[1])
    blocks = ggml.empty_blocks(ggml_name(name), weights.size)
    ggml.quantize(ggml_name(name), weights, blocks)
    return blocks.reshape(rows, -1), gguf.GGMLQuantizationType[name]


@pytest.mark.parametrize(
    ("model", "name"), [*((MINILM, name) for name in gguf_files.KEPT), (GPT2, "Q2_K")]
)
def test_values_size_and_the_way_back(model, name):
    weights = safetensors.numpy.load_file(fetch(model) / "model.safetensors")
    # GGUF leaves out GPT-2's causal masks.
    tensors = {key: quantized(name, array) for key, array in weights.items() if array.ndim < 4}
    tokens = list(json.loads((fetch(model) / "tokenizer.json").read_text())["model"]["vocab"])
    gguf_files.write(tensors, prepare=lambda writer: writer.add_token_list(tokens))
    run("import", "in.gguf", "m.h5")
    run("export", "m.h5", "out.gguf")
    assert filecmp.cmp("in.gguf", "out.gguf", shallow=False)
    for key, tensor in qp.load_file("m.h5").items():
        if isinstance(tensor, qp.QTensor):
            expected = np.empty(tensor.shape, np.float32)
            ggml.dequantize(ggml_name(name), tensors[key][0], expected)
            assert_identical(tensor, expected)
    ratio = os.path.getsize("m.h5") / os.path.getsize("in.gguf")
    print(f"\n{model}, {name}: {ratio:.4f} of the GGUF file's size")
    assert ratio <= 1.02
