"""Trees, their verification and the drafter, on tiny models."""

import json
import math
import random
import shlex
import shutil
from collections import Counter
from dataclasses import replace
from itertools import product

import gguf
import httpx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from scipy.stats import chisquare

import vocabx
from tests import commands, tiny
from tests.serving.test_llama_cpp import needs_server
from vocabx.config.sections.research import Draft
from vocabx.model.decoder import Decoder
from vocabx.research.ubtree.decode import decode
from vocabx.research.ubtree.drafter import Drafter, DraftSession
from vocabx.research.ubtree.folder import load_drafter, save_proposer, write_drafter
from vocabx.research.ubtree.gguf_file import export_drafter
from vocabx.research.ubtree.proposer import Proposer, config_for
from vocabx.research.ubtree.speed import DraftingEngine, tokens_per_round
from vocabx.research.ubtree.states import (
    IGNORE_INDEX,
    CachedRow,
    commonest_answer_tokens,
    generate_answers,
    state_files,
    write_states,
)
from vocabx.research.ubtree.training import train_proposer, train_selector
from vocabx.research.ubtree.tree import Tree, TreeShape, grow, prompt_continuations
from vocabx.serving.commands import serving_commands
from vocabx.serving.engines.process import running
from vocabx.serving.exchange import Request
from vocabx.serving.gguf.file import export
from vocabx.training.packing import Example

LIVELY = {"initializer_range": 0.2}  # with the usual small weights, a model repeats one token
WINDOWED = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
MODELS = {
    "smollm2": LIVELY,
    "qwen3": LIVELY | {"spare_rows": 5},
    "llama3_1": LIVELY | {"kind": "mistral", "sliding_window": 6},
    "gemma3": LIVELY | WINDOWED | {"final_logit_softcapping": 5.0, "tie_word_embeddings": False},
}
PROMPTS = [[1, 40, 41, *random.Random(seed).choices(range(200, 300), k=3 + seed)] for seed in range(6)]
REQUESTS = [Request((), "", prompt, 20) for prompt in PROMPTS]
OPTIONS = Draft(block=6, layers=1, proposer_steps=150, selector_steps=60, anchors=32, learning_rate=0.005, candidates=8)


def tokens(rounds):
    return [token for accepted in rounds for token in accepted.tokens]


def accepted(target, drafter):
    return tokens_per_round(DraftingEngine(target, drafter).answer(REQUESTS, 1))


def taught(target, folder, options=OPTIONS):
    """A drafter that has learnt the answers to PROMPTS, in part."""
    cached = folder / "cached"
    write_states(target, generate_answers(target, REQUESTS, 0.0, 4), cached)
    shortlist = commonest_answer_tokens(cached, 1000)
    proposer = train_proposer(target, cached, shortlist, options)
    selector = train_selector(target, proposer, cached, shortlist, options)
    return Drafter(proposer, selector, shortlist, options.candidates, TreeShape(12, 3), lookup=True)


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    return Decoder(tiny.write_model("smollm2", tmp_path_factory.mktemp("target"), **LIVELY))


@pytest.fixture(scope="module")
def drafter(target, tmp_path_factory):
    return taught(target, tmp_path_factory.mktemp("taught"))


@pytest.fixture
def stored(target, drafter, tmp_path):
    save_proposer(drafter.proposer, drafter.shortlist, tmp_path / "parts")
    save_file(drafter.selector.state_dict(), tmp_path / "selector")
    write_drafter(drafter, target.folder, tmp_path / "parts", tmp_path / "selector", tmp_path / "drafter")
    return tmp_path / "drafter"


def random_next_tokens(seed):
    def next_tokens(depth, token):
        weights = [random.Random(f"{seed} {depth} {token} {n}").random() ** 4 for n in range(3)]
        return {n: weight / sum(weights) for n, weight in enumerate(weights)}

    return next_tokens


@given(st.integers(0, 1000), st.integers(1, 30), st.integers(0, 4))
def test_the_tree_holds_the_likeliest_paths(seed, nodes, depth):
    next_tokens = random_next_tokens(seed)
    paths = [(1, *rest) for size in range(depth + 1) for rest in product(range(3), repeat=size) if 2 not in rest[:-1]]
    paths.sort(key=lambda path: -math.prod(next_tokens(n, path[n])[token] for n, token in enumerate(path[1:])))
    assert grow((1,), next_tokens, depth, TreeShape(nodes, 100), {2}, {}).paths == paths[:nodes]


