"""The selection methods, their params, and `vocabx compare`."""

import json
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from transformers import AutoTokenizer

from tests import samples
from tests.commands import vocabx
from vocabx.api import build, comparison
from vocabx.config.params import FORMER_DEFAULTS, Params
from vocabx.corpus.conversation import Message
from vocabx.report.tables import show_outlook
from vocabx.tokenizer.base import Base, load_tokenizer
from vocabx.tokenizer.edit import Edit
from vocabx.tokenizer.origins import base_pieces
from vocabx.tokenizer.usage import Usage
from vocabx.vocabulary.cost import Tariff
from vocabx.vocabulary.selection.methods import METHODS, REFERENCES
from vocabx.vocabulary.selection.prune import pruned

UNPROTECTED = {"protect__decisions": (), "protect__copies": False, "select__min_records": 3, "select__prune": False}


def result(folder):
    return json.loads((folder / "vocabulary.json").read_bytes())


def new_texts(folder):
    return pl.read_csv(folder / "new_tokens.csv", schema_overrides={"text": pl.String})["text"].to_list()


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"vocabx"}))
@pytest.mark.slow
def test_each_method_writes_a_real_tokenizer_within_the_cap(base, built, method):
    if method == "merges" and not base.family.byte_level:
        pytest.skip("merges is for byte-level tokenizers")
    folder = built(base.name, "mixed", select__method=method)
    stock, raw = AutoTokenizer.from_pretrained(folder), load_tokenizer(folder)
    text = " ".join(samples.PHRASES) + "\x04 😀\t unseen"
    ids = raw.encode(text, add_special_tokens=False).ids
    assert (stock.encode(text, add_special_tokens=False), stock.decode(ids)) == (ids, text)
    assert 0 < result(folder)["new_tokens"] <= 150
    assert result(folder)["token_cut"] > 0 or method == "fvt"
    prompt = base.chat.prompt([Message("user", "?")]).text
    for answer in ('{"version": "v2"}', samples.PHRASES[0]):
        first, second, whole = stock([prompt, answer, prompt + answer], add_special_tokens=False)["input_ids"]
        assert first + second == whole


def test_vocabx_saves_more_than_every_reference(qwen, built):
    cuts = {m: result(built(qwen, "mixed", select__method=m, **UNPROTECTED))["predicted_cost_cut"] for m in METHODS}
    assert cuts["vocabx"] > max(cuts[method] for method in REFERENCES)


def test_each_reference_has_its_own_kind_of_token(qwen, built):
    base = Base(str(qwen))
    folders = {method: built(qwen, "mixed", select__method=method, **UNPROTECTED) for method in REFERENCES}
    crossing = {method: any(" " in text.strip() for text in new_texts(folder)) for method, folder in folders.items()}
    assert (crossing["fvt"], crossing["inplace"], crossing["mwt"], crossing["inplace-crossword"]) == (
        False,
        False,
        True,
        True,
    )
    assert (
        max(
            len(base.family.words.findall(text))
            for text in new_texts(folders["mwt"])
            if not any(map(str.isdigit, text))
        )
        <= 3
    )
    swapped = load_tokenizer(built(qwen, "mixed", select__method="adaptivocab", select__new_tokens=20, **UNPROTECTED))
    assert swapped.get_vocab_size() == base.own_size
    assert max(map(len, base_pieces(base, swapped))) == 3


def test_merges_keeps_decisions_and_copies_apart(qwen, built):
    texts = new_texts(built(qwen, "tickets", select__method="merges", protect__decisions="auto"))
    assert {"RefundRequest", '{"version": "v'} <= set(texts)
    assert not [text for text in texts if "Krum" in text or ("Refund" in text and '"' in text)]


def test_each_layer_obeys_its_cap(qwen, built):
    def layers(**caps):
        folder = built(qwen, "essays", select__prune=False, **caps)
        merges = [len(json.loads((f / "tokenizer.json").read_bytes())["model"]["merges"]) for f in (folder, qwen)]
        return merges[0] - merges[1], result(folder)["new_tokens"] - merges[0] + merges[1]

    assert layers(select__subwords=0)[0] == layers(select__macros=0)[1] == 0
    assert layers(select__subwords=0)[1] > 0 < layers(select__macros=0)[0]
    assert layers(select__macros=7)[1] <= 7


