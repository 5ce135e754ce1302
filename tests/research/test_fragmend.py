"""Probing, and the vocabularies made from what it finds."""

from dataclasses import replace

import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

import vocabx
from tests import samples, tiny
from tests.commands import vocabx as command
from vocabx.config.sections.research import Probe
from vocabx.model.controls import checked
from vocabx.model.load import layers_of
from vocabx.model.probe import Prober, Question, Sighting, prober_of, unit
from vocabx.model.survey import read_survey, write_survey
from vocabx.tokenizer.base import Base, load_tokenizer
from vocabx.vocabulary.lexicon import ITEM_COLUMNS, ITEMS
from vocabx.vocabulary.selection.methods import PROBING

HINDI = " किताबें"
FOUND = {HINDI: True, "ताब": False, "zqx": False, " zqxjv": True, "never": False, "wvkj": False}


@pytest.fixture(scope="module")
def prober(tmp_path_factory):
    prober = prober_of(Base(str(tiny.write_model("qwen3", tmp_path_factory.mktemp("model")))), Probe(mapped=False))
    for weight in prober.model.parameters():  # larger weights, so that the output depends on the state
        weight.data *= 8 if weight.ndim > 1 else 1
    return prober


def test_batched_probing_agrees_with_generate_on_each_state_alone(prober, monkeypatch):
    monkeypatch.setattr("vocabx.model.load.has_fast_bfloat16", lambda device: False)
    model, embed, comma = prober.model, prober.model.get_input_embeddings(), prober.spellings.index(b",")

    def said(ids, layer):
        state = model(torch.tensor([[prober.start_id, *ids]]), output_hidden_states=True).hidden_states[layer + 1][
            0, -1
        ]
        prompt = [embed.weight[prober.start_id], *[state, embed.weight[comma]] * 4]
        written = model.generate(
            inputs_embeds=torch.stack(prompt)[None], max_new_tokens=3, min_new_tokens=3, do_sample=False
        )
        return prober.spelled(written[0].tolist())

    runs = [(300 + n, 310 + n, 320)[: 2 + n % 2] for n in range(7)]
    questions = [Question(ids, (said(ids, n % 2), b"not this")) for n, ids in enumerate(runs)]
    wanted = {Sighting(texts[0], ids, n % 2) for n, (ids, texts) in enumerate(questions)}
    assert set(prober.sightings(questions)) == wanted


def test_a_layer_step_leaves_out_the_layers_between(prober):
    [states] = prober.states(runs := [(300 + n, 310) for n in range(8)])
    questions = [
        Question(ids, tuple(prober.repeated(own, [[b"?"]] * 2))) for ids, own in zip(runs, states, strict=True)
    ]
    every = set(prober.sightings(questions))
    for options in ({"layer_step": 2}, {"depth": 1}):
        assert set(replace(prober, **options).sightings(questions)) == {own for own in every if not own.layer} != every


def test_a_shallow_probe_gets_the_same_states_and_spares_the_deep_layers(tmp_path):
    deep, calls = prober_of(Base(str(tiny.write_model("smollm2", tmp_path, num_hidden_layers=4))), Probe()), []
    layers_of(deep.model)[2].register_forward_hook(lambda *_: calls.append(1))
    [first] = replace(deep, depth=1).states([(300, 310)])
    assert not calls
    [every] = deep.states([(300, 310)])
    assert (len(calls), every.shape[1], torch.equal(first, every[:, :1])) == (1, 4, True)


def test_a_model_that_has_learned_nothing_fails_the_controls_that_ask_for_something(prober):
    _, controls = checked(prober, Base(prober.model.name_or_path), Probe())
    assert controls.failures == ["read tokens back from their own rows", "rebuild split English words"]


@pytest.mark.parametrize(
    ("reads", "asked", "mapped", "failures"),
    [
        ({False, True}, "auto", False, []),
        ({True}, "auto", True, []),
        ({True}, False, False, ["rebuild split English words"]),
        ("anything", "auto", False, ["tell one word's state from another's"]),
    ],
)
def test_raw_states_are_shown_unless_they_fail(prober, reads, asked, mapped, failures):
    class Scripted(Prober):
        def repeated(self, states, wanted):
            return [texts[0] for texts in wanted]

        def sightings(self, questions):
            found = (Sighting(text, ids, 1) for ids, texts in questions for text in texts)
            right = (own for own in found if self.spelled(own.ids).strip() == own.text and self.mapped in reads)
            return found if reads == "anything" else right

    scripted = Scripted(prober.model, prober.spellings, prober.start_id)
    own, controls = checked(scripted, Base(prober.model.name_or_path), Probe(mapped=asked))
    assert (own.mapped, controls.mapped, controls.failures) == (mapped, mapped, failures)


def test_mapped_states_of_existing_tokens_are_nearest_to_their_own_rows(tmp_path):
    prober = prober_of(Base(str(tiny.write_model("llama3_1", tmp_path))), Probe())
    embedding, head = prober.model.get_input_embeddings().weight, prober.model.lm_head.weight
    head.data = 3 * embedding.roll(1, dims=1)  # a rotation, so that there is a map to find
    [states] = prober.states([[token] for token in range(300, 400)])
    for end, table in enumerate((embedding, head)):
        rows = prober.as_rows(states, end)[:, 0]
        assert ((rows @ unit(table).T).argmax(1) == torch.arange(300, 400)).sum() > 90
        assert rows.std().item() == pytest.approx(table.std().item(), rel=0.05)


