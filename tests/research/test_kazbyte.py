"""The byte adapter: causality, what each stage trains, caches, UTF-8, the 7-gram and the folder."""

import json
import re
import shutil
from collections import Counter, defaultdict
from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import vocabx
from tests import samples, tiny
from vocabx.config.sections.research import Bytes
from vocabx.corpus.conversation import Conversation, Message
from vocabx.model.load import load_model
from vocabx.research.kazbyte import ngram, training
from vocabx.research.kazbyte.adapter import Adapter
from vocabx.research.kazbyte.base_tokens import BaseTokens
from vocabx.research.kazbyte.folder import save_adapter
from vocabx.research.kazbyte.schedule import plan_steps
from vocabx.research.kazbyte.scores import byte_bits, count_patches
from vocabx.research.kazbyte.spelling import TOKEN_COMPLETE, Speller
from vocabx.research.kazbyte.symbols import END, NUM_SYMBOLS, START, Batch, Text
from vocabx.research.kazbyte.utf8 import allowed_after
from vocabx.research.kazbyte.writer import Writer, load_for_generation
from vocabx.tokenizer.base import Base
from vocabx.training.checkpoint import Checkpoint

CPU = torch.device("cpu")
OPTIONS = Bytes(width=32, batch_bytes=600, patcher_steps=60, a_steps=6, b_steps=4, c_steps=4, patch_length=4)
NEW = [Text(b"", text.encode()) for text in samples.kazakh(120)]
KNOWN = [Text(b"", f"the printer on floor {n} is out of paper again".encode()) for n in range(40)]
TASK = [Text.of(Conversation((Message("user", text),), "иә")) for text in samples.kazakh(20)]
spelling_only = pytest.mark.parametrize("patcher", [True], indirect=True)  # only that design is trained


@pytest.fixture(scope="module", params=[True, False], ids=["spelling", "first design"])
def patcher(request):
    trained = training.train_patcher(NEW[:100], KNOWN, OPTIONS, CPU)
    trained.whole_words = request.param
    trained.fit_threshold(NEW[100:], OPTIONS.patch_length, OPTIONS.batch_bytes)
    return trained


@pytest.fixture(scope="module")
def smol(tmp_path_factory):
    return tiny.write_model("smollm2", tmp_path_factory.mktemp("smol"))


def fresh(patcher, folder, options=OPTIONS):
    model = training.new_model(patcher, load_model(folder), BaseTokens(Base(str(folder))), options)
    if not patcher.whole_words:  # as stored adapters may be
        body_width = model.base.config.hidden_size
        scale = model.adapter.scale.item()
        model.adapter = Adapter(options.width, options.layers, body_width, token_rows=True, spelling=False, scale=scale)
        model.adapter.requires_grad_(False).eval().start_from(patcher)
    return model


def shaken(model):
    """So that no layer is silent, and every path carries something."""
    torch.manual_seed(1)
    for weight in (*model.adapter.parameters(), *model.attention_weights.values()):
        weight.data += 0.1 * torch.randn_like(weight)
    return model


def saved(model, base, folder):
    save_adapter(model, str(base), folder, with_attention=True)
    return folder


@pytest.fixture(scope="module")
def noisy(patcher, smol):
    return shaken(fresh(patcher, smol))


@pytest.fixture(scope="module")
def adapter(noisy, smol, tmp_path_factory):
    return saved(noisy, smol, tmp_path_factory.mktemp("adapter"))


@settings(max_examples=25)
@given(number=st.integers(0, 119), cut=st.integers(0, 40), ending=st.binary(min_size=1, max_size=30))
@pytest.mark.slow
def test_no_prediction_depends_on_a_later_byte_or_on_another_text(noisy, number, cut, ending):
    text = NEW[number].answer
    shared = min(cut, len(text)) + 1
    alone = noisy.logits(Batch.of([NEW[number]], CPU))[0]
    changed = noisy.logits(Batch.of([KNOWN[0], Text(b"", text[:cut] + ending)], CPU))[1]
    torch.testing.assert_close(alone[:shared], changed[:shared], atol=1e-4, rtol=0)


def test_predictions_do_depend_on_the_body(noisy):
    batch = Batch.of(NEW[:1], CPU)
    with noisy.without_layers():
        without = noisy.logits(batch)
    assert (noisy.logits(batch) - without).abs().amax(2).min() > 0.01