@pytest.mark.parametrize(
    ("miner", "token"),
    [
        ("words", "RefundRequest"),
        ("structures", '{"version": "v2", "topic": "'),
        ("phrases", " thank you for your patience"),
    ],
)
def test_a_miner_alone_finds_its_kind(qwen, built, miner, token):
    off = {f"mine__{name}": False for name in ("words", "lines", "sentences", "structures", "phrases")}
    off["protect__decisions"] = "auto"
    assert token in new_texts(built(qwen, "tickets", select__subwords=0, **(off | {f"mine__{miner}": True})))
    assert new_texts(built(qwen, "tickets", select__subwords=0, **off)) == []


def test_the_budget_goes_to_the_dearer_role(qwen, built):
    one = {"select__new_tokens": 1, "select__prune": False}
    assert new_texts(built(qwen, "tickets", **one)) == ['{"version": "v2", "topic": "']
    assert samples.SYSTEM in new_texts(built(qwen, "tickets", prices__system=100, **one))[0]
    assert samples.SYSTEM not in "".join(new_texts(built(qwen, "tickets", prices__system=0)))


def test_adding_stops_when_a_row_no_longer_pays(qwen, built):
    free, dear = (result(built(qwen, "mixed", select__new_tokens=5000, prices__head_share=h)) for h in (0.0, 0.9))
    assert dear["new_tokens"] < free["new_tokens"] < 5000


def test_the_prediction_follows_the_formula(qwen, built):
    r = result(built(qwen, "tickets"))
    cost = r["prompt_tokens"] + 7.4 * r["answer_tokens"] * (0.9 + 0.1 * r["vocab_size"] / r["base_vocab_size"])
    base_cost = r["base_prompt_tokens"] + 7.4 * r["base_answer_tokens"]
    assert r["predicted_cost_cut"] == pytest.approx(100 - 100 * cost / base_cost, abs=0.02)


@pytest.mark.slow
def test_the_estimator_wins_back_what_a_small_sample_misses(qwen, built):
    cuts = {
        gains: result(built(qwen, "tickets", estimate__gains=gains, estimate__records=2))["predicted_cost_cut"]
        for gains in ("exact", "sample", "estimator")
    }
    assert cuts["estimator"] - cuts["sample"] > 0.5 * (cuts["exact"] - cuts["sample"]) > 0


