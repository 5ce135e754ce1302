"""The result of building a vocabulary."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Prediction:
    """Held-out records under the new tokenizer and under the base. Cuts run from 0 to 100; tokens are a request's."""

    predicted_cost_cut: float
    token_cut: float
    prompt_tokens: float
    base_prompt_tokens: float
    answer_tokens: float
    base_answer_tokens: float
    vocab_size: int
    base_vocab_size: int
    new_tokens: int
    requests: int
