"""The selection methods, their params, and `vocabx compare`."""

import json
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from transformers import AutoTokenizer

from tests import commands, samples
from tests.vocabulary.helpers import new_texts, read_report
from vocabx.api import build, comparison
from vocabx.config.params import Params
from vocabx.corpus.conversation import Message
from vocabx.report.tables import show_outlook
from vocabx.tokenizer.base import Base, load_tokenizer
from vocabx.tokenizer.edit import Edit
from vocabx.tokenizer.origins import base_pieces
from vocabx.tokenizer.usage import Usage
from vocabx.vocabulary.cost import CostModel
from vocabx.vocabulary.selection.methods import METHODS, REFERENCES
from vocabx.vocabulary.selection.prune import pruned

UNPROTECTED = {"protect__decisions": (), "protect__copies": False, "select__min_records": 3, "select__prune": False}


def num_merges(folder):
    return len(json.loads((folder / "tokenizer.json").read_bytes())["model"]["merges"])


def build_from_answers(model, folder, answers, settings):
    """Macros alone, unpruned, in folder/out."""
    records = (samples.chat(f"{number}?", answer, system=None) for number, answer in enumerate(answers))
    log = samples.write_log(folder / "log.jsonl", records)
    settings = {"select.prune": False, "select.subwords": 0, "estimate.recurrence": False, **settings}
    build(log, model=model, out=folder / "out", test=log, settings=settings)
    return load_tokenizer(folder / "out")


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"vocabx"}))
@pytest.mark.slow
def test_each_method_writes_a_real_tokenizer_within_the_cap(base, built, method):
    if method == "merges" and not base.family.byte_level:
        pytest.skip("merges is for byte-level tokenizers")
    folder = built(base.name, "mixed", select__method=method)
    report = read_report(folder)
    assert 0 < report["new_tokens"] <= 150
    assert report["token_cut"] > 0 or method == "fvt"

    auto_tokenizer = AutoTokenizer.from_pretrained(folder)
    text = " ".join(samples.PHRASES) + "\x04 😀\t unseen"
    token_ids = load_tokenizer(folder).encode(text, add_special_tokens=False).ids
    assert auto_tokenizer.encode(text, add_special_tokens=False) == token_ids
    assert auto_tokenizer.decode(token_ids) == text
    prompt = base.chat.prompt([Message("user", "?")]).text
    for answer in ('{"version": "v2"}', samples.PHRASES[0]):
        batch = auto_tokenizer([prompt, answer, prompt + answer], add_special_tokens=False)
        prompt_ids, answer_ids, joint_ids = batch["input_ids"]
        assert joint_ids == prompt_ids + answer_ids


def test_vocabx_saves_more_than_every_reference(qwen, built):
    def cut(method):
        return read_report(built(qwen, "mixed", select__method=method, **UNPROTECTED))["predicted_cost_cut"]

    assert cut("vocabx") > max(map(cut, REFERENCES))


@pytest.mark.parametrize(
    ("method", "crosses"), [("fvt", False), ("inplace", False), ("mwt", True), ("inplace-crossword", True)]
)
def test_only_some_references_cross_words(qwen, built, method, crosses):
    texts = new_texts(built(qwen, "mixed", select__method=method, **UNPROTECTED))
    assert any(" " in text.strip() for text in texts) == crosses


def test_mwt_joins_up_to_three_words(qwen, built):
    word_pattern = Base(str(qwen)).family.words
    texts = new_texts(built(qwen, "mixed", select__method="mwt", **UNPROTECTED))
    without_digits = [text for text in texts if not any(map(str.isdigit, text))]
    assert max(len(word_pattern.findall(text)) for text in without_digits) <= 3


def test_adaptivocab_swaps_tokens_for_runs_of_up_to_three(qwen, built):
    base = Base(str(qwen))
    adapted = load_tokenizer(built(qwen, "mixed", select__method="adaptivocab", select__new_tokens=20, **UNPROTECTED))
    assert adapted.get_vocab_size() == base.own_size
    assert max(map(len, base_pieces(base, adapted))) == 3


def test_merges_keeps_decisions_and_copies_apart(qwen, built):
    texts = new_texts(built(qwen, "tickets", select__method="merges", protect__decisions="auto"))
    assert {"RefundRequest", '{"version": "v'} <= set(texts)
    assert not [text for text in texts if "Krum" in text or ("Refund" in text and '"' in text)]