@pytest.mark.slow
def test_compare_writes_a_table_and_a_plot(qwen, logs, tmp_path):
    run = vocabx("compare", logs["tickets"], "--model", qwen, "--budget", 20, "--budget", 60, cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    table = pl.read_csv(tmp_path / "reports/compare.csv")
    assert sorted(table.select("method", "budget").rows()) == sorted((m, b) for m in METHODS for b in (20, 60))
    assert (table["new_tokens"] <= table["budget"]).all()
    assert all(method in run.stdout and method in (tmp_path / "reports/compare.svg").read_text() for method in METHODS)
    assert table.drop_nulls("training_bound")["method"].to_list() == ["vocabx"] * 2
    assert (" gap " in run.stdout, "Worth it? Yes" in run.stdout) == (True, True)


def test_it_is_not_worth_it_where_only_requests_repeat(qwen, tmp_path, capsys):
    """A new project writes its tokens and does not read them."""
    records = (samples.chat(f"{n} {' '.join(samples.PHRASES)}", "abc"[n % 3]) for n in range(60))
    table, outlook = comparison(
        samples.write_log(tmp_path / "log.jsonl", records), qwen, None, [300], {"select.macros": 250}
    )
    show_outlook(outlook)
    assert table.filter(method="vocabx")["predicted_cost_cut"].item() > 50
    assert (outlook.distills, "Worth it? No" in capsys.readouterr().out) == (True, True)


def test_plain_text_has_no_teacher_so_its_outlook_is_the_tables(qwen, tmp_path):
    log = samples.write_log(tmp_path / "log.jsonl", samples.passages(80))
    table, outlook = comparison(log, qwen, None, [], {"select.new_tokens": 30})
    assert (outlook.distills, outlook.cut) == (False, table.filter(method="vocabx")["predicted_cost_cut"].item())


def test_a_suffix_joins_the_full_stop_after_it(base, built):
    tokenizer = load_tokenizer(built(base.name, "mixed", select__macros=40, **UNPROTECTED))
    if base.family.byte_level:  # the tiny Gemma spells Kazakh in fallback bytes, which never merge
        assert tokenizer.decode(tokenizer.encode(" жазылады.").ids[-1:]).endswith("ы.")
    assert tokenizer.decode(tokenizer.encode(" жазылады.kz").ids[-1:]) in ("z", "kz", ".kz")


def test_numbers_are_free_only_where_protection_is_off(qwen, built):
    def whole(**settings):
        return any(text.strip() == "2048" for text in new_texts(built(qwen, "essays", **settings)))

    assert (whole(), whole(**UNPROTECTED), whole(protect__numbers=True, **UNPROTECTED)) == (False, True, False)


@pytest.mark.parametrize("opening", ["<think>\n", "\n", "  "])
def test_a_phrase_after_leading_blanks_gets_a_token_that_is_used(qwen, tmp_path, opening):
    phrase = "the stone is under the garden window"
    log = samples.write_log(tmp_path / "log.jsonl", (samples.chat(f"{n}?", opening + phrase) for n in range(40)))
    prediction = build(log, model=qwen, out=tmp_path / "out", settings={"select.subwords": 0})
    assert prediction.answer_tokens <= 4


@pytest.mark.parametrize(("turnover", "spared"), [(0.5, True), (0, False)])
def test_pruning_spares_the_words_of_a_passage_that_may_change(qwen, built, turnover, spared):
    own, plain = load_tokenizer(built(qwen, "tickets", estimate__turnover=turnover)), load_tokenizer(qwen)
    changed = "You are the desk, and nothing else"  # the words of the system prompt, which is one token
    assert (own.encode(changed).tokens == plain.encode(changed).tokens) == spared


@pytest.mark.parametrize(("passages", "spared"), [(1, True), (2, False)])
def test_a_word_of_one_passage_alone_tells_that_unseen_ones_like_it_will_come(qwen, passages, spared):
    base = Base(str(qwen))
    seen, unseen = [token for token in base.tokens if re.fullmatch("Ġ[a-z]{4,}", token)][-2:]
    held = np.array([token == seen for token in base.tokens])
    present, later = (Usage(np.outer(held, [0, 0, 1000.0]), held * records, 1000) for records in (50, passages))
    edit = pruned(base, replace(Edit.of(base), expected=later), present, Tariff.of(Params(), base), set())
    assert (seen in edit.tokens, unseen in edit.tokens) == (True, spared)


def tokenizer_for(qwen, tmp_path, answers, settings):
    log = samples.write_log(tmp_path / "log.jsonl", (samples.chat(f"{n}?", own, None) for n, own in enumerate(answers)))
    settings = {"select.prune": False, "select.subwords": 0, "estimate.recurrence": False, **settings}
    build(log, model=qwen, out=tmp_path / "out", test=log, settings=settings)
    return load_tokenizer(tmp_path / "out")


@pytest.mark.parametrize(
    ("settings", "whole"), [({}, True), ({"estimate.novelty": 0}, False), (FORMER_DEFAULTS[4], False)]
)
def test_what_long_phrases_share_gets_a_token_for_the_next_one(qwen, tmp_path, settings, whole):
    phrases = [f"{word} is under the garden {word}" for word in ("red", "slow", "seven", "stone", "river", "window")]
    tokenizer = tokenizer_for(qwen, tmp_path, phrases * 12, settings)
    assert [len(tokenizer.encode(phrase)) for phrase in phrases] == [1] * len(phrases)
    assert (len(tokenizer.encode(" is under the garden")) == 1) == whole


@pytest.mark.parametrize(("records", "min_records"), [(30, 8), (8, 8), (5, 5), (30, 3), (3, 3)])
def test_a_single_long_phrase_gets_a_token_and_its_parts_none(qwen, tmp_path, records, min_records):
    answers = [phrase := "the stone is under the garden window"] * records + ["?"] * 10
    tokenizer_for(qwen, tmp_path, answers, {"select.min_records": min_records, "estimate.novelty": 9})
    assert [text for text in new_texts(tmp_path / "out") if text in phrase] == [phrase]


@pytest.mark.parametrize(
    ("settings", "whole"), [({}, True), ({"estimate.min_uses": 6}, False), (FORMER_DEFAULTS[4], False)]
)
def test_a_token_that_a_longer_one_mostly_covers_still_needs_some_uses(qwen, tmp_path, settings, whole):
    tokenizer = tokenizer_for(qwen, tmp_path, ["red garden window"] * 30 + ["red garden"] * 5, settings)
    assert (len(tokenizer.encode("red garden window")), len(tokenizer.encode("red garden")) == 1) == (1, whole)
