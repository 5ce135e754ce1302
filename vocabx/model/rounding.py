"""A copy of a model with its weights rounded as llama.cpp rounds them: a saving that people already ship."""

from pathlib import Path

import gguf
import torch
from safetensors.torch import load_file, save_file

from vocabx.common.files import write_files
from vocabx.common.hub import INDEXED_BY_TOKEN, NAMED_TEMPLATES, WEIGHT_FILES, copy_files


def write_rounded(model: Path, folder: Path, precision: str = "q8_0") -> Path:
    """An ordinary folder, which any engine serves. The token tables are spared."""
    quantization = gguf.GGMLQuantizationType[precision.upper()]
    block_size, _ = gguf.GGML_QUANT_SIZES[quantization]
    weight_files = sorted(model.glob(WEIGHT_FILES[0]))
    write_files((file for file in model.iterdir() if file.is_file() and file not in weight_files), folder)
    copy_files(model, [NAMED_TEMPLATES], folder)
    for file in weight_files:
        tensors = load_file(file)
        for name, tensor in tensors.items():
            if tensor.ndim > 1 and tensor.shape[-1] % block_size == 0 and not INDEXED_BY_TOKEN.search(name):
                values = gguf.dequantize(gguf.quantize(tensor.float().numpy(), quantization), quantization)
                tensors[name] = torch.from_numpy(values).to(tensor.dtype)
        save_file(tensors, folder / file.name, metadata={"format": "pt"})
    return folder