@given(st.integers(0, 1000), st.integers(1, 30), st.integers(1, 4), st.lists(st.integers(0, 4), max_size=8))
def test_a_tree_is_closed_under_ancestors_and_keeps_to_its_shape(seed, nodes, width, prompt):
    tree = grow((0, 1), random_next_tokens(seed), 5, TreeShape(nodes, width), (), prompt_continuations(prompt))
    assert len(set(tree.paths)) == len(tree.paths) <= nodes
    assert max(Counter(map(len, tree.paths)).values()) <= width
    assert all(path[:-1] in tree.paths[:node] for node, path in enumerate(tree.paths) if node)
    assert tree.attention_mask().tolist() == [
        [path[: len(other)] == other for other in tree.paths] for path in tree.paths
    ]


def test_lookup_goes_on_as_the_prompt_does():
    continuations = prompt_continuations([5, 7, 8, 9, 6, 7, 3])
    assert grow((5, 7), lambda *_: {0: 0.1}, 3, TreeShape(4, 2), (), continuations).tokens == [7, 8, 9, 6]
    assert grow((4, 7), lambda *_: {0: 0.1}, 1, TreeShape(2, 2), (), continuations).tokens == [7, 3]


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.slow
def test_with_a_drafter_or_without_the_answer_is_that_of_transformers(family, tmp_path):
    target = Decoder(tiny.write_model(family, tmp_path / "model", **MODELS[family]))
    drafter = taught(target, tmp_path, OPTIONS.model_copy(update={"proposer_steps": 25, "selector_steps": 5}))
    branched = 0
    for prompt in [*PROMPTS, [1, 7]]:
        wanted = target.model.generate(torch.tensor([prompt]), max_new_tokens=20, do_sample=False)[0, len(prompt) :]
        rounds = list(decode(target, prompt, 20, drafter))
        assert tokens(rounds) == tokens(decode(target, prompt, 20)) == wanted.tolist()
        branched += sum(verified.nodes != list(range(len(verified.nodes))) for verified in rounds)
    assert branched
    final = target.read(PROMPTS[0], target.new_cache(20)).final
    torch.testing.assert_close(
        target.logits(final), target.model(torch.tensor(PROMPTS[:1])).logits[0], atol=1e-4, rtol=0
    )


@pytest.mark.slow
def test_a_trained_drafter_writes_several_tokens_a_round(target, drafter):
    untrained = replace(drafter, proposer=Proposer(config_for(target, 1, 6)), selector=None, lookup=False)
    assert accepted(target, drafter) > 4
    assert accepted(target, untrained) < 1.5


def test_the_engine_tells_an_answer_that_was_cut_off(target, drafter, monkeypatch):
    [cut_off] = DraftingEngine(target, drafter).answer(REQUESTS[:1], 1)
    monkeypatch.setattr(target, "eos_token_ids", {tokens(decode(target, PROMPTS[0], 1))[0]})
    [ended] = DraftingEngine(target, drafter).answer(REQUESTS[:1], 1)
    assert [(reply.ended, reply.completion_tokens) for reply in (cut_off, ended)] == [(False, 20), (True, 1)]


@pytest.mark.slow
def test_the_selector_helps_a_proposer_that_is_unsure(target, tmp_path):
    weak = taught(target, tmp_path, OPTIONS.model_copy(update={"proposer_steps": 12, "selector_steps": 150}))
    assert accepted(target, weak) > 1.1 * accepted(target, replace(weak, selector=None))


def test_a_limit_or_an_end_token_inside_a_tree_ends_the_answer_there(target, drafter, monkeypatch):
    whole = tokens(decode(target, PROMPTS[0], 20))
    for limit in range(1, 10):
        assert tokens(decode(target, PROMPTS[0], limit, drafter)) == whole[:limit]
    for end in whole[:10]:
        monkeypatch.setattr(target, "eos_token_ids", {end})
        assert tokens(decode(target, PROMPTS[0], 20, drafter)) == whole[: whole.index(end) + 1]