def test_each_layer_obeys_its_cap(qwen, built):
    def layer_sizes(**caps):
        folder = built(qwen, "essays", select__prune=False, **caps)
        new_merges = num_merges(folder) - num_merges(qwen)
        return {"merges": new_merges, "macros": read_report(folder)["new_tokens"] - new_merges}

    only_macros = layer_sizes(select__subwords=0)
    assert only_macros["merges"] == 0 < only_macros["macros"]
    only_merges = layer_sizes(select__macros=0)
    assert only_merges["macros"] == 0 < only_merges["merges"]
    assert layer_sizes(select__macros=7)["macros"] <= 7


@pytest.mark.parametrize(
    ("miner", "token"),
    [
        ("words", "RefundRequest"),
        ("structures", '{"version": "v2", "topic": "'),
        ("phrases", " thank you for your patience"),
    ],
)
def test_a_miner_alone_finds_its_kind(qwen, built, miner, token):
    def texts_from(*miners):
        return new_texts(built(qwen, "tickets", select__subwords=0, protect__decisions="auto", mine__kinds=miners))

    assert token in texts_from(miner)
    assert texts_from() == []


def test_the_budget_goes_to_the_dearer_role(qwen, built):
    one_token = {"select__new_tokens": 1, "select__prune": False}
    assert new_texts(built(qwen, "tickets", **one_token)) == ['{"version": "v2", "topic": "']
    assert samples.SYSTEM in new_texts(built(qwen, "tickets", prices__system=100, **one_token))[0]
    assert samples.SYSTEM not in "".join(new_texts(built(qwen, "tickets", prices__system=0)))


def test_adding_stops_when_a_row_no_longer_pays(qwen, built):
    def num_added(head_share):
        return read_report(built(qwen, "mixed", select__new_tokens=5000, prices__head_share=head_share))["new_tokens"]

    assert num_added(head_share=0.9) < num_added(head_share=0.0) < 5000


def test_the_prediction_follows_the_formula(qwen, built):
    report = read_report(built(qwen, "tickets"))
    relative_model_size = 0.9 + 0.1 * report["vocab_size"] / report["base_vocab_size"]
    cost = report["prompt_tokens"] + 7.4 * report["answer_tokens"] * relative_model_size
    base_cost = report["base_prompt_tokens"] + 7.4 * report["base_answer_tokens"]
    assert report["predicted_cost_cut"] == pytest.approx(100 - 100 * cost / base_cost, abs=0.02)


@pytest.mark.slow
def test_the_estimator_wins_back_what_a_small_sample_misses(qwen, built):
    def cut(gains):
        return read_report(built(qwen, "tickets", estimate__gains=gains, estimate__records=2))["predicted_cost_cut"]

    lost = cut("exact") - cut("sample")
    won_back = cut("estimator") - cut("sample")
    assert won_back > 0.5 * lost > 0


