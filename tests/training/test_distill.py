"""From the baseline's chances to the student's targets, worked by hand and on tiny models."""

import math

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from tests import tiny
from vocabx.corpus.conversation import Conversation, Message
from vocabx.corpus.taught import Answer
from vocabx.model.load import load_model
from vocabx.serving.teacher import Teacher
from vocabx.training.distill import divergences
from vocabx.training.loss import answer_logits, token_losses
from vocabx.training.packing import Example, pack
from vocabx.training.targets import TaughtExample, Translator, respelled, taught_examples, with_labels

# The base has 0 to 5. The student adds 6 for 1 2 3, 7 for 1 2 4, and 8 for 5 1.
PIECES = [[0], [1], [2], [3], [4], [5], [1, 2, 3], [1, 2, 4], [5, 1]]
REQUESTS = [Conversation((Message("user", text),), "") for text in ("the garden", "seven stones", "a")]


def answer(*steps):
    """Each step has its tokens' chances, the chosen one first."""
    likeliest, chances = ([each for step in steps for each in part(step)] for part in (dict.keys, dict.values))
    return Answer(REQUESTS[0], [next(iter(step)) for step in steps], likeliest, chances)


def test_a_chance_goes_to_the_tokens_that_begin_that_way_or_to_the_longest_completed():
    steps = answer(
        {1: 0.5, 5: 0.25, 0: 0.125}, {2: 0.5, 0: 0.25, 3: 0.25}, {3: 0.5, 4: 0.25, 0: 0.25}, {0: 1, 1: 0, 2: 0}
    )
    target = Translator(None, PIECES).target(steps, 0, 6)
    assert {frozenset(tokens): chance for tokens, chance in target.items()} == {
        frozenset({5, 8}): 0.25,
        frozenset({0}): 0.125,
        frozenset({1}): 0.25 + 0.0625,
        frozenset({7}): 0.0625,
        frozenset({6}): 0.125,
    }
    assert Translator(None, PIECES).contested == [1, 5, 6, 7, 8]


def test_a_longer_token_gets_its_chance_even_where_the_baseline_went_another_way():
    steps = answer({5: 1, 0: 0}, {0: 0.75, 1: 0.25})
    assert Translator(None, PIECES).target(steps, 0, 5) == {(5,): 0.75, (8,): 0.25}


def test_each_choice_inside_a_token_is_a_target_of_its_own():
    steps = answer({1: 0.5, 0: 0.4, 5: 0.1}, {2: 0.6, 0: 0.2, 3: 0.1}, {3: 0.5, 4: 0.3, 0: 0.2})
    assert Translator(None, PIECES).choices(steps, 0, 6) == [
        {(1, 6, 7): 0.5, (0,): 0.4, (5, 8): 0.1},
        pytest.approx({(6, 7): 0.75, (1,): 0.25}),
        pytest.approx({(6,): 0.5, (7,): 0.3, (1,): 0.2}),
    ]


@pytest.mark.parametrize(("greedy", "written"), [(False, 0), (True, 8)])
def test_a_long_token_loses_to_a_short_rival_unless_greedy_answers_are_kept(greedy, written, monkeypatch):
    steps, translator = answer({5: 0.55, 0: 0.45}, {1: 0.6, 2: 0.4}), Translator(None, PIECES)
    targets = translator.choices(steps, 0, 8) if greedy else [translator.target(steps, 0, 8)]
    [row], logits = pack([TaughtExample([0], [8], [targets])], 640), torch.zeros(1, 9, requires_grad=True)
    monkeypatch.setattr("vocabx.training.distill.answer_logits", lambda *_: logits)
    optimizer = torch.optim.SGD([logits], lr=0.5)
    for _ in range(200):
        optimizer.zero_grad()
        divergences(logits, row, greedy=greedy).sum().backward()
        optimizer.step()
    assert logits.argmax() == written


def test_only_the_stretch_that_the_baseline_split_its_own_way_loses_its_new_tokens():
    ids = [1, 2, 3, 4, 4, 5, 1, 1, 2, 0]
    assert respelled([6, 0, 8, 7], PIECES, ids, ids) == [6, 4, 4, 8, 1, 2, 0]


@given(st.lists(st.integers(0, 8), max_size=8), st.lists(st.integers(0, 5), max_size=16))
def test_a_respelled_answer_has_the_baselines_very_pieces(tokens, ids):
    assert [piece for token in respelled(tokens, PIECES, ids, ids) for piece in PIECES[token]] == ids


@given(st.lists(st.permutations(range(6)), min_size=1, max_size=4))
@example([[1, 0, 2, 3, 4, 5], [2, 0, 1, 3, 4, 5], [0, 1, 2, 3, 4, 5]])  # it follows a macro, and turns off
def test_the_sets_of_a_target_are_apart_and_lose_no_chance(orders):
    steps = answer(*(dict(zip(order, (0.4, 0.2, 0.1, 0.1, 0.1, 0.1), strict=True)) for order in orders))
    token = max((n for n, own in enumerate(PIECES) if own == steps.ids[: len(own)]), key=lambda n: len(PIECES[n]))
    translator = Translator(None, PIECES)
    for target in (translator.target(steps, 0, token), *translator.choices(steps, 0, token)):
        members = [member for tokens in target for member in tokens]
        assert (len(members), sum(target.values())) == (len(set(members)), pytest.approx(1))
    assert all(token in max(own, key=own.get) for own in translator.choices(steps, 0, token))


