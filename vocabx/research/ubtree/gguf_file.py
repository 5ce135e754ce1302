"""Write a drafter's proposer as a GGUF file, which llama.cpp runs as a DFlash draft model."""

from pathlib import Path

import gguf
from safetensors.torch import load_file
from transformers import Qwen3Config

from vocabx.common.files import replacing
from vocabx.research.ubtree.folder import PROPOSER, read_config
from vocabx.serving.commands import DraftModel
from vocabx.serving.gguf.architectures import add_shape
from vocabx.serving.gguf.file import writing
from vocabx.serving.gguf.tokens import add_tokenizer
from vocabx.tokenizer.codec import Codec

ARCHITECTURE = "dflash"
DFLASH_NAMES = {"fc.weight": "fc.weight", "hidden_norm.weight": "enc.output_norm.weight"}  # the rest are as Qwen3's


def export_drafter(drafter: Path, model: Path, folder: Path, name: str | None = None) -> DraftModel:
    read_config(drafter, model)
    config = Qwen3Config.from_json_file(drafter / PROPOSER / "config.json")
    qwen3_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, config.num_hidden_layers)
    tensors = (
        (DFLASH_NAMES.get(name) or str(qwen3_names.get_name(f"model.{name}", try_suffixes=(".weight",))), tensor)
        for name, tensor in load_file(drafter / PROPOSER / "model.safetensors").items()
    )
    file = folder / f"{name or model.resolve().name}.drafter.gguf"
    with replacing(file) as temporary, writing(temporary, ARCHITECTURE, tensors, "f16") as writer:
        writer.add_name(file.stem)
        add_shape(writer, config)
        add_tokenizer(writer, Codec(model), config.vocab_size)
        writer.add_mask_token_id(config.dflash_config["mask_token_id"])
        writer.add_uint32(f"{ARCHITECTURE}.block_size", config.block_size)
        # llama.cpp names a layer's output by the layer that reads it.
        tapped_layers = [layer + 1 for layer in config.dflash_config["target_layer_ids"]]
        writer.add_array(f"{ARCHITECTURE}.target_layers", tapped_layers)
    return DraftModel(file, drafter / PROPOSER)
