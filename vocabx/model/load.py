"""Load a causal language model on the best device at hand, and save it as an ordinary transformers folder."""

import ctypes
import platform
import shutil
import sys
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel
from transformers.utils import logging

from vocabx.model import attention

TOKENIZER_FILES = ("tokenizer*.json", "special_tokens_map.json", "chat_template.jinja", "plain_tokenizer.py")
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def load_model(folder: Path, *, serving: bool = False, device: torch.device | None = None) -> PreTrainedModel:
    """Weights stay as saved where 16-bit arithmetic is fast, and are 32-bit elsewhere.

    A model for `serving` runs on stock transformers, as it would for a user. Any other starts frozen.
    """
    logging.disable_progress_bar()
    keep_freed_memory()
    device = device or best_device()
    dtype = "auto" if has_fast_bfloat16(device) else torch.float32
    model: PreTrainedModel = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    if not serving and model.dtype == torch.float16:  # which bfloat16 arithmetic does not mix with
        model = model.float()
    if not serving and device.type == "cpu" and model.config._attn_implementation == "sdpa":
        model.set_attn_implementation(attention.NAME)
    return model.to(device).requires_grad_(serving)


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device))


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def save_model(model: PreTrainedModel, start: Path, end_id: int, folder: Path) -> None:
    """Save `model` with the number type and the tokenizer of the folder that it started from."""
    # Answers were trained to end with this token, which the base's config may not list.
    model.generation_config.eos_token_id = sorted({end_id, *end_ids(model)})
    model.to(AutoConfig.from_pretrained(start).dtype or torch.float32).save_pretrained(folder)
    for pattern in TOKENIZER_FILES:
        for file in start.glob(pattern):
            shutil.copyfile(file, folder / file.name)  # loading and saving it could rebuild its pipeline


def token_tables(model: PreTrainedModel) -> list[torch.nn.Parameter]:
    """The input rows and the output rows, or the one table that is both."""
    return list(dict.fromkeys((model.get_input_embeddings().weight, model.get_output_embeddings().weight)))


def is_tied(model: PreTrainedModel) -> bool:
    return len(token_tables(model)) == 1


def end_ids(model: PreTrainedModel) -> list[int]:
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