@pytest.mark.slow
def test_compare_writes_a_table_and_a_plot(qwen, logs, tmp_path):
    run = commands.vocabx("compare", logs["tickets"], "--model", qwen, "--budget", 20, "--budget", 60, cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    table = pl.read_csv(tmp_path / "reports/compare.csv")
    expected_rows = [(method, budget) for method in METHODS for budget in (20, 60)]
    assert sorted(table.select("method", "budget").rows()) == sorted(expected_rows)
    assert (table["new_tokens"] <= table["budget"]).all()
    assert table.drop_nulls("training_bound")["method"].to_list() == ["vocabx"] * 2
    plot = (tmp_path / "reports/compare.svg").read_text()
    assert all(method in run.stdout and method in plot for method in METHODS)
    assert " gap " in run.stdout
    assert "Worth it? Yes" in run.stdout


def test_it_is_not_worth_it_where_only_requests_repeat(qwen, tmp_path, capsys):
    """A new project writes its tokens and does not read them."""
    records = (samples.chat(f"{number} {' '.join(samples.PHRASES)}", "abc"[number % 3]) for number in range(60))
    log = samples.write_log(tmp_path / "log.jsonl", records)
    table, outlook = comparison(log, qwen, None, [300], {"select.macros": 250})
    show_outlook(outlook)
    assert table.filter(method="vocabx")["predicted_cost_cut"].item() > 50
    assert outlook.distills
    assert "Worth it? No" in capsys.readouterr().out


def test_plain_text_has_no_teacher_so_its_outlook_is_the_tables(qwen, tmp_path):
    log = samples.write_log(tmp_path / "log.jsonl", samples.passages(80))
    table, outlook = comparison(log, qwen, None, [], {"select.new_tokens": 30})
    assert not outlook.distills
    assert outlook.cut == table.filter(method="vocabx")["predicted_cost_cut"].item()


def test_a_suffix_joins_the_full_stop_after_it(base, built):
    tokenizer = load_tokenizer(built(base.name, "mixed", select__macros=40, **UNPROTECTED))

    def last_token(text):
        return tokenizer.decode(tokenizer.encode(text).ids[-1:])

    if base.family.byte_level:  # the tiny Gemma spells Kazakh in fallback bytes, which never merge
        assert last_token(" жазылады.").endswith("ы.")
    assert last_token(" жазылады.kz") in ("z", "kz", ".kz")


def test_numbers_are_free_only_where_protection_is_off(qwen, built):
    def number_has_a_token(**settings):
        return any(text.strip() == "2048" for text in new_texts(built(qwen, "essays", **settings)))

    assert not number_has_a_token()
    assert number_has_a_token(**UNPROTECTED)
    assert not number_has_a_token(protect__numbers=True, **UNPROTECTED)


@pytest.mark.parametrize("blanks", ["<think>\n", "\n", "  "])
def test_a_phrase_after_leading_blanks_gets_a_token_that_is_used(qwen, tmp_path, blanks):
    answer = blanks + "the stone is under the garden window"
    log = samples.write_log(tmp_path / "log.jsonl", (samples.chat(f"{number}?", answer) for number in range(40)))
    prediction = build(log, model=qwen, out=tmp_path / "out", settings={"select.subwords": 0})
    assert prediction.answer_tokens <= 4


@pytest.mark.parametrize(("turnover", "spared"), [(0.5, True), (0, False)])
def test_pruning_spares_the_words_of_a_passage_that_may_change(qwen, built, turnover, spared):
    adapted = load_tokenizer(built(qwen, "tickets", estimate__turnover=turnover))
    reworded = "You are the desk, and nothing else"  # the words of the system prompt, which is one token
    assert (adapted.encode(reworded).tokens == load_tokenizer(qwen).encode(reworded).tokens) == spared


@pytest.mark.parametrize(("num_passages", "spared"), [(1, True), (2, False)])
def test_a_word_of_one_passage_alone_tells_that_unseen_ones_like_it_will_come(qwen, num_passages, spared):
    base = Base(str(qwen))
    seen, unseen = [token for token in base.tokens if re.fullmatch("Ġ[a-z]{4,}", token)][-2:]
    is_seen = np.array([token == seen for token in base.tokens])
    by_role = np.outer(is_seen, [0, 0, 1000.0])
    usage = Usage(by_role, records=is_seen * 50, requests=1000)
    edit = replace(Edit.of(base), future_usage=Usage(by_role, records=is_seen * num_passages, requests=1000))
    kept = pruned(base, edit, usage, CostModel.of(Params(), base), copied=set()).tokens
    assert seen in kept
    assert (unseen in kept) == spared


@pytest.mark.parametrize(("settings", "has_token"), [({}, True), ({"estimate.novelty": 0}, False)])
def test_what_long_phrases_share_gets_a_token_for_the_next_one(qwen, tmp_path, settings, has_token):
    phrases = [f"{word} is under the garden {word}" for word in ("red", "slow", "seven", "stone", "river", "window")]
    tokenizer = build_from_answers(qwen, tmp_path, phrases * 12, settings)
    assert [len(tokenizer.encode(phrase)) for phrase in phrases] == [1] * len(phrases)
    assert (len(tokenizer.encode(" is under the garden")) == 1) == has_token


@pytest.mark.parametrize(("num_records", "min_records"), [(30, 8), (8, 8), (5, 5), (30, 3), (3, 3)])
def test_a_single_long_phrase_gets_a_token_and_its_parts_none(qwen, tmp_path, num_records, min_records):
    phrase = "the stone is under the garden window"
    answers = [phrase] * num_records + ["?"] * 10
    build_from_answers(qwen, tmp_path, answers, {"select.min_records": min_records, "estimate.novelty": 9})
    assert [text for text in new_texts(tmp_path / "out") if text in phrase] == [phrase]


@pytest.mark.parametrize(
    ("settings", "has_token"), [({}, True), ({"estimate.min_uses": 6}, False), ({"estimate.min_uses": None}, False)]
)
def test_a_token_that_a_longer_one_mostly_covers_still_needs_some_uses(qwen, tmp_path, settings, has_token):
    tokenizer = build_from_answers(qwen, tmp_path, ["red garden window"] * 30 + ["red garden"] * 5, settings)
    assert len(tokenizer.encode("red garden window")) == 1
    assert (len(tokenizer.encode("red garden")) == 1) == has_token
