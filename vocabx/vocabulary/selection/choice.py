"""The select stage: choose a vocabulary, prune it, and predict what it saves on held-out records."""

from collections.abc import Iterable

from tokenizers import Tokenizer

from vocabx.corpus.conversation import ANSWER
from vocabx.corpus.splits import Record
from vocabx.tokenizer.edit import Edit, reader_of, tokenizer_of
from vocabx.tokenizer.usage import Usage, measure_usage
from vocabx.vocabulary.cost import cut
from vocabx.vocabulary.prediction import Prediction
from vocabx.vocabulary.selection.methods import METHODS, PROBING
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.prune import in_known_scripts, pruned


def chosen_edit(problem: Problem) -> Edit:
    edit = (METHODS | PROBING)[problem.options.method](problem)
    return prune(problem, edit) if problem.options.prune else edit


def choose(problem: Problem) -> Tokenizer:
    return tokenizer_of(problem.base, chosen_edit(problem))


def prune(problem: Problem, edit: Edit) -> Edit:
    base = problem.base
    usage = edit.usage or _usage(problem, tokenizer_of(base, edit), problem.records())
    copied = problem.mined.words["tokens"].filter(problem.counts.words["violations"] > 0).explode().drop_nulls()
    kept = {base.tokens[token] for token in copied}
    if not problem.prunes_freely:
        kept |= in_known_scripts(base, problem.mined.words["text"])
    return pruned(base, edit, usage, problem.tariff, kept & set(edit.tokens))


def held_out_usage(problem: Problem, tokenizer: Tokenizer, split: str) -> Usage:
    return _usage(problem, tokenizer, problem.splits.records(split))


def reader_for(problem: Problem, tokenizer: Tokenizer) -> Tokenizer | None:
    """What splits the prompts, if `tokenizer` does not."""
    apart = problem.write_only and tokenizer is not problem.base.tokenizer
    return reader_of(problem.base, tokenizer) if apart else None


def _usage(problem: Problem, tokenizer: Tokenizer, records: Iterable[Record]) -> Usage:
    return measure_usage(tokenizer, problem.base.chat, records, reader_for(problem, tokenizer))


def predict(problem: Problem, tokenizer: Tokenizer, usage: Usage, base_usage: Usage) -> Prediction:
    base, tariff, size = problem.base, problem.tariff, tokenizer.get_vocab_size()
    tokens, base_tokens = usage.per_request, base_usage.per_request
    return Prediction(
        predicted_cost_cut=cut(tariff.request(tokens, size), tariff.request(base_tokens, base.rows)),
        token_cut=cut(tokens.sum(), base_tokens.sum()),
        prompt_tokens=round(float(tokens[:ANSWER].sum()), 2),
        base_prompt_tokens=round(float(base_tokens[:ANSWER].sum()), 2),
        answer_tokens=round(float(tokens[ANSWER]), 2),
        base_answer_tokens=round(float(base_tokens[ANSWER]), 2),
        vocab_size=size,
        base_vocab_size=base.own_size,
        new_tokens=len(tokenizer.get_vocab().keys() - set(base.tokens[: base.own_size])),
        requests=usage.requests,
    )