@pytest.mark.parametrize("family", ["smollm2", "gemma3"])
@pytest.mark.parametrize(("prefill_share", "temperature", "greedy"), [(0, 1, False), (1, 2, True)])
def test_a_model_does_not_diverge_from_itself_and_another_does(
    family, prefill_share, temperature, greedy, tmp_path, monkeypatch
):
    monkeypatch.setattr("vocabx.model.load.has_fast_bfloat16", lambda device: False)
    teacher = Teacher(folder := tiny.write_model(family, tmp_path, initializer_range=0.3), 2, 6)
    answers = teacher.answers(REQUESTS, "a test")
    stock = load_model(folder, serving=True)
    for own, (prompt, _) in zip(answers, teacher.codec.examples(REQUESTS), strict=True):
        assert own.ids == stock.generate(torch.tensor([prompt]), max_new_tokens=6)[0, len(prompt) :].tolist()
    pieces = [[token] for token in range(teacher.codec.tokenizer.get_vocab_size())]
    translator = Translator(teacher.codec, pieces, greedy=greedy)
    [row] = pack(taught_examples(translator, answers, prefill_share), 640)
    assert divergences(teacher.model, row, temperature, greedy=greedy).sum().item() == pytest.approx(0, abs=1e-3)
    teacher.model.model.norm.weight.neg_().sub_(1)
    assert divergences(teacher.model, row, temperature, greedy=greedy).sum() > 0.1


def test_the_loss_at_a_temperature_is_that_of_both_softened_distributions(tmp_path):
    model = load_model(tiny.write_model("llama3_1", tmp_path, initializer_range=0.3))
    [row] = pack([TaughtExample([5, 6], [7], [[{(7,): 0.64, (3, 4): 0.32}]])], 640)
    chances = answer_logits(model, row)[0].float().softmax(-1)
    given = torch.stack((chances[7], chances[[3, 4]].sum(), 1 - chances[[3, 4, 7]].sum())).sqrt()
    wanted = torch.tensor([0.64, 0.32, 0.04]).sqrt()
    divergence = torch.distributions.kl_divergence(*map(torch.distributions.Categorical, (wanted, given)))
    assert divergences(model, row, 2).item() == pytest.approx(2 * divergence.item(), rel=1e-3)


def test_a_new_token_is_held_below_its_first_piece_only_where_it_has_no_chance(tmp_path):
    model = load_model(tiny.write_model("llama3_1", tmp_path, initializer_range=0.3))
    [row] = pack([TaughtExample([5, 6], [7, 20], [[{(7,): 1.0}], [{(20,): 1.0}]])], 640)
    head = model.get_output_embeddings().weight
    head[20] = head[9]
    added = divergences(model, row, first_pieces={20: 9}) - divergences(model, row)
    assert added.tolist() == pytest.approx([math.log(2), 0], abs=1e-5)


@pytest.mark.parametrize(("label", "count"), [([7, 8], 1), ([7, 9], 2)])
def test_a_label_adds_its_weighted_gradient_whether_or_not_the_baseline_wrote_it(label, count, tmp_path):
    model = load_model(tiny.write_model("smollm2", tmp_path, initializer_range=0.3)).float()
    weights = model.model.norm.weight.requires_grad_()
    taught, labelled = (
        TaughtExample([5, 6], [7, 8], [[{(7,): 0.5, (3, 4): 0.25}], [{(8,): 0.75}]]),
        Example([5, 6], label),
    )

    def slope(losses, *examples):
        return torch.autograd.grad(losses(model, next(pack(examples, 640))).sum(), weights)[0]

    mixed = with_labels([taught], [labelled], 0.5)
    wanted = slope(divergences, taught) + 0.5 * slope(token_losses, labelled)
    assert len(mixed) == count
    assert (slope(divergences, *mixed) - wanted).norm() < 0.03 * wanted.norm()  # some machines compute in 16 bits


@given(st.lists(st.tuples(*[st.lists(st.integers(0, 2), min_size=1, max_size=5)] * 2), min_size=2), st.integers(1, 30))
def test_each_place_of_a_packed_row_sees_just_its_own_example(pairs, row_tokens):
    seen = []
    for row in pack([Example(*pair) for pair in pairs], row_tokens):
        size = row.ids.shape[1]
        assert size <= row_tokens or len(row.examples) == 1
        visible = torch.ones(size, size, dtype=torch.bool).tril() if row.visible is None else row.visible[0, 0]
        assert row.positions[0].tolist() == (visible.sum(1) - 1).tolist()
        seen += zip(
            (row.ids[0, visible[place]].tolist() for place in row.predicting), row.targets.tolist(), strict=True
        )
    assert seen == [(prompt + own[:number], token) for prompt, own in pairs for number, token in enumerate(own)]
