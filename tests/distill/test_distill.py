"""The stages from teach to the student, in process, on a tiny model that has learned its task."""

import io
import os
import random
import shutil
import socket
from collections import Counter
from contextlib import nullcontext, redirect_stdout
from statistics import fmean

import polars as pl
import pytest
import torch
from accelerate import PartialState
from safetensors.torch import load_file

from tests import samples, tiny
from vocabx import VocabxError
from vocabx.config.layout import ADAPTED, CONTROL, Layout
from vocabx.config.settings import changed, make_params
from vocabx.corpus.conversation import Conversation, Message
from vocabx.corpus.taught import TeacherDataset, completions_in
from vocabx.distill import generate, loss, teach, trainer
from vocabx.distill.align import TokenAligner
from vocabx.distill.augment import Augmenter, Renamer, Variation
from vocabx.distill.collate import Collator
from vocabx.distill.data import TrainingSteps, shards_of
from vocabx.distill.head import MacroHead, members_of, whitening_of
from vocabx.distill.student import student_of
from vocabx.distill.teacher import Teacher
from vocabx.distill.warm_start import STATE_DAMPING
from vocabx.model import load
from vocabx.model.load import load_model
from vocabx.serving.engines.in_process import InProcess
from vocabx.stages.main import count, estimate, fine_tune, mine, resize, sample, select
from vocabx.stages.project import Project
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.origins import base_pieces
from vocabx.training.loss import answer_logits

pytestmark = pytest.mark.slow
SETTINGS = {"model.served": True, "distill.epochs": 3, "serve.max_answer_tokens": 60, "promote.tolerance": 0}
SHORT = {"distill.epochs": 1, "distill.batch_size": 24}


def sampled(folder, model, records, settings=()):
    log = samples.write_log(folder / "log.jsonl", records)
    params = make_params({"corpus.path": str(log), "model.name": str(model), **SETTINGS, **dict(settings)})
    project = Project(params, Layout(folder))
    sample.run(project)
    fine_tune.run(project, CONTROL)
    return project


def up_to_resize(project):
    teach.teach(project.params, project.layout)
    for stage in (mine, count, estimate, select, resize):
        stage.run(project)
    return project


def completions(project):
    files = TeacherDataset(project.layout.taught).files("train")
    return [completion for file in files for completion in completions_in(pl.read_parquet(file))]


def answers(folder, project, temperature=0.0, copies=1):
    return Teacher(folder).answer(list(project.splits.conversations("test")) * copies, 60, temperature)


def agreement(written, wanted):
    return fmean(ours.conversation == theirs.conversation for ours, theirs in zip(written, wanted, strict=True))


def curve(project):
    return pl.read_csv(project.layout.training / "adapted-validation.csv")


@pytest.fixture(scope="module")
def resized(served, tmp_path_factory):
    return up_to_resize(sampled(tmp_path_factory.mktemp("resized"), served, samples.routed(300, 7)))


@pytest.fixture
def copy(resized, tmp_path):
    def with_settings(settings, name="copy"):
        folder = shutil.copytree(resized.layout.params.parent, tmp_path / name)
        return Project(changed(resized.params, settings), Layout(folder))

    return with_settings


@pytest.mark.parametrize("settings", [{}, {"distill.mode": "full", "distill.learning_rate": 1e-3}])
def test_the_student_gives_the_teachers_answers_in_fewer_tokens_as_the_curve_says(copy, served, settings):
    project = copy(settings)
    fine_tune.run(project, ADAPTED)
    wanted = answers(served, project)
    written = answers(project.layout.models / ADAPTED, project)
    assert agreement(written, wanted) > 0.9
    assert sum(len(answer.ids) for answer in written) < sum(len(answer.ids) for answer in wanted) / 3
    assert curve(project)["agreement"][-1] == 100


def test_training_stops_once_the_student_holds_and_otherwise_says_what_it_would_take(copy, capsys):
    holding = copy({"promote.tolerance": 30, "distill.epochs": 8}, "holding")
    fine_tune.run(holding, ADAPTED)
    assert curve(holding)["loss_high"][-1] <= 30
    assert curve(holding)["examples"][-1] < 4 * 300
    assert "does not hold" not in capsys.readouterr().err
    ruined = copy({"promote.tolerance": 30, "distill.epochs": 1, "distill.learning_rate": 3.0}, "ruined")
    fine_tune.run(ruined, ADAPTED)
    assert curve(ruined)["agreement"][-1] < 50
    assert "Its curve predicts that this would take about" in capsys.readouterr().err


def test_prose_trains_to_the_end_although_its_estimate_holds(copy, monkeypatch):
    monkeypatch.setattr(trainer.Validator, "prose", True)
    project = copy({"promote.tolerance": 100, "distill.epochs": 2})
    monkeypatch.setattr(trainer.Check, "holds", lambda *_: True)
    fine_tune.run(project, ADAPTED)
    assert len(curve(project)) > 1