def test_the_threshold_gives_the_patch_length_that_was_asked(patcher):
    texts = [Conversation((), text.answer.decode()) for text in NEW[100:]]
    num_bytes = sum(len(text.answer) for text in NEW[100:])
    refitted = deepcopy(patcher)
    for length in (2, 4, 8):
        refitted.fit_threshold(NEW[100:], length, 600)
        assert num_bytes / count_patches(refitted, texts) == pytest.approx(length, rel=0.1)


def weights(model):
    parts = {"patcher": model.patcher, "adapter": model.adapter, "base": model.base}
    return {
        f"{part}.{name}": weight.clone()
        for part, module in parts.items()
        for name, weight in module.state_dict().items()
    }


def run_stage(stage, model, options=OPTIONS, checkpoint=None):
    texts = {"a": (NEW, KNOWN), "b": (NEW,), "c": (TASK,)}[stage]
    getattr(training, f"stage_{stage}")(model, *texts, options, checkpoint)


@pytest.mark.parametrize(
    ("stage", "settings"),
    [
        ("a", {}),
        ("a", {"new_share": 0.0}),
        ("b", {}),
        ("b", {"checkpointing": True}),
        ("c", {}),
    ],
)
@spelling_only
def test_each_stage_changes_just_the_weights_that_it_should(patcher, smol, stage, settings):
    options = OPTIONS.model_copy(update=settings)
    model = shaken(fresh(patcher, smol, options))
    before = weights(model)
    run_stage(stage, model, options)
    adapter = {name for name in before if name.startswith("adapter.") and name != "adapter.scale"}
    attention = {name for name in before if ".self_attn." in name}
    assert len(attention) == 8
    changed = {name for name, weight in weights(model).items() if not weight.equal(before[name])}
    assert changed == {"a": adapter, "b": attention, "c": adapter | attention}[stage]


@pytest.mark.parametrize("stage", "abc")
@spelling_only
def test_a_killed_stage_resumes_to_the_same_weights(patcher, smol, stage, tmp_path, capsys):
    class Killed(Checkpoint):
        def save_if_due(self, weights, optimizer, losses):
            super().save_if_due(weights, optimizer, losses)
            if len(losses) == 2:
                raise KeyboardInterrupt

    whole, killed, resumed = (shaken(fresh(patcher, smol)) for _ in range(3))
    run_stage(stage, whole)
    with pytest.raises(KeyboardInterrupt):
        run_stage(stage, killed, checkpoint=Killed(tmp_path, "run", 0))
    run_stage(stage, resumed, checkpoint=Checkpoint(tmp_path, "run"))
    assert "Resuming after step 2" in capsys.readouterr().out
    torch.testing.assert_close(weights(resumed), weights(whole), atol=0, rtol=0)


def test_the_plan_mixes_the_languages_and_stops_at_the_epochs():
    assert [step[0] in KNOWN for step in plan_steps(NEW, KNOWN, 0.75, 8, OPTIONS, "a")].count(True) == 2
    assert {text for step in plan_steps(NEW, KNOWN, 0, 8, OPTIONS, "a") for text in step} <= set(KNOWN)
    seen = Counter(text for step in plan_steps(NEW, (), 1, 10**6, OPTIONS, "b") for text in step)
    assert seen == Counter(NEW * 3)


def test_stage_a_reads_text_that_the_patcher_has_not(smol, monkeypatch):
    read = []

    def note_texts(name, model, trainables, steps, *_):
        read.append({text for step in steps for text in step})

    monkeypatch.setattr(training, "_train", note_texts)
    for share, apart in (0.1, True), (0.0, False):
        options = OPTIONS.model_copy(update={"fresh_share": share})
        training.stage_a(fresh(training.train_patcher(NEW, KNOWN, options, CPU), smol), NEW, KNOWN, options)
        assert (read[-1] & read[-2] <= set(KNOWN)) == apart


def test_a_warm_start_predicts_as_the_patcher_does(patcher, smol):
    texts = [Conversation((), text.answer.decode()) for text in NEW[100:]]
    assert byte_bits(fresh(patcher, smol), texts) == pytest.approx(byte_bits(patcher, texts), rel=0.01)


