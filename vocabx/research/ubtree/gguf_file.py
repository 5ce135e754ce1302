"""Write a drafter's proposer as a GGUF file, which llama.cpp runs as a DFlash draft model."""

from pathlib import Path

import gguf
from safetensors.torch import load_file
from transformers import Qwen3Config

from vocabx.common.files import replacing
from vocabx.research.ubtree.folder import PROPOSER, record_of
from vocabx.serving.gguf.architectures import add_shape
from vocabx.serving.gguf.file import writing
from vocabx.serving.gguf.tokens import add_tokenizer
from vocabx.tokenizer.codec import Codec

ARCHITECTURE = "dflash"
OWN_NAMES = {"fc.weight": "fc.weight", "hidden_norm.weight": "enc.output_norm.weight"}  # the rest are as Qwen3's


def export_drafter(drafter: Path, model: Path, folder: Path) -> Path:
    record_of(drafter, model)
    config = Qwen3Config.from_json_file(drafter / PROPOSER / "config.json")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, config.num_hidden_layers)
    tensors = (
        (OWN_NAMES.get(name) or str(names.get_name(f"model.{name}", try_suffixes=(".weight",))), tensor)
        for name, tensor in load_file(drafter / PROPOSER / "model.safetensors").items()
    )
    target = folder / f"{model.resolve().name}.drafter.gguf"
    with replacing(target) as temporary, writing(temporary, ARCHITECTURE, tensors, "f16") as writer:
        writer.add_name(target.stem)
        add_shape(writer, config)
        add_tokenizer(writer, Codec(model), config.vocab_size)
        writer.add_mask_token_id(config.dflash_config["mask_token_id"])
        writer.add_uint32(f"{ARCHITECTURE}.block_size", config.block_size)
        # llama.cpp names a layer's output by the layer that reads it.
        taps = [layer + 1 for layer in config.dflash_config["target_layer_ids"]]
        writer.add_array(f"{ARCHITECTURE}.target_layers", taps)
    return target