def test_a_dropped_macro_leaves_the_tokenizer_and_the_answers_stay(copy, served, monkeypatch):
    project = copy({"distill.epochs": 6})
    before = Codec(project.layout.resized).tokenizer
    first_macro = min(number for token, number in before.get_vocab().items() if token not in project.base.ids)
    drops = iter([[first_macro]])
    monkeypatch.setattr(trainer.operating_point, "projected_loss", lambda *_: 50)
    monkeypatch.setattr(trainer.operating_point, "macros_to_drop", lambda *_: next(drops, []))
    fine_tune.run(project, ADAPTED)
    after = Codec(project.layout.models / ADAPTED)
    assert after.reader.get_vocab() == after.tokenizer.get_vocab()
    assert before.get_vocab().keys() - after.reader.get_vocab().keys() == {before.id_to_token(first_macro)}
    assert curve(project)["dropped"].sum() == 1
    written = answers(project.layout.models / ADAPTED, project)
    assert agreement(written, answers(served, project)) > 0.9


def test_a_model_that_is_served_with_sampling_keeps_the_teachers_distribution(tmp_path, teach_tiny):
    def coin(count):
        for number in range(count):
            yield samples.chat(f"Toss {number}", "the coin fell on its " + ("head" if number % 4 else "tail end"))

    teacher = teach_tiny(coin(600))
    logs = [record | {"temperature": 1.0} for record in coin(400)]
    project = up_to_resize(sampled(tmp_path, teacher, logs, {"select.risk_weight": 0.0, "distill.epochs": 4}))
    fine_tune.run(project, ADAPTED)
    shares, tokens = [], []
    for folder in teacher, project.layout.models / ADAPTED:
        written = answers(folder, project, temperature=1.0, copies=12)
        texts = Counter(answer.conversation.answer for answer in written)
        shares.append([texts[f"the coin fell on its {side}"] / len(written) for side in ("head", "tail end")])
        tokens.append(sum(len(answer.ids) for answer in written))
    assert shares[0][1] > 0.15
    assert shares[1] == pytest.approx(shares[0], abs=0.1)
    assert tokens[1] < tokens[0] / 3


@pytest.mark.parametrize("temperature", [0.0, 0.7])
@pytest.mark.parametrize("settings", [{}, {"final_logit_softcapping": 2.0}])
def test_without_macros_the_loss_starts_at_nothing_and_the_logits_are_the_models(tmp_path, temperature, settings):
    folder = tiny.write_model("gemma3", tmp_path, initializer_range=0.3, **settings)
    base, teacher = Base(str(folder)), Teacher(folder)
    [completion] = teacher.answer([Conversation((Message("user", "Hello"),), "")], 6)
    aligner = TokenAligner(base, [[token] for token in range(base.own_size)])
    with student_of(teacher.model, aligner, make_params({}).student, alone=True) as student:
        collator = Collator(teacher.codec, aligner, student.head.member_index, 64, sampled=temperature > 0)
        [batch] = collator.batches(collator.align([Variation(completion)]))
        states = student.states(batch.student)
        targets = loss.targets_of(student.head, batch, student.teacher_states(batch.teacher), temperature)
        assert loss.distillation_loss(student.head, states, targets, temperature).item() == pytest.approx(0, abs=1e-3)
        assert loss.distillation_loss(student.head, states.roll(1, 0), targets, temperature) > 0.1
        logits = student.head.finish(student.head.base_logits(states))
        wanted = answer_logits(teacher.model, batch.student).float()
        torch.testing.assert_close(logits[:, : base.own_size], wanted[:, : base.own_size], atol=0.1, rtol=0.02)


def test_the_loss_in_chunks_has_the_same_gradient(resized, monkeypatch):
    monkeypatch.setattr(load, "has_fast_bfloat16", lambda device: False)
    codec, model = Codec(resized.layout.resized), load_model(resized.layout.resized)
    aligner = TokenAligner(resized.base, base_pieces(resized.base, codec.tokenizer))
    results = []
    with student_of(model, aligner, resized.params.student, alone=True) as student:
        torch.nn.init.normal_(student.head.offsets, std=0.1)
        collator = Collator(codec, aligner, student.head.member_index, 1024, sampled=False)
        batch = collator.collate(collator.align([Variation(one, varied=True) for one in completions(resized)[:4]]))
        for logits in 2**25, 3 * len(student.head.base_rows):
            monkeypatch.setattr(loss, "CHUNK_LOGITS", logits)
            targets = loss.targets_of(student.head, batch, student.teacher_states(batch.teacher), 0)
            total = loss.distillation_loss(student.head, student.states(batch.student), targets, 0)
            results.append((total, *torch.autograd.grad(total, [student.head.offsets, *student.macro_embeddings])))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("count", "most"), [(10, 1 / STATE_DAMPING), (2000, 1.5)])
