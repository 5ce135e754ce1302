"""What llama.cpp calls each architecture, its sizes and its tensors."""

import re
from typing import Any, NamedTuple

import gguf
import torch
from transformers import Conv1D, PreTrainedModel

from vocabx.serving.gguf.families import Family, Gemma4, Granite4, Lfm2, Metadata, Qwen3_5, Tensors

ARCH = gguf.MODEL_ARCH
GELU = ("gelu", "gelu_new", "gelu_pytorch_tanh")
LAYER_TENSOR = re.compile(r"(?P<layer>\w+\.\w+\.(?P<index>\d+))\.(?P<name>.+)")
SUFFIXES = (".weight", ".bias", ".scale")
UNROTATED = 1e30  # what divides the frequency of a dimension that has no rotation


class Architecture(NamedTuple):
    kind: gguf.MODEL_ARCH
    activations: tuple[str, ...] = ("silu",)
    interleaved: bool = False  # llama.cpp rotates neighbouring dimensions of a head; transformers pairs its two halves
    norms_less_one: bool = False  # as transformers stores them
    has_windows: bool = False  # llama.cpp knows its sliding windows
    needs_head: bool = False  # llama.cpp does not tie it
    rope_types: tuple[str, ...] = ("default", "linear")
    family: Family = Family()


LLAMA = Architecture(ARCH.LLAMA, interleaved=True, rope_types=("default", "linear", "llama3"))
ARCHITECTURES = {
    "llama": LLAMA,
    "mistral": LLAMA,
    "smollm3": Architecture(ARCH.SMOLLM3, interleaved=True),
    "granite": Architecture(ARCH.GRANITE, interleaved=True),
    "granitemoehybrid": Architecture(ARCH.GRANITE_HYBRID, interleaved=True, family=Granite4()),
    "lfm2": Architecture(ARCH.LFM2, family=Lfm2()),
    "qwen2": Architecture(ARCH.QWEN2),
    "qwen3": Architecture(ARCH.QWEN3),
    "qwen3_moe": Architecture(ARCH.QWEN3MOE),
    "qwen3_5_text": Architecture(ARCH.QWEN35, norms_less_one=True, family=Qwen3_5()),
    "olmo2": Architecture(ARCH.OLMO2, needs_head=True),
    "phi": Architecture(ARCH.PHI2, GELU, needs_head=True),
    "phi3": Architecture(ARCH.PHI3),
    "gemma2": Architecture(ARCH.GEMMA2, GELU, norms_less_one=True, has_windows=True),
    "gemma3_text": Architecture(ARCH.GEMMA3, GELU, norms_less_one=True, has_windows=True),
    "gemma4_text": Architecture(ARCH.GEMMA4, GELU, has_windows=True, rope_types=("proportional",), family=Gemma4()),
    "gpt2": Architecture(ARCH.GPT2, GELU),
    "gpt_neox": Architecture(ARCH.GPTNEOX, GELU, needs_head=True),
}
# Each takes the first of these keys that a config has.
SIZES = {
    "vocab_size": ("vocab_size",),
    "block_count": ("num_hidden_layers",),
    "embedding_length": ("hidden_size",),
    "head_count": ("num_attention_heads",),
    "head_count_kv": ("num_key_value_heads", "num_attention_heads"),
    "layer_norm_rms_eps": ("rms_norm_eps",),
    "layer_norm_eps": ("layer_norm_eps", "layer_norm_epsilon"),
    "parallel_residual": ("use_parallel_residual",),
    "expert_count": ("num_experts",),
    "expert_used_count": ("num_experts_per_tok",),
    "expert_feed_forward_length": ("moe_intermediate_size",),
    "attn_logit_softcapping": ("attn_logit_softcapping",),
    "final_logit_softcapping": ("final_logit_softcapping",),
    "attention_scale": ("attention_multiplier",),
    "embedding_scale": ("embedding_multiplier",),
    "residual_scale": ("residual_multiplier",),
    "logit_scale": ("logits_scaling",),
}


def architecture_of(config: Any) -> Architecture:
    architecture = ARCHITECTURES[config.model_type]
    if architecture.kind == ARCH.GRANITE_HYBRID and "linear_attention" not in config.layer_types:
        # Some Granite 4 models have attention alone, on which llama.cpp's hybrid crashes.
        return architecture._replace(kind=ARCH.GRANITE_MOE if config.num_local_experts else ARCH.GRANITE)
    return architecture


def obstacle(config: Any) -> str | None:
    """What keeps llama.cpp from running this model as transformers does, from a file written here."""
    config = config.get_text_config()
    architecture = ARCHITECTURES.get(config.model_type)
    if architecture is None:
        return f"the architecture {config.model_type}"
    rope_type = _rope(config).get("rope_type", "default")
    if rope_type not in architecture.rope_types:
        return f"{rope_type} position scaling"
    activation = _first(config, "hidden_activation", "hidden_act", "activation_function") or "silu"
    if activation not in architecture.activations:
        return f"the activation {activation}"
    if architecture.kind == ARCH.QWEN3MOE and (
        config.mlp_only_layers or config.decoder_sparse_step != 1 or not config.norm_topk_prob
    ):
        return "experts that are not all weighed alike"
    if architecture.kind == ARCH.QWEN35 and not _attends_at_intervals(config.layer_types):
        return "attention layers at uneven intervals"
    if architecture.kind == ARCH.LFM2 and config.conv_bias:
        return "biases in its convolutions"
    if architecture.kind == ARCH.GRANITE_HYBRID and (config.mamba_n_groups > 1 or config.mamba_proj_bias):
        return "Mamba layers with groups or biases"
    return None