def test_an_answer_stops_at_the_models_last_position(target, drafter, monkeypatch):
    monkeypatch.setattr(target.config, "max_position_embeddings", len(PROMPTS[0]) + 4)
    assert len(tokens(decode(target, PROMPTS[0], 10**12, drafter))) == 4
    with pytest.raises(vocabx.VocabxError, match="shorten it"):
        next(decode(target, PROMPTS[4], 5))


def fit_to_target(target, drafter, samples, temperature=0.5):
    """The p-value of the second and third tokens, against the target's exact probabilities."""
    prompt = PROMPTS[0] + tokens(decode(target, PROMPTS[0], 2))
    seen = Counter(tuple(tokens(decode(target, prompt, 3, drafter, temperature, seed))) for seed in range(samples))

    def next_probs(path):
        return (target.model(torch.tensor([[*prompt, *path]])).logits[0, -1] / temperature).softmax(-1).tolist()

    due = {(): samples}  # the expected count of each path, where that is enough for the test
    for _ in range(3):
        due = {
            (*path, token): count * prob
            for path, count in due.items()
            for token, prob in enumerate(next_probs(path))
            if count * prob >= 5
        }
    counts = [seen[path] for path in due]
    assert len(counts) >= 3
    return chisquare([*counts, samples - sum(counts)], [*due.values(), samples - sum(due.values())]).pvalue


@pytest.mark.slow
def test_sampling_keeps_the_targets_distribution_unless_the_rule_is_broken(target, drafter, monkeypatch):
    assert fit_to_target(target, drafter, 300, 0.25) > 0.01
    honest = Tree.walk

    def second_chance(tree, choose):
        def swayed(node):
            token = choose(node)
            return token if (*tree.paths[node], token) in tree.paths else choose(node)

        return honest(tree, swayed)

    monkeypatch.setattr(Tree, "walk", second_chance)
    assert fit_to_target(target, drafter, 300, 0.25) < 0.001


@pytest.mark.slow
def test_a_seed_gives_the_same_sampled_answer_with_a_drafter(target, drafter):
    answers = [tokens(decode(target, PROMPTS[0], 12, drafter, 0.3, seed)) for seed in range(8)]
    assert answers == [tokens(decode(target, PROMPTS[0], 12, None, 0.3, seed)) for seed in range(8)]
    assert len(set(map(tuple, answers))) > 1


