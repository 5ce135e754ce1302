"""Let the adapted model replace the serving one only if it is measurably cheaper, and not worse."""

from itertools import islice

import polars as pl

from vocabx.common.errors import VocabxError
from vocabx.common.files import digest_of
from vocabx.config.layout import ADAPTED, CONTROL, SIDES, Layout
from vocabx.config.params import Params
from vocabx.corpus.held_out import held_out, requests_of, trained_on
from vocabx.evaluation.verdict import judge
from vocabx.model.identity import identity_of
from vocabx.operating.releases import Event, ReleaseRecord, Releases
from vocabx.stages.project import Project


def inputs_of(layout: Layout) -> str:
    """Stands for the logs and the params that a candidate was made from."""
    return digest_of([layout.params, layout.fingerprints / "logs.json"])


def require_own_engine(params: Params) -> None:
    if params.serve.engine == "openai":
        raise VocabxError("the promotion gate starts both models itself; set serve.engine to one other than openai")


def promote(project: Project, experiment: str | None = None) -> Event:
    """Judge `models/adapted` against the serving model and, so that losses cannot add up, against the baseline too."""
    from vocabx.evaluation.benchmark import run_benchmark  # slow to import

    params, layout, releases = project.params, project.layout, Releases(project.layout)
    serving, requests = releases.serving, requests_of(project.splits)
    adapted, control = (layout.models / side for side in SIDES)
    first = None if params.model.served else releases.first
    baseline = first.model if first else control
    rivals = {f"release {serving.name}": serving.model} if serving else {}
    if not serving or identity_of(serving.model) != identity_of(baseline):
        rivals[f"release {first.name}" if first else "the baseline" if params.model.served else "the control"] = (
            baseline
        )

    trained = trained_on(pl.concat([requests, *(release.requests for release in (serving, first) if release)]))
    unseen = held_out(project.splits, trained, old=set(serving.requests["request"]) if serving else ())
    count = max(params.serve.timed_requests, params.serve.quality_requests)
    conversations = [record.conversation for record in islice(unseen, count)]

    def decided(outcome: str, *reasons: str) -> Event:
        inputs, model = inputs_of(layout), identity_of(adapted)
        return Event(outcome=outcome, reasons=list(reasons), inputs=inputs, experiment=experiment, model=model)

    if len(conversations) < (needed := params.promote.min_requests):
        few = f"Too few requests: {len(conversations)} were trained on by neither model, of the {needed} needed."
        return releases.refuse(decided("refused", few, "Add logs, or raise sample.test_share."))
    reasons: list[str] = []
    for number, (name, rival) in enumerate(rivals.items(), start=1):
        folders, is_baseline = {ADAPTED: adapted, CONTROL: rival}, number == len(rivals)
        details, _ = run_benchmark(
            folders, conversations, params.serve, references=params.has_references, baseline=is_baseline
        )
        verdict = judge(details, params)
        reasons += [f"Compared with {name}.", *verdict.reasons]
        if not verdict.passes:
            return releases.refuse(decided("refused", *reasons))
    event, kept = decided("promoted", *reasons), ["The baseline of the first promotion, kept to roll back to."]
    fallback = ReleaseRecord(time=event.time, previous=None, reasons=kept)
    earlier = (serving or releases.add(control, requests, fallback)).name
    record = ReleaseRecord(time=event.time, previous=earlier, reasons=reasons, experiment=experiment, benchmark=details)
    releases.promote(release := releases.add(adapted, requests, record), serving, event)
    return decided("promoted", *reasons, f"{layout.serving_model} is now release {release.name}.")
