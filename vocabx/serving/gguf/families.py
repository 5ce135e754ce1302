"""What llama.cpp needs to know of the families whose layers are not all alike, and how it lays out their tensors."""

from collections.abc import Iterator
from typing import Any

import torch
from transformers.models.lfm2.modeling_lfm2 import Lfm2MLP

Tensors = Iterator[tuple[str, torch.Tensor]]
Metadata = dict[str, Any]  # by the GGUFWriter method that writes it, less its "add_"
QWEN_ROPE_SECTIONS = (11, 11, 10)  # transformers' default


class Family:
    """A plain transformer. Tensors are named as in transformers, less the layer's prefix, or else as in llama.cpp."""

    def metadata(self, config: Any) -> Metadata:
        return {}

    def layer_tensors(self, config: Any, name: str, tensor: torch.Tensor) -> Tensors:
        yield name, tensor


class Lfm2(Family):
    def metadata(self, config: Any) -> Metadata:
        with torch.device("meta"):
            feed_forward = Lfm2MLP(config)  # which derives its width from several keys
        return {
            "head_count_kv": _key_heads_by_layer(config),
            "feed_forward_length": feed_forward.w1.out_features,
            "layer_norm_rms_eps": config.norm_eps,
            "shortconv_l_cache": config.conv_L_cache,
        }

    def layer_tensors(self, config: Any, name: str, tensor: torch.Tensor) -> Tensors:
        yield name, tensor.squeeze(1) if name == "conv.conv.weight" else tensor


class Granite4(Family):
    def metadata(self, config: Any) -> Metadata:
        metadata = {
            "head_count_kv": _key_heads_by_layer(config),
            "rope_scaling_finetuned": config.position_embedding_type == "rope",  # llama.cpp's switch for positions
            "ssm_conv_kernel": config.mamba_d_conv,
            "ssm_state_size": config.mamba_d_state,
            "ssm_group_count": config.mamba_n_groups,
            "ssm_inner_size": config.mamba_expand * config.hidden_size,
            "ssm_time_step_rank": config.mamba_n_heads,
        }
        if not config.num_local_experts:
            return metadata | {"feed_forward_length": config.shared_intermediate_size, "expert_used_count": 0}
        shared_width = config.shared_intermediate_size
        return metadata | {"expert_count": config.num_local_experts, "expert_shared_feed_forward_length": shared_width}

    def layer_tensors(self, config: Any, name: str, tensor: torch.Tensor) -> Tensors:
        shared = "_shexp" if config.num_local_experts else ""
        match name:
            case "mamba.A_log":
                yield "ssm_a", -tensor.float().exp()[:, None]
            case "mamba.D":
                yield "ssm_d", tensor[:, None]
            case "mamba.dt_bias":
                yield "ssm_dt.bias", tensor
            case "mamba.conv1d.weight":
                yield name, tensor.squeeze(1)
            case "mamba.norm.weight":
                yield name, tensor.reshape(config.mamba_n_groups, -1)
            case "shared_mlp.input_linear.weight":
                yield from zip((f"ffn_gate{shared}.weight", f"ffn_up{shared}.weight"), tensor.chunk(2), strict=True)
            case "shared_mlp.output_linear.weight":
                yield f"ffn_down{shared}.weight", tensor
            case "block_sparse_moe.router.weight":
                yield "ffn_gate_inp.weight", tensor
            case _:
                yield name, tensor


class Qwen3_5(Family):
    def metadata(self, config: Any) -> Metadata:
        return {
            "full_attention_interval": config.layer_types.index("full_attention") + 1,
            "rope_dimension_sections": [*config.rope_parameters.get("mrope_section", QWEN_ROPE_SECTIONS), 0],
            "ssm_conv_kernel": config.linear_conv_kernel_dim,
            "ssm_state_size": config.linear_key_head_dim,
            "ssm_group_count": config.linear_num_key_heads,
            "ssm_inner_size": config.linear_value_head_dim * config.linear_num_value_heads,
            "ssm_time_step_rank": config.linear_num_value_heads,
        }

    def layer_tensors(self, config: Any, name: str, tensor: torch.Tensor) -> Tensors:
        def regrouped(values: torch.Tensor) -> torch.Tensor:
            """transformers keeps a key head's value heads together; llama.cpp takes the key heads in turn."""
            key_heads = config.linear_num_key_heads
            by_head = values.unflatten(0, (key_heads, config.linear_num_value_heads // key_heads, -1))
            return by_head.transpose(0, 1).flatten(0, 2)

        query_and_key_rows = 2 * config.linear_num_key_heads * config.linear_key_head_dim
        match name.removeprefix("linear_attn."):
            case "A_log":
                yield "ssm_a", -regrouped(tensor).float().exp()
            case "dt_bias":
                yield "ssm_dt.bias", regrouped(tensor)
            case "in_proj_qkv.weight" | "conv1d.weight":
                rows = tensor.flatten(1)
                yield name, torch.cat([rows[:query_and_key_rows], regrouped(rows[query_and_key_rows:])])
            case "in_proj_z.weight" | "in_proj_a.weight" | "in_proj_b.weight":
                yield name, regrouped(tensor)
            case "out_proj.weight":
                yield name, regrouped(tensor.T).T
            case _:
                yield name, tensor


class Gemma4(Family):
    def metadata(self, config: Any) -> Metadata:
        layers = [config.per_layer_config[index] for index in range(config.num_hidden_layers)]
        sliding = [kind == "sliding_attention" for kind in config.layer_types]
        sliding_width = layers[sliding.index(True)].head_dim
        full_width = layers[sliding.index(False)].head_dim
        feed_forward_widths = [config.intermediate_size] * len(layers)
        if config.use_double_wide_mlp:
            for index in range(len(layers) - config.num_kv_shared_layers, len(layers)):
                feed_forward_widths[index] *= 2
        metadata = {
            "head_count_kv": [layer.num_key_value_heads for layer in layers],
            "feed_forward_length": feed_forward_widths,
            "sliding_window_pattern": sliding,
            "shared_kv_layers": config.num_kv_shared_layers,
            "embedding_length_per_layer_input": config.hidden_size_per_layer_input or 0,
            "expert_used_count": config.top_k_experts,
        }
        for key in "key_length", "value_length", "rope_dimension_count":
            metadata[key] = full_width
            metadata[f"{key}_swa"] = sliding_width
        return metadata

    def layer_tensors(self, config: Any, name: str, tensor: torch.Tensor) -> Tensors:
        names = {
            "layer_scalar": "layer_output_scale.weight",
            "router.scale": "ffn_gate_inp.scale",
            "router.per_expert_scale": "ffn_down_exps.scale",
        }
        yield names.get(name, name), tensor


def _key_heads_by_layer(config: Any) -> list[int]:
    """llama.cpp takes a layer with none for a recurrent one."""
    return [config.num_key_value_heads if kind == "full_attention" else 0 for kind in config.layer_types]
