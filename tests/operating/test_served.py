"""A model that is served already: from `init --served`, through the gate, and back."""

import json
import shutil

import peft
import pytest
import torch
from transformers import AutoModelForCausalLM

from tests import samples, tiny
from tests.commands import in_one_process, on_token_clock, ran, vocabx
from vocabx.config.layout import Layout
from vocabx.config.settings import load_params, make_params, save_settings
from vocabx.operating.authorship import other_flag
from vocabx.stages.project import Project
from vocabx.stages.studies import fidelity

pytestmark = pytest.mark.slow
SETTINGS = {
    "sample.test_share": 0.3,
    "select.new_tokens": 40,
    "distill.epochs": 6,
    "distill.learning_rate": 0.001,
    "evaluate.varied_requests": 20,
    "promote.tolerance": 15,  # for 90 requests
}


def report(project, name):
    return json.loads((project / "reports" / name).read_bytes())


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture(scope="module")
def adapted(served, tmp_path_factory):
    folder = tmp_path_factory.mktemp("drop-in")
    samples.write_log(folder / "log.jsonl", samples.routed(300, 7))
    settings = (f"--set={key}={value}" for key, value in SETTINGS.items())
    ran(vocabx("init", "project", "--data=log.jsonl", "--served", served, *settings, cwd=folder))
    assert "teach" in ran(in_one_process("run", cwd=folder / "project"))
    return folder / "project"


@pytest.fixture
def project(adapted, tmp_path):
    return shutil.copytree(adapted, tmp_path / "project")


@pytest.mark.slow
def test_the_served_model_is_the_untouched_baseline_and_its_answers_are_kept(adapted, served):
    assert files(adapted / "models/control") == files(served)
    metrics = report(adapted, "metrics.json")
    assert metrics["answer_tokens"] < metrics["control_answer_tokens"] / 2
    assert (metrics["agreement"] > 70, "recovery" in metrics) == (True, False)
    answers = list(map(json.loads, (adapted / "reports/answers.jsonl").read_bytes().splitlines()))
    assert all(answer["request"].startswith("Ticket") for answer in answers)
    assert all(answer["adapted"] != answer["control"] for answer in answers if "confidence" in answer)
    for name, side in (("agreement", "adapted"), ("rounded_agreement", "rounded")):
        same = sum(answer[side] == answer["control"] for answer in answers)
        assert metrics[name] == round(100 * same / len(answers), 2)
    assert "were kept for validation" in (adapted / "reports/report.html").read_text()
    assert "the model that you serve" in (adapted / "reports/report.html").read_text()


def test_a_drifted_model_is_refused_and_a_faithful_one_promoted_and_rolled_back(project, served):
    # At a milder rate, whether the model learns the task again depends on the processor's rounding.
    save_settings(project / "params.yaml", {"distill.epochs": 1, "distill.learning_rate": 1.0})
    refused = on_token_clock("promote", cwd=project)
    assert report(project, "metrics.json")["agreement"] < 70
    assert (refused.returncode, (project / "models/serving").exists()) == (3, False)
    assert ("answers differ" in refused.stdout, "vocabx frontier" in refused.stdout) == (True, True)

    save_settings(project / "params.yaml", SETTINGS)
    ran(promoted := on_token_clock("promote", cwd=project))
    assert "Compared with the baseline" in promoted.stdout
    assert files(project / "models/serving") == files(project / "models/adapted")
    ran(vocabx("rollback", cwd=project))
    assert files(project / "models/serving") == files(served)


