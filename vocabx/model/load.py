"""Load a causal language model on the best device at hand, and save it as an ordinary transformers folder."""

import ctypes
import gc
import platform
import sys
from pathlib import Path

import torch
from transformers import AutoConfig, GenerationConfig, PreTrainedModel
from transformers.utils import logging

from vocabx.common.files import read_json, scratch_in, write_json
from vocabx.common.hardware import cpu_flags
from vocabx.common.hub import DESCRIPTION_FILES, NAMED_TEMPLATES, PROCESSOR_FILES, WEIGHT_FILES, copy_files, files_in
from vocabx.model import attention
from vocabx.model.classes import load_whole, untie_config
from vocabx.model.generation import write_generation_config

VOCAB_SIZE_KEYS = ("vocab_size", "vocab_size_per_layer_input")
# From malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3


def load_model(folder: Path, *, serving: bool = False, device: torch.device | None = None) -> PreTrainedModel:
    """Weights stay as saved where 16-bit arithmetic is fast, and are 32-bit elsewhere.

    A model for `serving` runs on stock transformers, as it would for a user. Any other starts frozen.
    """
    logging.disable_progress_bar()
    keep_freed_memory()
    # cuDNN's attention plans anew for each shape, inside the timing, and has given NaN gradients (pytorch 196678).
    torch.backends.cuda.enable_cudnn_sdp(False)
    device = device or best_device()
    dtype = "auto" if has_fast_bfloat16(device) else torch.float32
    model = load_whole(folder, dtype)
    if not serving and model.dtype == torch.float16:  # which bfloat16 arithmetic does not mix with
        model = model.float()
    if not serving and device.type == "cpu" and model.config._attn_implementation == "sdpa":
        model.set_attn_implementation(attention.NAME)
    return model.to(device).requires_grad_(serving)


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def free_device_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device))


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return not cpu_flags().isdisjoint(("avx512_bf16", "amx_bf16"))


def save_model(
    model: PreTrainedModel, start: Path, eos_token_id: int, folder: Path, *, temperature: float = 0.0
) -> None:
    """Save `model` with the number type, the configs and the tokenizer of the folder that it started from.

    Its generation_config.json makes engines decode at `temperature`, for which it was taught and is judged.
    """
    # They are copied: loading and saving would drop what older readers need, and could rebuild the tokenizer.
    copy_files(start, [*DESCRIPTION_FILES, *PROCESSOR_FILES, NAMED_TEMPLATES, "*.py"], folder)
    # Answers were trained to end with this token, which the base's config may not list.
    write_generation_config(folder, {eos_token_id, *eos_token_ids(model)}, temperature)
    save_weights(model.to(AutoConfig.from_pretrained(start).dtype or torch.float32), folder)


def save_weights(model: PreTrainedModel, folder: Path) -> None:
    """Into a folder that has the configs, of which only a size or a tie that no longer holds is changed."""
    generation_config = model.generation_config
    model.generation_config = GenerationConfig()  # saving refuses many that load
    with scratch_in(folder) as scratch:
        model.save_pretrained(scratch)
        for file in files_in(Path(scratch), WEIGHT_FILES):
            file.rename(folder / file.name)
    model.generation_config = generation_config
    config = read_json(folder / "config.json")
    stored = config.get("text_config") or config
    loaded = model.config.get_text_config()
    for key in VOCAB_SIZE_KEYS:
        if key in stored:
            stored[key] = getattr(loaded, key, stored[key])
    if not is_tied(model) and getattr(AutoConfig.from_pretrained(folder), "tie_word_embeddings", False):
        untie_config(config)
    write_json(folder / "config.json", config)


def layers_of(model: PreTrainedModel) -> torch.nn.ModuleList:
    return next(child for child in model.get_decoder().children() if isinstance(child, torch.nn.ModuleList))


def mask_for(model: PreTrainedModel, visible: torch.Tensor | None) -> torch.Tensor | None:
    """Eager attention adds its mask to the scores, so it cannot take one of truth values."""
    if visible is not None and model.config._attn_implementation == "eager":
        visible = torch.where(visible, 0.0, torch.finfo(torch.bfloat16).min).to(model.dtype)
    return None if visible is None else visible.to(model.device)


def token_tables(model: PreTrainedModel) -> list[torch.nn.Parameter]:
    """The input rows and the output rows, or the one table that is both."""
    return list(dict.fromkeys((model.get_input_embeddings().weight, model.get_output_embeddings().weight)))


def is_tied(model: PreTrainedModel) -> bool:
    return len(token_tables(model)) == 1


def eos_token_ids(model: PreTrainedModel) -> list[int]:
    listed = model.generation_config.eos_token_id
    return [listed] if isinstance(listed, int) else listed or []


def attention_span(model: PreTrainedModel) -> int:
    """The length up to which every layer is plain causal attention; 0 if some layer is of another kind."""
    config = model.config.get_text_config()
    kinds = set(getattr(config, "layer_types", None) or ())
    if kinds - {"full_attention", "sliding_attention"}:
        return 0
    return getattr(config, "sliding_window", None) or sys.maxsize


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system at once, so each step would page its tensors in anew."""
    if platform.libc_ver()[0] == "glibc":
        for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 2**30)
