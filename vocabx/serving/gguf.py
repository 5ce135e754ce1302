"""Write a Llama or Qwen3 model folder as a GGUF file for llama.cpp.

llama.cpp's own converter refuses any vocabulary that it has not seen.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import torch
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel

from vocabx.common.errors import VocabxError
from vocabx.common.files import replacing
from vocabx.config.stored import FORMAT
from vocabx.model.weights import weights_folder
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.families import llama_cpp_name

ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "qwen3": gguf.MODEL_ARCH.QWEN3}
F32, F16, Q8_0 = (gguf.GGMLQuantizationType[name] for name in ("F32", "F16", "Q8_0"))
FILE_TYPES = {"f16": gguf.LlamaFileType.MOSTLY_F16, "q8_0": gguf.LlamaFileType.MOSTLY_Q8_0}
IDS_ONLY = (
    "llama.cpp cannot split text as this model needs. Start llama-server with --no-jinja --chat-template chatml, "
    "and send token ids from its tokenizer.json to /completion."
)


def export(model: Path, precision: str, folder: Path) -> Path:
    """Write `model` into `folder`. The file's name ends `.ids-only.gguf` if llama.cpp cannot tokenize for it."""
    codec = Codec(whole := weights_folder(os.fspath(model)))
    spec = json.loads(codec.tokenizer.to_str())
    _require_supported(model, AutoConfig.from_pretrained(whole), spec)
    network = AutoModelForCausalLM.from_pretrained(whole, dtype="auto")
    split = llama_cpp_name(spec)
    target = folder / f"{model.resolve().name}.{precision}{'' if split else '.ids-only'}.gguf"
    with replacing(target) as temporary:
        architecture = gguf.MODEL_ARCH_NAMES[ARCHITECTURES[network.config.model_type]]
        writer = gguf.GGUFWriter(temporary, architecture, use_temp_file=True)
        writer.add_name(target.stem)
        writer.add_uint32("vocabx.format", FORMAT)
        writer.add_file_type(FILE_TYPES[precision])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        _add_shape(writer, network.config)
        _add_tokenizer(writer, codec, spec, split, network.config.vocab_size)
        for name, tensor in _tensors(network):
            blocks = precision == "q8_0" and tensor.shape[-1] % gguf.GGML_QUANT_SIZES[Q8_0][0] == 0
            kind = F32 if tensor.ndim == 1 else Q8_0 if blocks else F16
            writer.add_tensor(name, gguf.quantize(tensor.float().numpy(), kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    return target


def require_exportable(model: Path) -> None:
    _require_supported(model, AutoConfig.from_pretrained(model), json.loads(Codec(model).tokenizer.to_str()))


def _require_supported(model: Path, config: Any, spec: dict[str, Any]) -> None:
    if config.model_type not in ARCHITECTURES:
        problem = f"the architecture {config.model_type}"
    elif (rope := config.rope_parameters["rope_type"]) not in ("default", "llama3"):
        problem = f"{rope} position scaling"
    elif config.hidden_act != "silu" or getattr(config, "sliding_window", None):
        problem = "an unusual activation or a sliding window"
    elif spec["decoder"]["type"] != "ByteLevel":
        problem = "a tokenizer that is not byte-level"
    else:
        return
    raise VocabxError(f"{model} has {problem}; GGUF export covers plain Llama and Qwen3, so serve this one with vllm")


def _add_shape(writer: gguf.GGUFWriter, config: Any) -> None:
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)


def _add_tokenizer(writer: gguf.GGUFWriter, codec: Codec, spec: dict[str, Any], split: str | None, rows: int) -> None:
    tokens = [codec.tokenizer.id_to_token(number) for number in range(rows)]
    kinds = [gguf.TokenType.NORMAL if token else gguf.TokenType.UNUSED for token in tokens]
    for token in spec["added_tokens"]:
        kinds[token["id"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(split or "superbpe")
    writer.add_token_list([token or f"[PAD{number}]" for number, token in enumerate(tokens)])
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in spec["model"]["merges"]])
    writer.add_bos_token_id(codec.start_id)
    writer.add_eos_token_id(codec.end_id)
    writer.add_add_bos_token(codec.tokenizer.encode("").ids == [codec.start_id])
    writer.add_bool("vocabx.ids_only", not split)
    template = codec.chat.template or ""
    if not split:
        writer.add_description(IDS_ONLY)
        # A template that fails stops llama.cpp, with this message, before it can answer from wrong ids.
        template = f"{{{{ raise_exception('{IDS_ONLY}') }}}}{template}"
    if template:
        writer.add_chat_template(template)


def _tensors(network: PreTrainedModel) -> Iterator[tuple[str, torch.Tensor]]:
    config = network.config
    names = gguf.get_tensor_name_map(ARCHITECTURES[config.model_type], config.num_hidden_layers)
    for name, parameter in network.named_parameters():  # a tied head is left out, and llama.cpp ties it again
        tensor = parameter.detach()
        if config.model_type == "llama" and name.split(".")[-2] in ("q_proj", "k_proj"):
            # llama.cpp rotates neighbouring dimensions of a head; transformers pairs its two halves.
            tensor = tensor.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).reshape(tensor.shape)
        yield str(names.get_name(name, try_suffixes=(".weight", ".bias"))), tensor
    if config.rope_parameters["rope_type"] == "llama3":
        plain = config.rope_parameters["rope_theta"] ** -(torch.arange(0, config.head_dim, 2) / config.head_dim)
        yield "rope_freqs.weight", plain / network.model.rotary_emb.inv_freq
