"""The transformers class that loads a folder whole, with its vision and audio towers."""

import logging
from pathlib import Path
from typing import Any

import torch
from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    PreTrainedModel,
)

from vocabx.common.errors import VocabxError
from vocabx.common.files import read_json

# It warns of the temperature of 0 in our greedy models' generation_config.json, which other engines need.
logging.getLogger("transformers.generation.configuration_utils").setLevel(logging.ERROR)


def auto_class(config: Any) -> Any:
    """AutoModelForCausalLM takes only the text model of some vision-language folders, and refuses others."""
    has_towers = config.get_text_config() is not config and type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    return AutoModelForImageTextToText if has_towers else AutoModelForCausalLM


def load_whole(folder: Path, dtype: torch.dtype | str = "auto") -> PreTrainedModel:
    return auto_class(AutoConfig.from_pretrained(folder)).from_pretrained(folder, dtype=dtype)


def require_loadable(folder: Path, name: str) -> PreTrainedModel:
    """The model without weights, from its config. One that could not be trained and saved whole is refused."""
    model_type = read_json(folder / "config.json").get("model_type")

    def refusal(reason: str, remedy: str = "name a text model") -> VocabxError:
        return VocabxError(f"{name} is a {model_type} model, {reason}; {remedy}")

    if model_type not in CONFIG_MAPPING:
        raise refusal("which this version of transformers does not know", "upgrade transformers, or name another")
    config = AutoConfig.from_pretrained(folder)
    loader = auto_class(config)
    is_causal = loader is AutoModelForImageTextToText or type(config) in MODEL_FOR_CAUSAL_LM_MAPPING
    if config.is_encoder_decoder or not is_causal:
        raise refusal("which is not a causal language model")
    try:
        with torch.device("meta"):
            model = loader.from_config(config)
    except ImportError as error:
        lacking = str(error).strip().partition(" but it was not found")[0].partition("\n")[0]
        raise refusal(f"which needs a package that is not installed ({lacking})", "install it") from None
    if model.config.model_type != config.model_type:
        raise refusal("whose other towers would be lost")
    if model.get_input_embeddings().weight.shape[0] != model.get_output_embeddings().weight.shape[0]:
        raise refusal("which reads more tokens than it can write")
    return model


def untie_config(config: dict[str, Any]) -> None:
    """In the contents of a config.json. Engines differ in which part they ask, and LFM2 has a key of its own."""
    for part in config, config.get("text_config") or {}:
        part["tie_word_embeddings"] = False
        if "tie_embedding" in part:
            part["tie_embedding"] = False