def add_shape(writer: gguf.GGUFWriter, config: Any) -> None:
    architecture = architecture_of(config)
    # Where layers differ, transformers tells their sizes only layer by layer, and the family has the rest.
    sized = config.per_layer_config[0] if config.is_heterogeneous else config
    metadata = {key: _first(sized, *config_keys) for key, config_keys in SIZES.items()}
    metadata["feed_forward_length"] = _first(sized, "intermediate_size", "n_inner") or 4 * config.hidden_size
    metadata["key_length"] = metadata["value_length"] = _head_width(sized)
    metadata |= _position_metadata(architecture, sized)
    metadata |= architecture.family.metadata(config)
    for key, value in metadata.items():
        if value is not None:
            getattr(writer, f"add_{key}")(value)


def _position_metadata(architecture: Architecture, config: Any) -> Metadata:
    metadata = {"context_length": config.max_position_embeddings}
    window = getattr(config, "sliding_window", None)
    if architecture.has_windows:
        is_full = [kind == "full_attention" for kind in config.layer_types]
        metadata["sliding_window"] = window
        metadata["sliding_window_pattern"] = [*is_full, True].index(True) + 1
        metadata["rope_freq_base_swa"] = config.rope_parameters.get("sliding_attention", {}).get("rope_theta")
    elif window:  # beyond it llama.cpp would attend to more than the model did
        metadata["context_length"] = min(config.max_position_embeddings, window)
    rope = _rope(config)
    if rope:
        metadata["rope_dimension_count"] = int(_head_width(config) * rope.get("partial_rotary_factor", 1))
        metadata["rope_freq_base"] = rope["rope_theta"]
        if rope["rope_type"] == "linear":
            metadata["rope_scaling_type"] = gguf.RopeScalingType.LINEAR
            metadata["rope_scaling_factor"] = rope["factor"]
    return metadata


def tensors_of(model: PreTrainedModel) -> Tensors:
    """The text model's, under llama.cpp's names."""
    config = model.config.get_text_config()
    architecture = architecture_of(config)
    names = gguf.get_tensor_name_map(architecture.kind, config.num_hidden_layers)
    decoder = model.get_decoder()
    for name, tensor in decoder.state_dict().items():
        module_name = name.rpartition(".")[0]
        if isinstance(decoder.get_submodule(module_name), Conv1D) and tensor.ndim > 1:
            tensor = tensor.T
        if architecture.norms_less_one and module_name.endswith("norm") and "linear_attn" not in module_name:
            tensor = tensor.float() + 1
        full_name = f"{model.base_model_prefix}.{name}"
        in_layer = LAYER_TENSOR.fullmatch(full_name)
        if not in_layer:
            yield str(names.get_name(full_name, SUFFIXES)), tensor
            continue
        for part, values in _rearranged(architecture, config, in_layer["name"], tensor):
            mapped = names.get_name(f"{in_layer['layer']}.{part}", SUFFIXES)
            yield mapped or f"blk.{in_layer['index']}.{part}", values
    for name, tensor in model.get_output_embeddings().named_parameters("output"):
        if architecture.needs_head or tensor is not model.get_input_embeddings().weight:
            yield name, tensor.detach()
    yield from _frequency_divisors(config, decoder)


def _rearranged(architecture: Architecture, config: Any, name: str, tensor: torch.Tensor) -> Tensors:
    if name.endswith("experts.gate_up_proj"):
        yield from zip(("ffn_gate_exps.weight", "ffn_up_exps.weight"), tensor.chunk(2, dim=1), strict=True)
    elif name.endswith("experts.down_proj"):
        yield "ffn_down_exps.weight", tensor
    elif architecture.interleaved and (".q_proj." in name or ".k_proj." in name):
        yield name, tensor.unflatten(0, (-1, 2, _head_width(config) // 2)).transpose(1, 2).reshape(tensor.shape)
    elif ".query_key_value." in name:  # from head by head, to all queries, then keys, then values
        yield name, tensor.unflatten(0, (-1, 3, _head_width(config))).transpose(0, 1).reshape(tensor.shape)
    else:
        yield from architecture.family.layer_tensors(config, name, tensor)


def _frequency_divisors(config: Any, decoder: PreTrainedModel) -> Tensors:
    """For the kinds of position scaling that llama.cpp takes as a tensor."""
    rope = _rope(config)
    if rope.get("rope_type") == "llama3":
        frequencies = decoder.rotary_emb.inv_freq
    elif rope.get("rope_type") == "proportional":
        frequencies = decoder.rotary_emb.full_attention_inv_freq
    else:
        return
    unscaled = rope["rope_theta"] ** -(torch.arange(len(frequencies)) / len(frequencies))
    yield "rope_freqs.weight", (unscaled / frequencies).clamp(max=UNROTATED)


def _attends_at_intervals(layer_types: list[str]) -> bool:
    attending = [index + 1 for index, kind in enumerate(layer_types) if kind == "full_attention"]
    return bool(attending) and attending == list(range(attending[0], len(layer_types) + 1, attending[0]))


def _rope(config: Any) -> dict[str, Any]:
    rope = getattr(config, "rope_parameters", None) or {}
    return dict(rope.get("full_attention", rope))


def _head_width(config: Any) -> int:
    return int(_first(config, "head_dim") or config.hidden_size // config.num_attention_heads)


def _first(config: Any, *keys: str) -> Any:
    values = (getattr(config, key, None) for key in keys)
    return next((value for value in values if value is not None), None)