def test_whitening_does_not_blow_up_directions_that_a_few_repeated_answers_lack(count, most):
    states = torch.randn(count + 100, 64, generator=torch.Generator().manual_seed(0))
    whitening = whitening_of(states[:count].repeat(20, 1), STATE_DAMPING)
    assert 0.4 < (states[count:] @ whitening).square().mean() < most


def test_a_macro_is_charged_for_beating_its_first_piece_where_it_is_not_due(qwen, tmp_path):
    model = load_model(tiny.write_model("qwen3", tmp_path))
    aligner = TokenAligner(Base(str(qwen)), [[0], [1], [2], [1, 2]], whole_words=False)
    head = MacroHead(model, aligner)
    assert head.member_ids.tolist() == [1, 3]
    logits = torch.tensor([[30.0, 0.0, 0.0]])  # the group has no chance here, so the divergence sees neither case
    targets = loss.Targets(torch.zeros(1, 1), torch.tensor([0]), torch.zeros(1, 2), torch.tensor([False]))
    columns = loss.Columns(head.group_pieces, targets.pieces)

    def charge(lead, temperature):
        return loss.choice_loss(head, logits, logits, torch.tensor([[0.0, lead]]), columns, targets, temperature).item()

    assert charge(2.0, temperature=0) > 0.3
    assert charge(-2.0, temperature=0) == pytest.approx(0, abs=1e-3)
    assert charge(2.0, temperature=1) == pytest.approx(0, abs=1e-3)


def weights(project):
    return load_file(project.layout.models / ADAPTED / "model.safetensors")


def test_a_killed_run_resumes_to_the_same_student_and_curve(copy, monkeypatch, capsys):
    whole, killed = copy(SHORT, "whole"), copy(SHORT, "killed")
    fine_tune.run(whole, ADAPTED)
    monkeypatch.setenv("VOCABX_CHECKPOINT_SECONDS", "0")
    passes = trainer.Trainer._passes
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(trainer.Trainer, "_passes", lambda self, step: passes(self, step) if step < 7 else 1 / 0)
        fine_tune.run(killed, ADAPTED)
    fine_tune.run(killed, ADAPTED)
    assert "Resuming after step 7." in capsys.readouterr().out
    torch.testing.assert_close(weights(killed), weights(whole), atol=0, rtol=0)
    assert curve(killed).equals(curve(whole))


def _as_one_of_two(rank, store, projects):
    load.has_fast_bfloat16 = lambda device: False
    generate.SHARD_REQUESTS = 100
    os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    os.environ |= {
        "MASTER_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
    }
    torch.distributed.init_process_group("gloo", store.as_uri(), rank=rank, world_size=2)
    PartialState(cpu=True)
    for params, layout in projects:
        with redirect_stdout(io.StringIO()):
            teach.teach(params, layout)
            fine_tune.run(Project(params, layout), ADAPTED)


def test_two_processes_teach_and_train_as_one_does(copy, tmp_path, monkeypatch):
    monkeypatch.setattr(load, "has_fast_bfloat16", lambda device: False)
    monkeypatch.setattr(generate, "SHARD_REQUESTS", 100)
    recipes = [SHORT, SHORT | {"distill.mode": "full", "finetune.sharded": True, "finetune.row_tokens": 200}]
    shared = [copy(recipe, f"shared-{number}") for number, recipe in enumerate(recipes)]
    projects = [(project.params, project.layout) for project in shared]
    torch.multiprocessing.spawn(_as_one_of_two, (tmp_path / "store", projects), nprocs=2)
    for number, (recipe, project) in enumerate(zip(recipes, shared, strict=True)):
        alone = copy(recipe | {"finetune.sharded": False}, f"alone-{number}")
        teach.teach(alone.params, alone.layout)
        fine_tune.run(alone, ADAPTED)
        assert [one.ids for one in completions(project)] == [one.ids for one in completions(alone)]
        losses = [pl.read_csv(one.layout.training / "adapted.csv")["loss"].to_list() for one in (project, alone)]
        assert losses[0] == pytest.approx(losses[1], rel=0.01)


def decoded_counts(monkeypatch, fail_after=None):
    counts = []
    answer = Teacher.answer

    def counted(self, conversations, *options):
        if len(counts) == fail_after:
            raise KeyboardInterrupt
        counts.append(len(conversations))
        return answer(self, conversations, *options)

    monkeypatch.setattr(Teacher, "answer", counted)
    return counts


