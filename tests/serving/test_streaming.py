"""`vocabx generate` on a plain model."""

import math

import pytest
import torch

import vocabx
from tests import tiny
from vocabx.corpus.conversation import Conversation, Message
from vocabx.serving.streaming import cached_decoder, prompt_ids


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.write_model("smollm2", tmp_path_factory.mktemp("model"), initializer_range=0.2).resolve()


def test_the_answer_is_that_of_transformers(model):
    decoder = cached_decoder(model)
    prompt = prompt_ids(decoder, Conversation((Message("user", "hello"),), ""))
    [ids] = decoder.model.generate(torch.tensor([prompt]), max_new_tokens=20, do_sample=False).tolist()
    expected = decoder.codec.text(ids[len(prompt) :]).rstrip("\ufffd")  # half a character is held back
    assert len(expected) > 10
    assert "".join(vocabx.generate("hello", model=model, max_tokens=20)) == expected


def test_whole_characters_are_streamed_up_to_the_end_token(model, monkeypatch):
    codec = cached_decoder(model).codec
    script = iter([*codec.tokenizer.encode("қ😀").ids, codec.eos_token_id])
    monkeypatch.setattr("vocabx.serving.streaming.draw", lambda *_: next(script))
    assert list(vocabx.generate("", model=model, plain=True)) == ["қ", "😀"]


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ("hi", {"max_tokens": 0}, "max_tokens is 0"),
        ("hi", {"temperature": math.nan}, "temperature is nan"),
        ("hi", {"seed": -1}, "seed is -1"),
        ("hi", {"plain": True, "system": "x"}, "no system prompt"),
        ("\udcff", {}, "not valid UTF-8"),
        ("7" * 2000, {}, "shorten it"),
    ],
    ids=["max_tokens", "temperature", "seed", "system", "encoding", "length"],
)
def test_bad_input_is_refused_at_once(model, prompt, options, message):
    with pytest.raises(vocabx.VocabxError, match=message):
        vocabx.generate(prompt, model=model, **options)
