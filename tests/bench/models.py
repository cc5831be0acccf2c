"""The real models that the benchmarks and the extended tests use."""

from pathlib import Path

from huggingface_hub import snapshot_download

GPT2 = "openai-community/gpt2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RESNET = "timm/resnet18.a1_in1k"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = GPT2, MINILM, RESNET


def fetch(name):
    return Path(snapshot_download(name, allow_patterns=["model.safetensors", "*.json", "*.txt"]))
