"""What llama.cpp calls each architecture, its sizes and its tensors."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import gguf
import torch
from transformers import Conv1D, PreTrainedModel

Tensors = Iterator[tuple[str, torch.Tensor]]
ARCH = gguf.MODEL_ARCH
GELU = ("gelu", "gelu_new", "gelu_pytorch_tanh")


class Architecture(NamedTuple):
    kind: gguf.MODEL_ARCH
    activations: tuple[str, ...] = ("silu",)
    interleaved: bool = False  # llama.cpp rotates neighbouring dimensions of a head; transformers pairs its two halves
    gemma: bool = False  # its norms are stored less one, and llama.cpp knows its sliding windows
    needs_head: bool = False  # llama.cpp does not tie it


ARCHITECTURES = {
    "llama": Architecture(ARCH.LLAMA, interleaved=True),
    "mistral": Architecture(ARCH.LLAMA, interleaved=True),
    "smollm3": Architecture(ARCH.SMOLLM3, interleaved=True),
    "granite": Architecture(ARCH.GRANITE, interleaved=True),
    "qwen2": Architecture(ARCH.QWEN2),
    "qwen3": Architecture(ARCH.QWEN3),
    "qwen3_moe": Architecture(ARCH.QWEN3MOE),
    "olmo2": Architecture(ARCH.OLMO2, needs_head=True),
    "phi": Architecture(ARCH.PHI2, GELU, needs_head=True),
    "phi3": Architecture(ARCH.PHI3),
    "gemma2": Architecture(ARCH.GEMMA2, GELU, gemma=True),
    "gemma3_text": Architecture(ARCH.GEMMA3, GELU, gemma=True),
    "gpt2": Architecture(ARCH.GPT2, GELU),
    "gpt_neox": Architecture(ARCH.GPTNEOX, GELU, needs_head=True),
}
# The first of these keys that a config has is written by that method.
SIZES = {
    "add_vocab_size": ("vocab_size",),
    "add_block_count": ("num_hidden_layers",),
    "add_embedding_length": ("hidden_size",),
    "add_head_count": ("num_attention_heads",),
    "add_head_count_kv": ("num_key_value_heads", "num_attention_heads"),
    "add_layer_norm_rms_eps": ("rms_norm_eps",),
    "add_layer_norm_eps": ("layer_norm_eps", "layer_norm_epsilon"),
    "add_parallel_residual": ("use_parallel_residual",),
    "add_expert_count": ("num_experts",),
    "add_expert_used_count": ("num_experts_per_tok",),
    "add_expert_feed_forward_length": ("moe_intermediate_size",),
    "add_attn_logit_softcapping": ("attn_logit_softcapping",),
    "add_final_logit_softcapping": ("final_logit_softcapping",),
    "add_attention_scale": ("attention_multiplier",),
    "add_embedding_scale": ("embedding_multiplier",),
    "add_residual_scale": ("residual_multiplier",),
    "add_logit_scale": ("logits_scaling",),
}


def obstacle(config: Any) -> str | None:
    """Why llama.cpp would not run this model as transformers does, from a file written here."""
    if (own := ARCHITECTURES.get((text := config.get_text_config()).model_type)) is None:
        return f"the architecture {text.model_type}"
    activation = _first(text, "hidden_activation", "hidden_act", "activation_function")
    faults = {
        f"{_rope(text).get('rope_type')} position scaling": _rope(text).get("rope_type", "default")
        not in ("default", "linear", *["llama3"] * (own.kind == ARCH.LLAMA)),
        f"the activation {activation}": activation not in own.activations,
        "a head of its own (resize.untie, distill.untie, resize.init state), which llama.cpp's Gemma 2 lacks": own.kind
        == ARCH.GEMMA2
        and not text.tie_word_embeddings,
        "experts that are not all weighed alike": own.kind == ARCH.QWEN3MOE
        and (text.mlp_only_layers or text.decoder_sparse_step != 1 or not text.norm_topk_prob),
    }
    return next((fault for fault, present in faults.items() if present), None)


def add_shape(writer: gguf.GGUFWriter, config: Any) -> None:
    for method, keys in SIZES.items():
        if (value := _first(config, *keys)) is not None:
            getattr(writer, method)(value)
    writer.add_feed_forward_length(_first(config, "intermediate_size", "n_inner") or 4 * config.hidden_size)
    writer.add_key_length(width := _head_width(config))
    writer.add_value_length(width)
    positions, window = config.max_position_embeddings, getattr(config, "sliding_window", None)
    if ARCHITECTURES[config.model_type].gemma:
        writer.add_sliding_window(config.sliding_window)
        full = [kind == "full_attention" for kind in config.layer_types]
        writer.add_sliding_window_pattern([*full, True].index(True) + 1)
        if local := config.rope_parameters.get("sliding_attention"):
            writer.add_rope_freq_base_swa(local["rope_theta"])
    elif window:
        positions = min(positions, window)  # beyond it llama.cpp would attend to more than the model did
    writer.add_context_length(positions)
    if rope := _rope(config):
        writer.add_rope_dimension_count(int(width * rope.get("partial_rotary_factor", 1)))
        writer.add_rope_freq_base(rope["rope_theta"])
        if rope["rope_type"] == "linear":
            writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
            writer.add_rope_scaling_factor(rope["factor"])


def tensors_of(network: PreTrainedModel) -> Tensors:
    """The text model's, under llama.cpp's names."""
    config = network.config.get_text_config()
    own = ARCHITECTURES[config.model_type]
    names = gguf.get_tensor_name_map(own.kind, config.num_hidden_layers)
    decoder, head = network.get_decoder(), network.get_output_embeddings()
    for name, tensor in decoder.named_parameters(network.base_model_prefix):
        module = decoder.get_submodule(".".join(name.split(".")[1:-1]))
        laid_out = tensor.T if isinstance(module, Conv1D) and tensor.ndim > 1 else tensor
        for part, values in _rearranged(own, config, name, laid_out.detach()):
            yield str(names.get_name(part, try_suffixes=(".weight", ".bias"))), values
    for name, tensor in head.named_parameters("output"):
        if own.needs_head or tensor is not network.get_input_embeddings().weight:
            yield name, tensor.detach()
    if _rope(config).get("rope_type") == "llama3":
        plain = _rope(config)["rope_theta"] ** -(torch.arange(0, config.head_dim, 2) / config.head_dim)
        yield "rope_freqs.weight", plain / decoder.rotary_emb.inv_freq


def _rearranged(own: Architecture, config: Any, name: str, tensor: torch.Tensor) -> Tensors:
    width, (*_, module, leaf) = _head_width(config), name.split(".")
    if module == "experts":
        parts = ("gate_proj", "up_proj") if leaf == "gate_up_proj" else (leaf,)
        for part, values in zip(parts, tensor.chunk(len(parts), dim=1), strict=True):
            yield f"{name.removesuffix(leaf)}{part}.weight", values
    elif own.interleaved and module in ("q_proj", "k_proj"):
        yield name, tensor.unflatten(0, (-1, 2, width // 2)).transpose(1, 2).reshape(tensor.shape)
    elif module == "query_key_value":  # from head by head, to all queries, then keys, then values
        yield name, tensor.unflatten(0, (-1, 3, width)).transpose(0, 1).reshape(tensor.shape)
    else:
        yield name, tensor.float() + 1 if own.gemma and module.endswith("norm") else tensor


def _rope(config: Any) -> dict[str, Any]:
    rope = getattr(config, "rope_parameters", None) or {}
    return dict(rope.get("full_attention", rope))


def _head_width(config: Any) -> int:
    return int(_first(config, "head_dim") or config.hidden_size // config.num_attention_heads)


def _first(config: Any, *keys: str) -> Any:
    return next((value for key in keys if (value := getattr(config, key, None)) is not None), None)
