"""Load a causal language model on the best device at hand, and save it as an ordinary transformers folder."""

import ctypes
import platform
import shutil
import sys
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel
from transformers.utils import logging

TOKENIZER_FILES = ("tokenizer*.json", "special_tokens_map.json", "chat_template.jinja", "plain_tokenizer.py")
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def load_model(folder: Path, *, training: bool) -> PreTrainedModel:
    """Weights are 32-bit, except for serving where 16-bit arithmetic is fast: there they stay as saved."""
    logging.disable_progress_bar()
    _keep_freed_memory()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    dtype = "auto" if has_fast_bfloat16(device) and not training else torch.float32
    model: PreTrainedModel = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    return model.to(device).train(training)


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


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the system at once, so each step would page its tensors in anew."""
    if platform.libc_ver()[0] == "glibc":
        for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 2**30)