@spelling_only
def test_a_spelling_body_reads_and_predicts_as_under_its_own_tokenizer(patcher, smol):
    model = fresh(deepcopy(patcher), smol)
    words = [token for token in model.base_tokens.ids if re.fullmatch(b" [a-z]{5,}", token)][:4]
    last = words[-1]
    text = b"".join(words)
    model.patcher.threshold.fill_(1e-6)
    batch = Batch.of([Text(b"", text[1:])], CPU)
    assert model.patcher.patch_ends(batch.symbols, {})[0].tolist() == [symbol == ord(" ") for symbol in text]

    batch = Batch.of([Text(b"", text)], CPU)
    ids = [model.base_tokens.start_id, *Base(str(smol)).tokenizer.encode(text.decode(), add_special_tokens=False).ids]
    ends = torch.tensor([[True, False, *(symbol == ord(" ") for symbol in text[1:])]])
    assert len(ids) == 5
    model.patcher.patch_ends = lambda *_: ends
    patches = model.encode(batch)
    base_states = model.run_body(model.embed(torch.tensor([ids[:-1]]))).float()
    assert (patches.body_states - base_states).square().sum() < 1e-4 * base_states.square().sum()
    probs = model.base(torch.tensor([ids])).logits[0, 3].softmax(-1, dtype=torch.float32)

    def prefix_prob(prefix):
        return sum(float(probs[index]) for token, index in model.base_tokens.ids.items() if token.startswith(prefix))

    priors = model.priors(batch, patches)[0]
    assert priors[-len(last), last[1]] == pytest.approx(prefix_prob(last[:2]) / prefix_prob(b" "), rel=0.02)
    assert priors[-1, TOKEN_COMPLETE] == pytest.approx(float(probs[ids[-1]]) / prefix_prob(last), rel=0.02)


@given(prefix=st.text("the rs", max_size=4).map(str.encode) | st.binary(max_size=2))
def test_a_prior_holds_the_probabilities_of_the_tokens_that_go_on(smol, prefix):
    base_tokens = BaseTokens(Base(str(smol)))
    speller = Speller(base_tokens)
    logits = 4 * torch.randn(2, max(base_tokens.ids.values()) + 3, generator=torch.Generator().manual_seed(0))
    expected = torch.zeros(NUM_SYMBOLS, dtype=torch.double)
    for spelling, token in base_tokens.ids.items():
        if spelling.startswith(prefix):
            expected[[*spelling, TOKEN_COMPLETE][len(prefix)]] += logits[1, token].double().exp()
    expected[TOKEN_COMPLETE] += not expected.any()
    [prior] = speller.priors(speller.cumulative_probs(logits), torch.tensor([1]), [prefix])
    torch.testing.assert_close(prior, (expected / expected.sum()).float(), atol=0.01, rtol=0)


@given(text=st.text(max_size=20))
def test_the_longest_base_token_is_found(smol, text):
    base_tokens = BaseTokens(Base(str(smol)))
    spelling = f"the printer{text}".encode()
    for end in range(len(spelling) + 1):
        found = (base_tokens.ids[spelling[start:end]] for start in range(end) if spelling[start:end] in base_tokens.ids)
        assert base_tokens.longest_ending_at(spelling, end) == next(found, base_tokens.start_id)


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.slow
def test_cached_generation_equals_the_full_pass(patcher, family, tmp_path):
    base = tiny.write_model(family, tmp_path / "base", **({"sliding_window": 5} if family == "gemma3" else {}))
    model = shaken(fresh(patcher, base))
    text = NEW[110].answer + NEW[111].answer
    batch = Batch.of([Text(b"", text)], CPU)
    full = model.logits(batch)[0]
    ends = model.encode(batch).ends[0]
    stored = load_for_generation(saved(model, base, tmp_path))
    for prompt in (0, 17):
        writer = Writer(stored, len(text))
        for position in range(prompt, len(text) + 1):
            logits = writer.read(text[len(writer.text) : position])
            torch.testing.assert_close(logits, full[position], atol=2e-4, rtol=0)
            assert writer.cache.length == ends[: position + 1].sum()
    assert 5 < writer.cache.length < len(text) / 2


