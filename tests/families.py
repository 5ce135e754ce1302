"""Tiny random models of current families, each with the traits that set it apart, in folders as they are published."""

import json

from tests import tiny

DATED_TEMPLATE = (
    "{{ bos_token }}<|start_header_id|>system<|end_header_id|>\n\nDate: {{ strftime_now('%d %b %Y') }}\n\n"
    "{% if messages[0].role == 'system' %}{{ messages[0].content | trim }}{% endif %}<|eot_id|>"
    "{% for m in messages if m.role != 'system' %}"
    "<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n{{ m.content | trim }}<|eot_id|>{% endfor %}"
    "{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>\n\n{% endif %}"
)
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 10000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}
VISION_SHAPE = {"hidden_size": 16, "intermediate_size": 16}


def write_model(family, folder, **settings):
    """`settings` go to the config of its text model."""
    return FAMILIES[family](folder, **settings)


def _llama3_2(folder, **settings):
    tiny.write_model("llama3_1", folder, **{"tie_word_embeddings": True, "rope_parameters": LLAMA3_ROPE} | settings)
    edit(folder / "tokenizer_config.json", chat_template=DATED_TEMPLATE)
    return folder


def _qwen3_5(folder, **settings):
    """Gated delta layers with more value heads than key heads, under a vision tower."""
    shape = {"num_hidden_layers": 4, "head_dim": 32, "linear_key_head_dim": 16, "linear_value_head_dim": 16}
    shape |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
    rope = {"rope_type": "default", "rope_theta": 10000.0, "partial_rotary_factor": 0.25, "mrope_section": [2, 1, 1]}
    tiny.write_model("qwen3_5", folder, kind="qwen3_5_text", rope_parameters=rope, **shape | settings)
    vision = VISION_SHAPE | {"depth": 1, "num_heads": 2, "out_hidden_size": 64, "num_position_embeddings": 4}
    image_tokens = ("image_token_id", "video_token_id", "vision_start_token_id", "vision_end_token_id")
    return with_vision(folder, "qwen3_5", vision, image_tokens, "<tool_call>")


def _lfm2(folder, **settings):
    """Short convolutions. Its config has a key of its own for tying, which overrides the usual one."""
    shape = {"num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"], "block_multiple_of": 32}
    tiny.write_model("smollm2", folder, kind="lfm2", **shape | settings)
    edit(folder / "config.json", tie_embedding=settings.get("tie_word_embeddings", True))
    return folder


def _granite4(folder, **settings):
    """Mamba 2 layers, attention without positions, and scaled logits."""
    shape = {"num_hidden_layers": 3, "layer_types": ["mamba", "attention", "mamba"], "position_embedding_type": "nope"}
    shape |= {"mamba_n_heads": 8, "mamba_d_state": 16, "mamba_chunk_size": 16}
    shape |= {"num_local_experts": 0, "num_experts_per_tok": 0, "shared_intermediate_size": 128}
    shape |= {"embedding_multiplier": 3.0, "attention_multiplier": 0.2, "residual_multiplier": 0.5}
    return tiny.write_model("olmo2", folder, kind="granitemoehybrid", logits_scaling=1.5, **shape | settings)


def _gemma4(folder, **settings):
    """An embedding for each layer, shared keys, wider global heads and capped logits, under a vision tower."""
    from tokenizers import Tokenizer

    rows = Tokenizer.from_file(str(tiny.write_tokenizer("gemma3", folder) / "tokenizer.json")).get_vocab_size()
    shape = {"num_hidden_layers": 4, "layer_types": ["sliding_attention", "full_attention"] * 2, "sliding_window": 8}
    shape |= {"hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": rows, "global_head_dim": 32}
    shape |= {"num_kv_shared_layers": 2, "use_double_wide_mlp": True, "final_logit_softcapping": 30.0}
    tiny.write_model("gemma3", folder, kind="gemma4_text", **shape | settings)
    vision = VISION_SHAPE | {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8}
    image_tokens = [f"{name}_token_id" for name in ("boi", "eoi", "image", "video", "boa", "audio")]
    vision["position_embedding_size"] = 4
    return with_vision(folder, "gemma4", vision, [*image_tokens, "eoa_token_index"], "<unused0>")


def with_vision(folder, kind, vision, image_token_keys, image_token):
    """Replace the text model in `folder` by a random vision-language model of `kind` around one like it."""
    import torch
    from tokenizers import Tokenizer
    from transformers import AutoConfig, AutoModelForImageTextToText

    text = AutoConfig.from_pretrained(folder)
    image_id = Tokenizer.from_file(str(folder / "tokenizer.json")).token_to_id(image_token)
    config = AutoConfig.for_model(
        kind,
        text_config=text.to_dict(),
        vision_config=vision,
        tie_word_embeddings=text.tie_word_embeddings,
        **dict.fromkeys(image_token_keys, image_id),
    )
    torch.manual_seed(0)
    AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text("{}")
    return folder


def edit(file, **changes):
    """Change keys of a JSON file, and return its new contents."""
    contents = json.loads(file.read_text()) | changes
    file.write_text(json.dumps(contents))
    return contents


FAMILIES = {"llama3_2": _llama3_2, "qwen3_5": _qwen3_5, "lfm2": _lfm2, "granite4": _granite4, "gemma4": _gemma4}