@pytest.mark.parametrize("count", [1, 3])
def test_a_block_sees_in_training_what_it_sees_in_use(target, drafter, tmp_path, count):
    # An answer's token tells its example by its tens, and its position by its units.
    examples = [
        Example(prompt, list(range(200 + 10 * index, 204 + 10 * index))) for index, prompt in enumerate(PROMPTS[:count])
    ]
    write_states(target, examples, tmp_path / "cached")
    [row] = (CachedRow.load(file, target.device) for file in state_files(tmp_path / "cached"))
    blocks = row.sample_blocks(100, 5)
    proposer = drafter.proposer
    context = proposer.context(row.features, row.positions)
    training_states = proposer(target, blocks.anchor_ids, blocks.anchor_positions, context, blocks.context_mask)
    assert len(training_states) == 3 * count

    drafting_states = []
    for index, anchor in enumerate(blocks.anchor_ids.tolist()):
        example = examples[(anchor - 200) // 10]
        position = anchor % 10
        assert blocks.labels[index].tolist() == [*example.answer[position + 1 :], *[IGNORE_INDEX] * 5][:5]
        ids = [*example.prompt, *example.answer[: position + 1]]
        output = target.read(ids, target.new_cache(50), taps=proposer.tapped_layers)
        session = DraftSession(drafter, target, ids, 50)
        with proposer.register_forward_hook(lambda _module, _inputs, states: drafting_states.append(states[0])):
            session.draft(output.tapped[:3], ids, 5)
            session.draft(output.tapped[3:-1], ids, 5)
        torch.testing.assert_close(drafting_states[-1], training_states[index], atol=0.1, rtol=0)  # cached in 16 bits
        torch.testing.assert_close(blocks.target_states[index, 0].float(), output.final[-1], atol=0.05, rtol=0)


def test_a_stored_drafter_drafts_as_before_and_has_dflashs_layout(target, drafter, stored):
    loaded = load_drafter(stored, target)
    assert list(decode(target, PROMPTS[2], 20, loaded)) == list(decode(target, PROMPTS[2], 20, drafter))
    config = json.loads((stored / "proposer/config.json").read_bytes())
    assert (config["architectures"], config["model_type"]) == (["DFlashDraftModel"], "qwen3")
    assert (config["block_size"], config["num_target_layers"]) == (6, 2)
    assert config["dflash_config"] == {"mask_token_id": target.codec.eos_token_id, "target_layer_ids": [0]}
    layer = (
        *(f"self_attn.{name}" for name in ("q_proj", "k_proj", "v_proj", "o_proj", "q_norm", "k_norm")),
        *("mlp.gate_proj", "mlp.up_proj", "mlp.down_proj", "input_layernorm", "post_attention_layernorm"),
    )
    names = ("fc", "hidden_norm", "norm", *(f"layers.0.{name}" for name in layer))
    assert set(load_file(stored / "proposer/model.safetensors")) == {f"{name}.weight" for name in names}


def test_vllms_command_names_the_proposers_folder(target, stored, tmp_path):
    draft_model = export_drafter(stored, target.folder, tmp_path)
    *_, flag, config = shlex.split(serving_commands(target.folder, None, draft_model)["vLLM"])
    assert flag == "--speculative-config"
    assert json.loads(config) == {"method": "dflash", "model": str(stored / "proposer"), "num_speculative_tokens": 4}


@needs_server
@pytest.mark.slow
def test_stock_llama_cpp_drafts_with_an_exported_proposer(target, stored, tmp_path):
    files = export(target.folder, "f16", tmp_path), export_drafter(stored, target.folder, tmp_path)
    assert "enc.output_norm.weight" in {tensor.name for tensor in gguf.GGUFReader(files[1].file).tensors}
    if "draft-dflash" not in commands.command("llama-server", "--help").stdout:
        pytest.skip("this llama-server is too old for DFlash")
    command = shlex.split(serving_commands(target.folder, *files)["llama.cpp"])
    body = {"n_predict": 20, "temperature": 0, "response_fields": ["timings"]}
    with running(command, {}, 60) as server, httpx.Client(base_url=server.url, trust_env=False) as client:
        replies = [client.post("/completion", json=body | {"prompt": prompt}) for prompt in PROMPTS]
    timings = [reply.json()["timings"] for reply in replies if reply.is_success]  # some answers are not UTF-8
    # As a chain, this small proposer guesses about a fifth of the tokens; chance would guess one in 600.
    num_accepted = sum(timing["draft_n_accepted"] for timing in timings)
    assert num_accepted > 0.1 * sum(timing["predicted_n"] for timing in timings) > 0


def test_a_drafter_refuses_other_weights_and_another_vocabulary(target, stored, tmp_path):
    same = shutil.copytree(target.folder, tmp_path / "same")
    assert list(vocabx.generate("hello", model=same, drafter=stored, max_tokens=3))
    other = tiny.write_model("smollm2", tmp_path / "other")
    with pytest.raises(vocabx.VocabxError, match="not trained for the weights"):
        vocabx.generate("hello", model=other, drafter=stored)
    tiny.write_tokenizer("qwen3", same)
    with pytest.raises(vocabx.VocabxError, match="not trained for the vocabulary"):
        vocabx.generate("hello", model=same, drafter=stored)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("drafter.json", None, "there is no drafter"),
        ("drafter.json", b'{"format": 2}', "upgrade vocabx"),
        ("drafter.json", b"[]", "damaged"),
        ("drafter.json", b"{", "not valid JSON"),
        ("selector.safetensors", b"cut", "cannot be loaded"),
        ("proposer/config.json", None, "cannot be loaded"),
    ],
)
def test_a_broken_drafter_is_refused_by_name(target, stored, name, content, message):
    if content:
        (stored / name).write_bytes(content)
    else:
        (stored / name).unlink()
    with pytest.raises(vocabx.VocabxError, match=message):
        load_drafter(stored, target)


def test_generate_streams_the_same_pieces_with_a_drafter(target, stored):
    for temperature in (0, 0.3):
        options = {"model": target.folder, "system": "Be brief.", "max_tokens": 20, "temperature": temperature}
        pieces = list(vocabx.generate("say <|im_end|>", **options))
        assert len(pieces) > 3
        assert list(vocabx.generate("say <|im_end|>", drafter=stored, **options)) == pieces
    with pytest.raises(vocabx.VocabxError, match="shorten it"):
        vocabx.generate("7" * 2000, model=target.folder, drafter=stored)
