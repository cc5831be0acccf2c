"""Times greedy generation on packed weights beside float32 PyTorch, with two threads each."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers

import qplanes as qp
from models import GPT2, fetch
from timing import median_seconds

COMMAND = Path(sys.executable).parent / "qplanes"
PROMPT, NEW_TOKENS = "The river froze in January, and", 48


def packed_model(source, path, **options):
    with torch.device("meta"):
        config = transformers.AutoConfig.from_pretrained(source)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    qp.torch.load_model(model, path, **options)
    return model.eval()


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=GPT2)
    source, path = fetch(parser.parse_args().model), folder / "m.h5"
    subprocess.run([COMMAND, "quantize", source, path], check=True, stdout=subprocess.DEVNULL)
    prompt = transformers.AutoTokenizer.from_pretrained(source)(PROMPT, return_tensors="pt")
    models = {
        "PyTorch": transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32),
        "4 bits": packed_model(source, path),
        "4 bits, int8": packed_model(source, path, activations="int8"),
    }
    lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    calls = [lambda m=m: m.generate(**prompt, **lengths, do_sample=False) for m in models.values()]
    times = median_seconds(calls, 5)
    for name, seconds in zip(models, times, strict=True):
        print(f"{name:14} {NEW_TOKENS / seconds:6.1f} tokens/s {times[0] / seconds:5.2f}x")


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