def test_a_survey_asks_for_every_ending_of_every_beginning(qwen, tmp_path):
    class Agreeable(Prober):
        def sightings(self, questions):
            return (Sighting(text, ids, 1) for ids, texts in questions for text in texts)

    base = Base(str(qwen))
    prober = Agreeable(None, [base.family.bytes_of(token) for token in base.tokens], 0)
    counts = write_survey(base, prober, ["a", "ကခဂ", "ကခ", "ငစ"], 2, tmp_path)
    assert counts == {"words": 2, "words_rebuilt": 2, "fragments": 3, "fragments_rebuilt": 3}
    assert {(text.decode(), prober.spelled(ids).decode()) for text, ids, _ in read_survey(tmp_path)} == {
        *(("ကခ", "ကခ"), ("ကခဂ", "ကခဂ"), ("ခဂ", "ကခဂ")),
    }


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    rows = [(text, [1, 2], 0, whole) for text, whole in FOUND.items()]
    pl.DataFrame(rows, ITEM_COLUMNS, orient="row").write_parquet(folder / ITEMS)
    records = [
        {"prompt": f"{n}{' zqxjv' * 3}", "completion": f"{n}:{HINDI} महताबी wvkj@example.com"} for n in range(40)
    ]
    samples.write_log(folder / "log.jsonl", records)
    return folder


def build(base, table, out, method, budget=50, recut_cost=0):
    options = {"select.method": method, "select.prune": False, "select.new_tokens": budget + len(base.missing_bytes)}
    options["estimate.recut_cost"] = recut_cost
    vocabx.build(table / "log.jsonl", model=base.name, out=out, settings=options, probe=table)
    return set(pl.read_csv(out / "new_tokens.csv")["text"])


@pytest.mark.parametrize("method", PROBING)
@pytest.mark.slow
def test_items_become_single_tokens_and_any_text_round_trips(base, table, method, tmp_path):
    added = build(base, table, tmp_path, method)
    tokenizer, stock = load_tokenizer(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    assert " zqxjv" in added
    assert not added & {"never", "wvkj"}  # the one is not in the logs, and the other only in an address
    assert all(len(tokenizer.encode(text, add_special_tokens=False)) == 1 for text in added)
    inside = tokenizer.encode(" zqxjvab", add_special_tokens=False).ids
    assert (tokenizer.decode(inside[:1]) == " zqxjv") == (method != "tokens2words")

    @settings(max_examples=40)
    @given(st.lists(st.sampled_from([*FOUND, " ", "\n", "é", "the", "12", "े", "🙂", "."])).map("".join))
    def check(text):
        ids = tokenizer.encode(text, add_special_tokens=False).ids
        assert tokenizer.decode(ids) == base.tokenizer.decode(
            old := base.tokenizer.encode(text, add_special_tokens=False).ids
        )
        assert ids == stock.encode(text, add_special_tokens=False)
        assert ids == old or any(item in text for item in added)

    check()


def test_the_priced_criterion_counts_overlaps_and_prices(qwen, table, tmp_path):
    base = Base(str(qwen))
    assert {"zqx", " zqxjv"} <= build(base, table, tmp_path, "fragmend")
    assert build(base, table, tmp_path, "fragmend-priced") == {HINDI, "ताब", " zqxjv"}
    assert build(base, table, tmp_path, "fragmend-priced", budget=2) == {HINDI, "ताब"}  # those of the answers


@pytest.mark.parametrize("method", ["fragmend", "fragmend-priced"])
def test_a_recut_cost_refuses_a_fragment_that_ends_inside_a_base_token(qwen, method, tmp_path):
    base, clean, cutting = Base(str(qwen)), " jvkq", " zqxjvt"
    assert base.ids_within(" zqxjvthe") != base.ids_within(cutting) + base.ids_within("he")
    rows = [(text, [1, 2], 0, False) for text in (clean, cutting)]
    pl.DataFrame(rows, ITEM_COLUMNS, orient="row").write_parquet(tmp_path / ITEMS)
    samples.write_log(
        tmp_path / "log.jsonl", [{"prompt": f"{n}", "completion": f"{n}: jvkq zqxjvthe"} for n in range(40)]
    )
    assert build(base, tmp_path, tmp_path / "free", method) == {clean, cutting}
    assert build(base, tmp_path, tmp_path / "charged", method, recut_cost=10) == {clean}


@pytest.mark.parametrize("method", PROBING)
def test_build_refuses_by_name_without_a_table(qwen, logs, method, tmp_path):
    with pytest.raises(vocabx.VocabxError, match=f"select.method {method} needs the table"):
        vocabx.build(logs["tickets"], model=qwen, out=tmp_path, settings={"select.method": method})


@pytest.mark.slow
def test_compare_takes_them_in_with_a_table(qwen, table, tmp_path):
    run = command("compare", table / "log.jsonl", "--model", qwen, "--budget=9", "--probe", table, cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert set(PROBING) < set(pl.read_csv(tmp_path / "reports/compare.csv")["method"])
