"""Choose a vocabulary, prune it, and predict what it saves on held-out records."""

from collections.abc import Iterable, Mapping

from tokenizers import Tokenizer

from vocabx.corpus.conversation import ANSWER
from vocabx.corpus.splits import Record
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.edit import Edit, reader_of, tokenizer_of
from vocabx.tokenizer.usage import Usage, measure_usage
from vocabx.vocabulary.cost import CostModel, percent_reduction
from vocabx.vocabulary.prediction import Prediction
from vocabx.vocabulary.selection.methods import METHODS, Method
from vocabx.vocabulary.selection.problem import Problem
from vocabx.vocabulary.selection.prune import in_known_scripts, pruned


def chosen_edit(problem: Problem, methods: Mapping[str, Method] = METHODS) -> Edit:
    edit = methods[problem.options.method](problem)
    return prune(problem, edit) if problem.options.prune else edit


def choose(problem: Problem, methods: Mapping[str, Method] = METHODS) -> Tokenizer:
    return tokenizer_of(problem.base, chosen_edit(problem, methods))


def prune(problem: Problem, edit: Edit) -> Edit:
    base = problem.base
    words = problem.mined.words
    usage = edit.usage or _usage(problem, tokenizer_of(base, edit), problem.records())
    is_protected = problem.counts.words["violations"] > 0
    protected_ids = words["tokens"].filter(is_protected).explode().drop_nulls()
    kept = {base.tokens[token] for token in protected_ids}
    if not problem.prunes_freely:
        kept |= in_known_scripts(base, words["text"])
    return pruned(base, edit, usage, problem.cost_model, kept & set(edit.tokens))


def held_out_usage(problem: Problem, tokenizer: Tokenizer, split: str) -> Usage:
    return _usage(problem, tokenizer, problem.splits.records(split))


def reader_for(problem: Problem, tokenizer: Tokenizer) -> Tokenizer | None:
    """The tokenizer that splits the prompts, if that is another."""
    if problem.write_only and tokenizer is not problem.base.tokenizer:
        return reader_of(problem.base, tokenizer)
    return None


def predict(base: Base, cost_model: CostModel, tokenizer: Tokenizer, usage: Usage, base_usage: Usage) -> Prediction:
    vocab_size = tokenizer.get_vocab_size()
    tokens = usage.per_request  # by role
    base_tokens = base_usage.per_request
    cost = cost_model.request(tokens, vocab_size)
    base_cost = cost_model.request(base_tokens, base.rows)
    return Prediction(
        predicted_cost_cut=percent_reduction(cost, base_cost),
        token_cut=percent_reduction(tokens.sum(), base_tokens.sum()),
        prompt_tokens=round(float(tokens[:ANSWER].sum()), 2),
        base_prompt_tokens=round(float(base_tokens[:ANSWER].sum()), 2),
        answer_tokens=round(float(tokens[ANSWER]), 2),
        base_answer_tokens=round(float(base_tokens[ANSWER]), 2),
        vocab_size=vocab_size,
        base_vocab_size=base.own_size,
        new_tokens=len(tokenizer.get_vocab().keys() - set(base.tokens[: base.own_size])),
        requests=usage.requests,
    )


def _usage(problem: Problem, tokenizer: Tokenizer, records: Iterable[Record]) -> Usage:
    return measure_usage(tokenizer, problem.base.chat, records, reader_for(problem, tokenizer))
