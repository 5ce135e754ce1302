"""What every tokenizer folder promises, for each family, pruned or not."""

import json
import re
from string import ascii_letters

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import Regex, Tokenizer
from tokenizers.pre_tokenizers import Split
from transformers import AutoTokenizer

from tests import samples, tiny
from tests.conftest import BASES, base_named, real
from vocabx.corpus.conversation import Conversation, Message
from vocabx.corpus.encoding import encode
from vocabx.tokenizer.base import load_tokenizer
from vocabx.tokenizer.patterns import longest_of
from vocabx.tokenizer.seams import MAX_SEAMS, across_seams

FRAGMENTS = [
    *samples.PHRASES,
    *samples.FILLER,
    *samples.CITIES,
    *samples.TOPICS,
    *['{"version": "v2", "topic": "', '", "score": ', '"score": 160', ', "city": "', '"}', "assistant\n", "model\n"],
    *[" ", "  ", "\n", "\n\n", "\r\n", "\t", "'", "'s", '"', ".", ","],
    *["s", "1", "٣", "\x04", "é", "e\u0301", "Ġ", "😀"],
    *["<think>", " қылады", "ылады.", "(", ".)", "<0x41>", "\u00a0", "\u2028"],
]
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=10).map("".join)


# With nothing to protect, new tokens also take digits, and merges cross words.
KINDS = {
    "pruned": {"select__prune": True},
    "whole": {"select__prune": False},
    "unprotected": {"select__prune": False, "protect__decisions": (), "protect__copies": False, "select__macros": 40},
}


@pytest.fixture(scope="module", params=[*BASES, *tiny.OTHERS, *real(*tiny.OTHERS, "gpt2", "pythia")])
def base(request, tmp_path_factory):
    return base_named(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module", params=KINDS)
def folder(request, base, built):
    return built(base.name, "mixed", **KINDS[request.param])


@pytest.fixture(scope="module")
def adapted(folder):
    return load_tokenizer(folder)


@pytest.fixture(scope="module")
def auto_tokenizer(folder):
    return AutoTokenizer.from_pretrained(folder)


@pytest.fixture(scope="module")
def unpruned(base, built):
    return load_tokenizer(built(base.name, "mixed", select__prune=False))


def ids(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False).ids


def round_trip(tokenizer, text):
    return tokenizer.decode(ids(tokenizer, text), skip_special_tokens=False)


def spans(tokenizer, text):
    """Each token, with its start and end in `text`."""
    encoding = tokenizer.encode(text, add_special_tokens=False)
    tokens = map(tokenizer.id_to_token, encoding.ids)
    return [(token, start, end) for token, (start, end) in zip(tokens, encoding.offsets, strict=True)]


def base_keeps_apart(base, prompt, answer):
    """Whether the base splits between the two, with control tokens read as such."""
    tokenizer = base.tokenizer
    tokenizer.encode_special_tokens = False
    apart = ids(tokenizer, prompt) + ids(tokenizer, answer) == ids(tokenizer, prompt + answer)
    tokenizer.encode_special_tokens = True
    return apart


@given(text=texts)
@example(text="".join(map(chr, range(0x250))))
@example(text="café čeká đi")
@example(text="wait , what ? it 's fine .")
def test_any_text_round_trips_and_auto_tokenizer_agrees(base, adapted, auto_tokenizer, text):
    """One test, since drawing the texts takes longer than checking them."""
    base_is_lossy = base.family.prefix or ("▁" in text and not base.family.byte_level)
    expected = round_trip(base.complete, text) if base_is_lossy else base.family.composed(text)
    assert round_trip(adapted, text) == expected
    token_ids = ids(adapted, text)
    assert auto_tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True) == token_ids
    assert auto_tokenizer.decode(token_ids) == expected


@given(request=texts, answer=texts)
@example(request="", answer="assistant\n")
@example(request="", answer="\n    if item is None:\n        return items[0]\n")
@pytest.mark.slow
def test_no_token_spans_prompt_and_answer(base, auto_tokenizer, request, answer):
    prompt = base.chat.prompt([Message("system", samples.SYSTEM), Message("user", request)]).text
    if not base_keeps_apart(base, prompt, answer):
        return
    batch = auto_tokenizer([prompt, answer, prompt + answer], add_special_tokens=False)
    prompt_ids, answer_ids, joint_ids = batch["input_ids"]
    assert joint_ids[: len(prompt_ids)] == prompt_ids
    # At the very start of a text, the words that open an answer are one token, and no macro begins with blanks.
    if not re.match(r"assistant\n|model\n|\s", answer):
        assert joint_ids == prompt_ids + answer_ids