def test_teach_skips_the_shards_that_a_killed_run_finished(copy, resized, monkeypatch):
    monkeypatch.setattr(generate, "SHARD_REQUESTS", 50)
    project = copy({"serve.references": True, "distill.records": 140})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        decoded_counts(patch, fail_after=2)
        teach.teach(project.params, project.layout)
    counts = decoded_counts(monkeypatch)
    teach.teach(project.params, project.layout)
    assert counts == [40]
    assert [one.ids for one in completions(project)] == [one.ids for one in completions(resized)[:140]]


def test_logged_answers_are_kept_only_where_they_are_the_teachers_own(served, tmp_path, monkeypatch):
    logs = list(samples.routed(100, 7))
    for record in logs[::4]:
        record["messages"][-1]["content"] = "an older model wrote this"
    project = sampled(tmp_path, served, logs)
    counts = decoded_counts(monkeypatch)
    teach.teach(project.params, project.layout)
    older = sum("older" in conversation.answer for conversation in project.splits.conversations("train"))
    assert older <= sum(counts) < older + 5  # the teacher has a few answers of its own
    assert all(one.conversation.answer.startswith('{"version"') for one in completions(project))


def test_the_users_engine_answers_in_place_of_this_process(copy, resized, monkeypatch):
    project = copy({"serve.references": True, "serve.engine": "vllm"})
    monkeypatch.setitem(teach.ENGINES, "vllm", lambda served, _: nullcontext(InProcess(served.folder)))
    counts = decoded_counts(monkeypatch)
    teach.teach(project.params, project.layout)
    assert counts == [0]
    assert [one.ids for one in completions(project)] == [one.ids for one in completions(resized)]


def test_a_served_model_that_never_stops_is_refused_after_one_shard(tmp_path):
    project = sampled(tmp_path, tiny.write_model("smollm2", tmp_path / "untrained"), samples.routed(40, 7))
    with pytest.raises(VocabxError, match="ends only"):
        teach.teach(project.params, project.layout)


def test_long_answers_are_not_left_out_under_a_limit_that_nobody_chose(copy, resized, monkeypatch, capsys):
    limit = max(len(completion.ids) for completion in completions(resized)) - 1
    monkeypatch.setattr(teach, "answer_limit", lambda *_: limit)
    monkeypatch.setattr(teach, "MIN_ENDED_SHARE", 0.2)  # a third of the answers are shorter
    guessed = copy({"serve.references": True, "serve.max_answer_tokens": None}, "guessed")
    with pytest.raises(VocabxError, match=f"within {limit} tokens; raise serve.max_answer_tokens"):
        teach.teach(guessed.params, guessed.layout)
    chosen = copy({"serve.references": True, "serve.max_answer_tokens": limit}, "chosen")
    teach.teach(chosen.params, chosen.layout)
    left_out = len(completions(resized)) - len(completions(chosen))
    assert f"{left_out} answers did not end" in capsys.readouterr().out


def test_only_words_that_the_answer_copies_are_renamed_and_only_to_words_that_the_logs_lack():
    names = ["Oslo", "Lima", "Bern", "Riga", "Kyiv"]
    logs = [Conversation((Message("user", f"visit {name}, {name}s"),), f"visit {name}") for name in names]
    logs.append(Conversation((Message("user", "visit nothing"),), "no"))
    renamer = Renamer(logs, ["Accra", "lima", "Bern", "and"], random.Random(0))
    assert [renamer.swaps(conversation) for conversation in logs] == [*({name: "Accra"} for name in names), {}]
    assert Renamer(logs, names, random.Random(0)).swaps(logs[0]) == {}


def test_each_epoch_varies_other_requests_and_keeps_their_answers(resized):
    logged = completions(resized)
    epochs = [Augmenter(resized.base, 2048).vary(logged, random.Random(seed)) for seed in (0, 1)]
    varied = [{one.completion.conversation for one in epoch if one.varied} for epoch in epochs]
    assert all(10 < len(conversations) < 60 for conversations in varied)
    assert len(varied[0] & varied[1]) < 3
    assert sorted(one.completion.ids for one in epochs[0]) == sorted(one.ids for one in logged)
    assert not any(one.varied for one in Augmenter(resized.base, 10).vary(logged, random.Random(0)))  # none would fit


def test_a_worker_process_collates_the_batches_that_this_one_does(resized):
    codec = Codec(resized.layout.resized)
    aligner = TokenAligner(resized.base, base_pieces(resized.base, codec.tokenizer))
    collator = Collator(codec, aligner, {token: index for index, token in enumerate(members_of(aligner))}, 256, False)
    shards = shards_of(TeacherDataset(resized.layout.taught).files("train"))
    steps = TrainingSteps(shards, collator, Augmenter(resized.base, 2048), epochs=1, batch_size=64, seed=0)
    here, apart = (list(steps.stream_from_workers(2, workers, pinned=False)) for workers in (0, 1))
    assert len(here) == len(steps) - 2
    torch.testing.assert_close(apart, here)
