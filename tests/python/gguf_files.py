"""GGUF files for the tests, written by the gguf package."""

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

KEPT = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4 TQ2_0".split()  # noqa: SIM905


def random_blocks(name, *shape):
    """Any bits at all, but for scales that are not finite."""
    count, nbytes = gguf.GGML_QUANT_SIZES[Type[name]]
    random = np.random.default_rng(0)
    blocks = random.integers(256, size=(np.prod(shape) // count, nbytes), dtype=np.uint8)
    with np.errstate(all="ignore"):
        finite = np.isfinite(gguf.dequantize(blocks, Type[name])).all(1)
    finite &= (blocks[:, 0] < 253) | (name != "MXFP4")
    blocks[~finite] = 0
    return blocks.reshape(*shape[:-1], shape[-1] // count * nbytes), Type[name]


def write(tensors, path="in.gguf", prepare=lambda writer: None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    prepare(writer)
    for name, tensor in tensors.items():
        array, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
