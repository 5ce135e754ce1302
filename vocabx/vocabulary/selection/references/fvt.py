"""FVT (Gee et al. 2022): train the base's kind of tokenizer afresh on the domain.

The resize stage does the other half, starting each new row at the mean of its old pieces.
"""

import json
from dataclasses import replace

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from vocabx.tokenizer.edit import Edit
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.prune import essential_tokens

WORD_END = "\U000f0000"  # parts the words that the trainer is given
REPEATS_AT_ONCE = 10_000


def retrained(problem: Problem, size: int | None = None) -> Edit:
    """As many entries as stay within the cap on new ones or, if given, `size` in all."""
    base = problem.base
    essential = essential_tokens(base)
    alphabet, merges = _train(problem, size or len(base.tokens))
    tokens = dict.fromkeys(token for token in base.tokens if token in essential)
    kept, new = [], 0
    for parts in [*([symbol] for symbol in alphabet), *merges]:
        token = "".join(parts)
        new += token not in base.ids and token not in tokens
        if len(tokens) == size if size else new > problem.budget:
            break
        if token not in essential and (len(parts) == 1 or all(part in tokens for part in parts)):
            tokens[token] = None
            kept += [parts] * (len(parts) - 1)
    return replace(Edit.of(base), tokens=list(tokens), merges=kept)


def _train(problem: Problem, size: int) -> tuple[list[str], list[list[str]]]:
    family, (words, text) = problem.base.family, problem.unprotected
    uses = text.uses(len(words)).astype(int).tolist()
    spelled = (
        ("".join(family.spelling(piece) + WORD_END for piece in family.words.findall(word)), count)
        for word, closed, count in zip(words["text"], words["added"] | words["private"], uses, strict=True)
        if not closed
    )
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.CharDelimiterSplit(WORD_END)
    tokenizer.train_from_iterator(
        (word * min(REPEATS_AT_ONCE, left) for word, count in spelled for left in range(count, 0, -REPEATS_AT_ONCE)),
        trainers.BpeTrainer(vocab_size=size, show_progress=False),
    )
    model = json.loads(tokenizer.to_str())["model"]
    # The characters that the base has come first: they do not count against the cap.
    alphabet = sorted((t for t in model["vocab"] if len(t) == 1), key=lambda t: (t not in problem.base.ids, t))
    return alphabet, model["merges"]