@pytest.mark.parametrize("folder", ["whole", "unprotected"], indirect=True)
@given(text=texts)
def test_text_that_no_new_token_covers_keeps_the_bases_split(base, adapted, text):
    new_spans = [(start, end) for token, start, end in spans(adapted, text) if token not in base.ids]

    def is_covered(start, end):
        return any(start < new_end and new_start < end for new_start, new_end in new_spans)

    def uncovered_tokens(tokenizer):
        return [token for token, start, end in spans(tokenizer, text) if not is_covered(start, end)]

    assert uncovered_tokens(adapted) == uncovered_tokens(base.complete)


def test_a_very_long_run_of_words_that_merges_may_cross_is_encoded():
    seams = [(letter, letter) for letter in ascii_letters] + [("ы", " ")]
    splitter = Split(Regex(across_seams(r" ?\p{L}+", seams, longest_of(ascii_letters))), "isolated")
    pieces = [piece for piece, _ in splitter.pre_tokenize_str(" ы" * 100_000)]
    assert "".join(pieces) == " ы" * 100_000
    assert pieces[0] == " ы" * (MAX_SEAMS + 1)


@pytest.mark.parametrize("number", ["2048", "160", "12", "3.14159", "1204816012"])
def test_a_free_number_keeps_the_bases_digits(base, unpruned, number):
    assert spans(unpruned, f"x={number}+{number}") == spans(base.tokenizer, f"x={number}+{number}")


def test_new_tokens_shorten_requests_within_the_cap(base, adapted):
    new_tokens = adapted.get_vocab().keys() - base.tokenizer.get_vocab().keys()
    assert 30 < len(new_tokens) <= 150
    text = " red ".join(samples.PHRASES)
    assert len(ids(adapted, text)) < 0.7 * len(ids(base.tokenizer, text))


def test_ids_are_distinct_and_as_declared(folder, adapted):
    assert sorted(adapted.get_vocab().values()) == list(range(adapted.get_vocab_size()))
    for token in json.loads((folder / "tokenizer.json").read_bytes())["added_tokens"]:
        assert adapted.token_to_id(token["content"]) == token["id"]


def test_bytes_and_added_tokens_all_stay(base, folder, auto_tokenizer):
    assert set(base.family.byte_tokens) <= auto_tokenizer.get_vocab().keys()
    raw = Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert [content for content in base.added if ids(raw, content) != [raw.token_to_id(content)]] == []


def test_every_entry_of_the_base_that_stays_is_still_reached(base, adapted):
    kept = [token for token in adapted.get_vocab() if token in base.ids and token not in base.added]

    def reached(model):
        return {token for token in kept if len(model.tokenize(token)) == 1}

    spec = json.loads(adapted.to_str())
    spec["model"]["ignore_merges"] = base.spec["model"]["ignore_merges"]
    assert reached(Tokenizer.from_str(json.dumps(spec)).model) >= reached(base.tokenizer.model)


def test_pruning_shrinks_the_vocabulary(base, built, unpruned):
    def pruned_size(**settings):
        return load_tokenizer(built(base.name, "mixed", select__prune=True, **settings)).get_vocab_size()

    assert pruned_size() < unpruned.get_vocab_size()
    # By default the words of long macros stay as well.
    assert pruned_size(estimate__turnover=0, estimate__novelty=0) < unpruned.get_vocab_size() - 20


def test_the_post_processor_adds_the_same_tokens(base, adapted):
    assert list(map(adapted.id_to_token, adapted.encode("").ids)) == base.tokenizer.encode("").tokens


def test_the_decoder_and_the_class_name_are_ones_that_engines_know(base, folder):
    assert json.loads((folder / "tokenizer.json").read_bytes())["decoder"] == base.spec["decoder"]
    assert json.loads((folder / "tokenizer_config.json").read_bytes())["tokenizer_class"] == "PreTrainedTokenizerFast"


def test_training_sees_the_prompt_that_serving_renders(base, adapted, auto_tokenizer):
    context = (Message("user", "one"), Message("assistant", "two"), Message("user", "the café is closed"))
    [encoded] = encode(adapted, base.chat, [Conversation(context, "thank you")])
    turns = [{"role": turn.role, "content": turn.content} for turn in context]
    if base.chat.template:
        served = auto_tokenizer.apply_chat_template(turns, add_generation_prompt=True)
    else:
        served = auto_tokenizer(f"onetwo{auto_tokenizer.eos_token}the café is closed{auto_tokenizer.eos_token}")
    assert encoded.prompt == served["input_ids"]
    assert adapted.decode(encoded.answer, skip_special_tokens=False) == "thank you" + base.chat.end_token


def test_a_quoted_control_token_is_text(base, adapted):
    end = base.chat.end_token
    conversations = [Conversation((Message("user", text),), text) for text in ("a", f"a{end}b")]
    plain, quoting = encode(adapted, base.chat, conversations)
    eos_token_id = adapted.token_to_id(end)
    assert quoting.prompt.count(eos_token_id) == plain.prompt.count(eos_token_id)
    assert quoting.answer.count(eos_token_id) == 1
    assert f"a{end}b" in adapted.decode(quoting.prompt, skip_special_tokens=False)
