"""Probing, and the vocabularies made from what it finds."""

from dataclasses import replace
from typing import get_args

import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer, Lfm2Config, Lfm2ForCausalLM

import vocabx
from tests import samples, tiny
from vocabx.cli.vocabulary import compare
from vocabx.config.sections.research import Probe
from vocabx.config.sections.vocabulary import Method
from vocabx.model.load import layers_of, load_model
from vocabx.research.fragmend.controls import run_controls
from vocabx.research.fragmend.items import ITEM_COLUMNS, ITEMS, Hit, read_hits
from vocabx.research.fragmend.probe import Prober, Query
from vocabx.research.fragmend.row_maps import procrustes, rms_normalised
from vocabx.research.fragmend.selection import PROBED_METHODS, all_methods
from vocabx.research.fragmend.survey import SurveyCounts, write_survey
from vocabx.tokenizer.base import Base, load_tokenizer

HINDI = " किताबें"
FOUND = {HINDI: True, "ताब": False, "zqx": False, " zqxjv": True, "never": False, "wvkj": False}


def prober_for(folder):
    return Prober.of(Base(str(folder)), load_model(folder), Probe(mapped=False))


def amplified(prober):
    """With larger weights, so that the output depends on the state."""
    for weight in prober.model.parameters():
        weight.data *= 8 if weight.ndim > 1 else 1
    return prober


@pytest.fixture(scope="module")
def prober(tmp_path_factory):
    return amplified(prober_for(tiny.write_model("qwen3", tmp_path_factory.mktemp("model"))))


def test_batched_probing_agrees_with_generate_on_each_state_alone(prober, monkeypatch):
    monkeypatch.setattr("vocabx.model.load.has_fast_bfloat16", lambda device: False)
    model = prober.model
    embedding = model.get_input_embeddings().weight
    comma = prober.token_bytes.index(b",")

    def generated(ids, layer):
        output = model(torch.tensor([[prober.start_id, *ids]]), output_hidden_states=True)
        state = output.hidden_states[layer + 1][0, -1]
        prompt = torch.stack([embedding[prober.start_id], *[state, embedding[comma]] * 4])
        written = model.generate(inputs_embeds=prompt[None], max_new_tokens=3, min_new_tokens=3, do_sample=False)
        return prober.bytes_of(written[0].tolist())

    expected = set()
    for index in range(7):
        layer = index % 2
        ids = (300 + index, 310 + index, 320)[: 2 + layer]
        expected.add(Hit(generated(ids, layer), ids, layer))
    queries = [Query(hit.ids, (hit.text, b"not this")) for hit in sorted(expected)]
    assert set(prober.probe(queries)) == expected


def test_a_hybrid_model_goes_on_decoding_when_part_of_the_batch_has_finished(tmp_path, monkeypatch):
    monkeypatch.setattr("vocabx.model.load.has_fast_bfloat16", lambda device: False)
    base = Base(str(tiny.write_tokenizer("smollm2", tmp_path)))
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = Lfm2Config(vocab_size=base.own_size, num_hidden_layers=2, layer_types=["conv", "full_attention"], **sizes)
    torch.manual_seed(0)
    prober = amplified(Prober.of(base, Lfm2ForCausalLM(config).eval(), Probe(mapped=False)))
    states = torch.randn(2, 32)
    [first_token] = prober.decode_states(states[1:], [[b""]])
    unfinished = [first_token + b"\x00" * 40]
    [alone] = prober.decode_states(states[1:], [unfinished])
    assert len(alone) > len(first_token)
    assert prober.decode_states(states, [[b""], unfinished])[1] == alone


def test_a_layer_step_leaves_out_the_layers_between(prober):
    sequences = [(300 + offset, 310) for offset in range(8)]
    [states] = prober.states(sequences)
    queries = [
        Query(ids, tuple(prober.decode_states(layer_states, [[b"?"]] * 2)))
        for ids, layer_states in zip(sequences, states, strict=True)
    ]
    all_hits = set(prober.probe(queries))
    first_layer_hits = {hit for hit in all_hits if hit.layer == 0}
    assert first_layer_hits != all_hits
    for options in ({"layer_step": 2}, {"depth": 1}):
        assert set(replace(prober, **options).probe(queries)) == first_layer_hits


def test_a_shallow_probe_gets_the_same_states_and_spares_the_deep_layers(tmp_path):
    deep = prober_for(tiny.write_model("smollm2", tmp_path, num_hidden_layers=4))
    calls = []
    layers_of(deep.model)[2].register_forward_hook(lambda *_: calls.append(1))
    [first_layer] = replace(deep, depth=1).states([(300, 310)])
    assert not calls
    [all_layers] = deep.states([(300, 310)])
    assert len(calls) == 1
    assert all_layers.shape[1] == 4
    assert torch.equal(first_layer, all_layers[:, :1])


def test_a_model_that_has_learned_nothing_fails_the_controls_that_ask_for_something(prober):
    _, controls = run_controls(prober, Base(prober.model.name_or_path), Probe())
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
        def decode_states(self, states, targets):
            return [texts[0] for texts in targets]

        def probe(self, queries):
            hits = [Hit(text, ids, 1) for ids, texts in queries for text in texts]
            if reads == "anything":
                return hits
            return [hit for hit in hits if self.bytes_of(hit.ids).strip() == hit.text and self.mapped in reads]

    scripted = Scripted(prober.model, prober.token_bytes, prober.start_id)
    chosen, controls = run_controls(scripted, Base(prober.model.name_or_path), Probe(mapped=asked))
    assert chosen.mapped == controls.mapped == mapped
    assert controls.failures == failures


