"""The saving that people already ship: weights rounded to 4 bits, as llama.cpp's q4_0 does."""

from pathlib import Path

import gguf
import torch
from safetensors.torch import load_file, save_file

from vocabx.common.files import write_files
from vocabx.common.hub import INDEXED_BY_TOKEN, NAMED_TEMPLATES, WEIGHT_FILES, copy_files

Q4_0 = gguf.GGMLQuantizationType.Q4_0


def write_rounded(model: Path, folder: Path) -> Path:
    """An ordinary folder, which any engine serves. The token tables are spared, which makes it harder to match."""
    weights, block = sorted(model.glob(WEIGHT_FILES[0])), gguf.GGML_QUANT_SIZES[Q4_0][0]
    write_files((file for file in model.iterdir() if file.is_file() and file not in weights), folder)
    copy_files(model, [NAMED_TEMPLATES], folder)
    for file in weights:
        tensors = load_file(file)
        for name, tensor in tensors.items():
            if tensor.ndim > 1 and tensor.shape[-1] % block == 0 and not INDEXED_BY_TOKEN.search(name):
                values = gguf.dequantize(gguf.quantize(tensor.float().numpy(), Q4_0), Q4_0)
                tensors[name] = torch.from_numpy(values).to(tensor.dtype)
        save_file(tensors, folder / file.name, metadata={"format": "pt"})
    return folder