def test_just_the_valid_spellings_are_allowed():
    points = (point for point in range(0x110000) if not 0xD800 <= point < 0xE000)
    following = defaultdict(set, {b"": {END}})
    for spelling in (chr(point).encode() for point in points if point < 0x1000 or point % 0x1000 < 0x80):
        for length in range(min(2, len(spelling))):
            following[spelling[:length]].add(spelling[length])
    following[b"\xed"] = set(range(0x80, 0xA0))
    for start in (b"", b"\xc2", b"\xe0", b"\xed", b"\xf0", b"\xf4"):
        assert set(allowed_after(start).nonzero()[:, 0].tolist()) == following[start], start


@pytest.mark.slow
def test_even_noise_is_valid_utf8_and_follows_the_seed(adapter):
    def written(seed):
        return "".join(vocabx.generate("бір", model=adapter, plain=True, temperature=50, max_tokens=60, seed=seed))

    texts = [written(seed) for seed in range(8)]
    assert all(len(text.encode()) <= 60 for text in texts)
    # An invalid byte would hold back all that follows it.
    assert sum(len(text.encode()) >= 57 for text in texts) >= 5
    assert {len(character.encode()) for text in texts for character in text} == {1, 2, 3, 4}
    assert written(3) == texts[3] != texts[4]


def test_greedy_generation_writes_what_the_full_pass_prefers(patcher, smol, tmp_path):
    model = fresh(patcher, smol)
    text = "".join(vocabx.generate("", model=saved(model, smol, tmp_path), plain=True, max_tokens=20)).encode()
    assert len(text) > 10
    assert bytes(model.logits(Batch.of([Text(b"", text)], CPU))[0, :-1].argmax(1).tolist()) == text


def test_bad_adapters_and_requests_are_refused(adapter, smol, tmp_path):
    def refusal(change, prompt="a", **options):
        folder = tmp_path / "copy"
        shutil.rmtree(folder, ignore_errors=True)
        record = json.loads((shutil.copytree(adapter, folder) / "adapter.json").read_bytes())
        (folder / "adapter.json").write_text(json.dumps(record | change))
        with pytest.raises(vocabx.VocabxError) as raised:
            vocabx.generate(prompt, model=folder, **options)
        return str(raised.value)

    other = tiny.write_model("smollm2", tmp_path / "other", intermediate_size=32)
    assert "not trained for the weights" in refusal({"base": str(other)})
    assert "If it has moved" in refusal({"base": str(tmp_path / "gone")})
    assert "upgrade vocabx" in refusal({"format": 2})
    assert "damaged (width" in refusal({"width": "wide"})
    assert "cannot be loaded" in refusal({"width": 64})
    assert "no drafter" in refusal({}, drafter=smol)
    assert "the model has 1,024" in refusal({}, prompt="q7#" * 3000)


def slow_probability(seen, run):
    """Kneser-Ney as the textbook has it."""
    counts = {7: Counter(seen)}
    prob = 1 / NUM_SYMBOLS
    for order in range(6, 0, -1):
        counts[order] = Counter(longer[1:] for longer in counts[order + 1])
    for order in range(1, 8):
        discounts = [0, *ngram.discounts_by_count(np.array(list(counts[order].values())))]
        after = {gram[-1]: count for gram, count in counts[order].items() if gram[:-1] == run[7 - order : -1]}
        if after:
            count = after.get(run[-1], 0)
            freed = sum(discounts[min(other_count, 3)] for other_count in after.values())
            prob = (count - discounts[min(count, 3)] + freed * prob) / sum(after.values())
    return prob


def test_the_ngram_is_kneser_ney_and_sums_to_one():
    def runs(texts):
        rows = [(*[START] * 6, *text.answer, END) for text in texts]
        return [row[start : start + 7] for row in rows for start in range(len(row) - 6)]

    seen = ngram.packed_ngrams(NEW[:30])
    asked = ngram.packed_ngrams([NEW[50], KNOWN[0]])
    expected = [slow_probability(runs(NEW[:30]), run) for run in runs([NEW[50], KNOWN[0]])]
    assert ngram.probabilities(seen, asked) == pytest.approx(expected)
    for run in asked[::9]:
        assert ngram.probabilities(seen, (run >> 9 << 9) + np.arange(NUM_SYMBOLS)).sum() == pytest.approx(1)
