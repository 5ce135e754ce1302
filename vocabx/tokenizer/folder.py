"""Write a tokenizer as a folder that transformers loads to the same ids."""

from pathlib import Path

from tokenizers import Tokenizer

from vocabx.common.files import write_json
from vocabx.common.hub import ANSWER_TOKENIZER
from vocabx.tokenizer.base import Base, tokenizer_config

# Transformers overrides the tokenizer class of these model types, and with it the file's pre-tokenizer, unless
# the folder names a custom class.
OVERRIDDEN_MODEL_TYPES = ("qwen2", "qwen3_5")
CUSTOM_CLASS_SOURCE = '''from transformers import PreTrainedTokenizerFast


class PlainTokenizer(PreTrainedTokenizerFast):
    """Naming this class keeps transformers from replacing the pipeline in tokenizer.json."""
'''
STALE_SETTINGS = ("added_tokens_decoder", "auto_map", "vocab_size", "vocab_file", "merges_file", "tokenizer_file")


def write_tokenizer(base: Base, tokenizer: Tokenizer, folder: Path, reader: Tokenizer | None = None) -> None:
    """Engines encode only prompts. So a `reader` for those becomes tokenizer.json, and `tokenizer` stands beside it."""
    if reader:
        reader.save(str(folder / "tokenizer.json"), pretty=False)
        tokenizer.save(str(folder / ANSWER_TOKENIZER), pretty=False)
    else:
        tokenizer.save(str(folder / "tokenizer.json"), pretty=False)

    config = dict(base.chat.named_tokens)  # the base's class may have known these without its config naming them
    config |= {key: value for key, value in tokenizer_config(base.folder).items() if key not in STALE_SETTINGS}
    # Any other class name makes transformers rebuild the pipeline, or does not load in version 4.
    overrides: dict[str, object] = {"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": False}
    if base.config.get("model_type", "").startswith(OVERRIDDEN_MODEL_TYPES):
        overrides["auto_map"] = {"AutoTokenizer": [None, "plain_tokenizer.PlainTokenizer"]}
        (folder / "plain_tokenizer.py").write_text(CUSTOM_CLASS_SOURCE, encoding="utf-8")
    write_json(folder / "tokenizer_config.json", config | overrides)
