"""A model folder with random weights, and requests and answers of random words."""

import random
import string
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoModelForCausalLM, Qwen3Config

from vocabx.common.files import write_json
from vocabx.corpus.conversation import Conversation, Message, TeacherCompletion
from vocabx.distill.align import TokenAligner
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec

QWEN3_4B = {
    "vocab_size": 151_936,
    "hidden_size": 2560,
    "intermediate_size": 9728,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "tie_word_embeddings": True,
}
# Its heads are as wide as Qwen3-4B's, and grouped too, so that a GPU picks the same attention kernels.
SMALL_QWEN3 = QWEN3_4B | {
    "vocab_size": 320,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
}
START_TOKEN, END_TOKEN = "<|im_start|>", "<|im_end|>"
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
WORD_TOKENS = 4  # three letters and a comma, since a token is a byte


@dataclass(frozen=True)
class Scale:
    shape: dict[str, Any]
    macros: int
    tokens: int  # the most in a request's text, and in its answer
    batch_size: int
    steps: int
    written_tokens: int  # in each answer, when decoding is timed
    concurrencies: tuple[int, ...]


SMALL = Scale(SMALL_QWEN3, macros=16, tokens=24, batch_size=3, steps=6, written_tokens=4, concurrencies=(1, 4))
LARGE = Scale(
    QWEN3_4B,
    macros=200,
    tokens=160,
    batch_size=16,
    steps=12,
    written_tokens=32,
    concurrencies=(1, 2, 4, 8, 16, 32, 64, 128, 256),
)


class Workload:
    """The model is made on `device`, where that is fastest, and saved in `folder`."""

    def __init__(self, scale: Scale, folder: Path, device: torch.device) -> None:
        self.scale = scale
        self.folder = folder
        _write_model(scale.shape, folder, device)
        _write_tokenizer(folder)
        self.base = Base(str(folder))
        self.codec = Codec(folder)

        rng = random.Random(0)
        self.words = ["".join(rng.sample(string.ascii_lowercase, 3)) + "," for _ in range(2 * scale.macros)]
        self.conversations = [
            Conversation((Message("user", self._text(rng)),), self._text(rng))
            for _ in range(scale.steps * scale.batch_size)
        ]
        # A random model is sure of nothing, so its own answers would hold no macro.
        answers = [answer for _, answer in self.codec.examples(self.conversations)]
        self.completions = [
            TeacherCompletion(conversation, answer, [1.0] * len(answer))
            for conversation, answer in zip(self.conversations, answers, strict=True)
        ]

    def aligner(self) -> TokenAligner:
        """Half of the words are macros, in the spare rows of the token tables."""
        plain = [[token] for token in range(self.base.own_size)]
        macros = [self.base.ids_within(word) for word in dict.fromkeys(self.words[: self.scale.macros])]
        return TokenAligner(self.base, plain + macros)

    def _text(self, rng: random.Random) -> str:
        most = self.scale.tokens // WORD_TOKENS
        return "".join(rng.choices(self.words, k=rng.randint(most // 2, most)))


def _write_model(shape: dict[str, Any], folder: Path, device: torch.device) -> None:
    """Untied, as the student of a served model is. At any width, its logits spread by about 1."""
    config = Qwen3Config(**shape | {"tie_word_embeddings": False}, initializer_range=shape["hidden_size"] ** -0.5)
    torch.manual_seed(0)
    with device:
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)


def _write_tokenizer(folder: Path) -> None:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: token for token, symbol in enumerate(alphabet)}, merges=[]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([START_TOKEN, END_TOKEN])
    tokenizer.save(str(folder / "tokenizer.json"))
    write_json(folder / "tokenizer_config.json", {"eos_token": END_TOKEN, "chat_template": CHAT_TEMPLATE})