def test_procrustes_finds_a_rotation():
    torch.manual_seed(0)
    states = torch.randn(200, 16)
    rotation = torch.linalg.qr(torch.randn(16, 16)).Q
    torch.testing.assert_close(procrustes(states.T @ (3 * states @ rotation)), rotation, atol=1e-4, rtol=0)


def test_mapped_states_of_existing_tokens_are_nearest_to_their_own_rows(tmp_path):
    prober = prober_for(tiny.write_model("llama3_1", tmp_path))
    embedding = prober.model.get_input_embeddings().weight
    head = prober.model.lm_head.weight
    head.data = 3 * embedding.roll(1, dims=1)  # a rotation, so that there is a map to find
    [states] = prober.states([[token] for token in range(300, 400)])
    for table_map, table in ((prober.row_maps.input, embedding), (prober.row_maps.output, head)):
        rows = table_map.apply(states)[:, 0]
        assert ((rows @ rms_normalised(table).T).argmax(1) == torch.arange(300, 400)).sum() > 90
        assert rows.std().item() == pytest.approx(table.std().item(), rel=0.05)


def test_a_survey_asks_for_every_suffix_of_every_prefix(qwen, tmp_path):
    class Agreeable(Prober):
        def probe(self, queries):
            return (Hit(text, ids, 1) for ids, texts in queries for text in texts)

    base = Base(str(qwen))
    prober = Agreeable(None, [base.family.bytes_of(token) for token in base.tokens], 0)
    counts = write_survey(base, prober, ["a", "ကခဂ", "ကခ", "ငစ"], 2, tmp_path)
    assert counts == SurveyCounts(words=2, words_rebuilt=2, fragments=3, fragments_rebuilt=3)
    found = {(hit.text.decode(), prober.bytes_of(hit.ids).decode()) for hit in read_hits(tmp_path)}
    assert found == {("ကခ", "ကခ"), ("ကခဂ", "ကခဂ"), ("ခဂ", "ကခဂ")}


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


@pytest.mark.parametrize("method", PROBED_METHODS)
@pytest.mark.slow
def test_items_become_single_tokens_and_any_text_round_trips(base, table, method, tmp_path):
    added = build(base, table, tmp_path, method)
    tokenizer = load_tokenizer(tmp_path)
    stock = AutoTokenizer.from_pretrained(tmp_path)
    assert " zqxjv" in added
    assert not added & {"never", "wvkj"}  # the one is not in the logs, and the other only in an address
    assert all(len(tokenizer.encode(text, add_special_tokens=False)) == 1 for text in added)
    inside = tokenizer.encode(" zqxjvab", add_special_tokens=False).ids
    assert (tokenizer.decode(inside[:1]) == " zqxjv") == (method != "tokens2words")

    @settings(max_examples=40)
    @given(st.lists(st.sampled_from([*FOUND, " ", "\n", "é", "the", "12", "े", "🙂", "."])).map("".join))
    def check(text):
        ids = tokenizer.encode(text, add_special_tokens=False).ids
        base_ids = base.tokenizer.encode(text, add_special_tokens=False).ids
        assert tokenizer.decode(ids) == base.tokenizer.decode(base_ids)
        assert ids == stock.encode(text, add_special_tokens=False)
        assert ids == base_ids or any(token in text for token in added)

    check()


def test_the_priced_criterion_counts_overlaps_and_prices(qwen, table, tmp_path):
    base = Base(str(qwen))
    assert {"zqx", " zqxjv"} <= build(base, table, tmp_path, "fragmend")
    assert build(base, table, tmp_path, "fragmend-priced") == {HINDI, "ताब", " zqxjv"}
    assert build(base, table, tmp_path, "fragmend-priced", budget=2) == {HINDI, "ताब"}  # those of the answers


@pytest.mark.parametrize("method", ["fragmend", "fragmend-priced"])
def test_a_recut_cost_refuses_a_fragment_that_ends_inside_a_base_token(qwen, method, tmp_path):
    base = Base(str(qwen))
    clean = " jvkq"
    cutting = " zqxjvt"
    assert base.ids_within(" zqxjvthe") != base.ids_within(cutting) + base.ids_within("he")
    rows = [(text, [1, 2], 0, False) for text in (clean, cutting)]
    pl.DataFrame(rows, ITEM_COLUMNS, orient="row").write_parquet(tmp_path / ITEMS)
    samples.write_log(
        tmp_path / "log.jsonl", [{"prompt": f"{n}", "completion": f"{n}: jvkq zqxjvthe"} for n in range(40)]
    )
    assert build(base, tmp_path, tmp_path / "free", method) == {clean, cutting}
    assert build(base, tmp_path, tmp_path / "charged", method, recut_cost=10) == {clean}


@pytest.mark.parametrize("method", PROBED_METHODS)
def test_build_refuses_by_name_without_a_table(qwen, logs, method, tmp_path):
    with pytest.raises(vocabx.VocabxError, match=f"select.method {method} needs the table"):
        vocabx.build(logs["tickets"], model=qwen, out=tmp_path, settings={"select.method": method})


def test_every_value_of_the_param_has_a_method_and_these_need_their_table(table, tmp_path):
    assert set(all_methods(table)) == set(get_args(Method))
    assert not set(all_methods(tmp_path)) & set(PROBED_METHODS)
    with pytest.raises(vocabx.VocabxError, match="fragmend needs the probe stage's table"):
        all_methods(tmp_path, required="fragmend")


@pytest.mark.slow
def test_compare_takes_them_in_with_a_table_and_leads_with_the_outlook(qwen, table, tmp_path, capsys):
    compare(table / "log.jsonl", str(qwen), budgets=[9], out=tmp_path, probe=table)
    assert set(PROBED_METHODS) < set(pl.read_csv(tmp_path / "compare.csv")["method"])
    shown = capsys.readouterr().out
    assert shown.index("Worth it?") < shown.index("Predicted cost cut")
