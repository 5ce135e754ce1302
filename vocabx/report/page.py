"""The report: one HTML page that needs nothing outside itself."""

import hashlib
from base64 import b64encode
from pathlib import Path

import jinja2
import polars as pl

from vocabx.common.hub import model_folder
from vocabx.config.layout import ADAPTED, SIDES, Layout
from vocabx.config.params import Params
from vocabx.config.stored import read_stored
from vocabx.corpus.privacy import Screen
from vocabx.corpus.splits import Splits
from vocabx.evaluation.results import LoadReport, ServingReport, read_answers_file
from vocabx.evaluation.verdict import METRIC_NAMES, Verdict, judge
from vocabx.report import examples, plots
from vocabx.report.findings import load_findings, rounded_finding
from vocabx.tokenizer.codec import Codec
from vocabx.vocabulary.token_table import read_token_table

SHOWN_ANSWERS = 50
CURVE = pl.Schema({"step": pl.Int64(), "loss": pl.Float64()})
# The page's policy lets this script run, and no other.
SCRIPT = """
const rows = [...document.querySelectorAll("#token-list tbody tr")], box = document.querySelector("#search");
const order = document.querySelector("#order"), count = document.querySelector("#matches");
box.addEventListener("input", () => {
  const wanted = box.value.toLowerCase();
  for (const row of rows) row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
  count.textContent = rows.filter(row => !row.hidden).length.toLocaleString("en");
});
order.addEventListener("change", () => {
  const records = row => Number(row.dataset.records), body = document.querySelector("#token-list tbody");
  for (const row of order.value ? rows.toSorted((a, b) => records(a) - records(b)) : rows) body.append(row);
});
"""


def render_page(params: Params, layout: Layout) -> str:
    serving = read_stored(ServingReport, layout.serving)
    screen = Screen.of(params.protect)
    records = Splits(layout.splits).records(serving.serve.split, serving.requests)
    conversations = [record.conversation for record in records]
    codecs = Codec(model_folder(params.model.name)), Codec(layout.tokenizer)
    answers = read_answers_file(layout.answers)
    changed = examples.changed_answers(answers)
    tokens = read_token_table(layout.new_tokens)
    losses = {side: pl.read_csv(layout.training / f"{side}.csv", schema=CURVE) for side in SIDES}
    checks = pl.read_csv(layout.training / f"{ADAPTED}-validation.csv")
    verdict = judge(serving, params)
    load = read_stored(LoadReport, layout.load) if layout.load.is_file() else None
    load = load if load and load.model == serving.model else None  # or else it is of an earlier model
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8")).render(
        model=Path(params.model.name).name,
        serving=serving,
        vocabulary=serving.vocabulary,
        verdict=verdict,
        headline=_headline(verdict, serving.cost.cut),
        rounded_finding=rounded_finding(serving),
        answer_count=len(answers),
        metric_names=METRIC_NAMES,
        request=examples.typical_request(conversations, *codecs, screen),
        budget_chart=plots.svg_of(plots.cost_against_budget(pl.read_csv(layout.budgets), params.select.new_tokens)),
        training_chart=plots.svg_of(plots.training_curves(losses)),
        checks=checks.to_dicts(),
        validation_chart=len(checks) and plots.svg_of(plots.validation_curve(checks, params.promote.tolerance)),
        load=load,
        load_chart=load and plots.svg_of(plots.throughput_against_load(load)),
        load_findings=load and list(load_findings(load)),
        changed=[examples.shown(answer, screen) for answer in changed[:SHOWN_ANSWERS]],
        changes=[answer.change for answer in changed],
        served=params.model.served,
        distills=params.distills,
        tokens=tokens,
        script=SCRIPT,
        script_hash=b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode(),
    )


def _headline(verdict: Verdict, cut: float) -> str:
    if not verdict.enough:
        return "Too few requests to judge"
    if not verdict.cheaper:
        return "Not measurably cheaper"
    return f"{cut:.0f}% cheaper, {'and quality holds' if verdict.holds else 'but quality is not shown to hold'}"
