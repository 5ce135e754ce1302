"""The baseline's reading of answers."""

import pytest
import torch

from tests import tiny
from vocabx.corpus.conversation import Conversation, Message
from vocabx.evaluation.departures import Written
from vocabx.evaluation.regret import read_answers
from vocabx.model.load import load_model
from vocabx.tokenizer.codec import Codec

ASKED = Conversation((Message("user", "Which one?"),), "")


def test_an_answer_is_read_in_the_split_that_the_baseline_writes(tmp_path):
    folder = tiny.write_model("smollm2", tmp_path)
    codec = Codec(folder)
    [(prompt, usual)] = codec.examples([ASKED._replace(answer="the")])
    letters = [*map(codec.tokenizer.token_to_id, "the"), codec.eos_token_id]
    assert len(usual) < len(letters)
    model = load_model(folder, serving=True)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(40):
        labels = torch.tensor([[-100] * len(prompt) + letters])
        model(torch.tensor([prompt + letters]), labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)

    same, other, too_long = read_answers(folder, [Written(ASKED, text) for text in ("the", "tho", "? " * 2000)])
    assert (same.regret, same.log_prob) == (0, pytest.approx(0, abs=0.2))
    assert other.regret > 3
    assert other.log_prob <= -other.regret
    assert too_long is None