def test_a_lora_fine_tune_and_requests_alone_go_from_init_to_promote(served, tmp_path):
    torch.manual_seed(0)
    tuned = peft.get_peft_model(
        AutoModelForCausalLM.from_pretrained(served), peft.LoraConfig(target_modules="all-linear")
    )
    for name, weights in tuned.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weights, std=0.002)
    tuned.save_pretrained(tmp_path / "lora")
    samples.write_log(
        tmp_path / "log.jsonl", ({"messages": record["messages"][:-1]} for record in samples.routed(300, 7))
    )
    settings = (f"--set={key}={value}" for key, value in (SETTINGS | {"serve.max_answer_tokens": 60}).items())
    ran(vocabx("init", "project", "--data=log.jsonl", "--served=lora", *settings, cwd=tmp_path))
    ran(on_token_clock("promote", cwd=tmp_path / "project"))
    assert report(tmp_path / "project", "metrics.json")["predicted_cost_cut"] > 20
    ids = torch.arange(5, 25)[None]
    baseline = AutoModelForCausalLM.from_pretrained(tmp_path / "project/models/releases/0001/model")
    assert torch.allclose(baseline(ids).logits, tuned(ids).logits, atol=1e-3)
    assert not torch.allclose(baseline(ids).logits, AutoModelForCausalLM.from_pretrained(served)(ids).logits, atol=1e-3)


def test_a_base_that_has_hardly_learned_still_gives_a_result(logs, tmp_path):
    model = tiny.write_model("llama2", tmp_path / "base")
    ran(vocabx("init", "project", "--data", logs["tickets"], "--model", model, "-S", "distill.epochs=1", cwd=tmp_path))
    assert "teach" in ran(run := in_one_process("run", cwd=tmp_path / "project"))
    assert "warning: the baseline ends only" in run.stderr


def test_a_users_metric_leads_and_a_change_to_its_code_reruns_the_benchmark(project):
    (project / "scoring.py").write_text("def judge(request, answer, reference): return request.startswith('Ticket')")
    assert ran(vocabx("run", "--set=serve.metric=scoring:judge", cwd=project)) == {"serve-benchmark", "report"}
    assert (report(project, "metrics.json")["quality"], report(project, "metrics.json")["recovery"]) == (100, 100)
    (project / "scoring.py").write_text("def judge(request, answer, reference): return 40")
    assert ran(vocabx("run", "serve-benchmark", cwd=project)) == {"serve-benchmark"}
    assert report(project, "metrics.json")["quality"] == 40


def test_fidelity_is_whole_for_a_model_against_itself_and_not_for_another(project, served):
    assert ran(run := vocabx("run", "fidelity", cwd=project)) == {"stages/fidelity/dvc.yaml:fidelity"}
    assert "after a turn" in run.stdout
    assert "adapted" not in run.stdout.rpartition("Beyond the logs")[2]  # the logged answers are no references
    results = [report(project, "fidelity.json")]
    for other in (served, tiny.write_model("resaved", project / "untrained")):
        shutil.rmtree(project / "models/adapted")
        shutil.copytree(other, project / "models/adapted")
        fidelity.run(Project(load_params(project / "params.yaml"), Layout(project)))
        results.append(report(project, "fidelity.json"))
    student, same, untrained = results
    assert [kind["agreement"] for kind in same["variations"].values()] == [100] * 6
    assert [kind["agreement"] for kind in untrained["variations"].values()] == [0] * 6
    bits = "divergence_bits_per_byte"
    assert (same[bits], student[bits] < 0.1, untrained[bits] > 1) == (0, True, True)


@pytest.mark.slow
def test_init_wants_one_flag_and_warns_if_the_logs_suggest_the_other(served, adapted, logs, tmp_path):
    both = vocabx("init", "new", "--data", logs["tickets"], "--model", served, "--served", served, cwd=tmp_path)
    assert (both.returncode, "either --served" in both.stderr) == (1, True)
    untrained = tiny.write_model("smollm2", tmp_path / "untrained")
    run = vocabx("init", "new", "--data", logs["tickets"], "--served", untrained, cwd=tmp_path)
    assert (run.returncode, "start again with --model" in run.stderr) == (0, True)

    answers = map(json.loads, (adapted / "reports/answers.jsonl").read_bytes().splitlines())
    samples.write_log(tmp_path / "own.jsonl", (samples.chat(a["request"], a["control"]) for a in answers))

    def warning(model, is_served):
        settings = {"corpus.path": "own.jsonl", "model.name": str(model), "model.served": is_served}
        return other_flag(make_params(settings), tmp_path)

    assert "start again with --served" in warning(served, False)
    assert warning(served, True) is warning(untrained, False) is None
