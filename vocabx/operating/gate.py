"""Let the adapted model replace the serving one only if it is measurably cheaper, and not worse."""

from itertools import islice

from vocabx.common.errors import VocabxError
from vocabx.common.files import digest_of
from vocabx.config.layout import Layout
from vocabx.config.params import Params
from vocabx.evaluation.verdict import judge
from vocabx.operating.held_out import held_out, requests_of, trained_on
from vocabx.operating.releases import Event, ReleaseRecord, Releases
from vocabx.stages.project import Project


def inputs_of(layout: Layout) -> str:
    """Stands for the logs and the params that a candidate was made from."""
    return digest_of([layout.params, layout.fingerprints / "logs.json"])


def require_own_engine(params: Params) -> None:
    if params.serve.engine == "openai":
        raise VocabxError("the promotion gate starts both models itself; set serve.engine to one other than openai")


def promote(project: Project, experiment: str | None = None) -> Event:
    """Judge `models/adapted` against the serving model or, while there is none, against its control."""
    from vocabx.evaluation.benchmark import run_benchmark  # slow to import

    layout, options, releases = project.layout, project.params.serve, Releases(project.layout)
    serving, requests = releases.serving, requests_of(project.splits)
    folders = {"adapted": layout.models / "adapted", "control": serving.model if serving else layout.models / "control"}
    unseen = held_out(project.splits, trained_on(requests) | (trained_on(serving.requests) if serving else set()))
    records = list(islice(unseen, max(options.timed_requests, options.quality_requests)))

    def decided(outcome: str, *reasons: str) -> Event:
        return Event(outcome=outcome, reasons=list(reasons), inputs=inputs_of(layout), experiment=experiment)

    if len(records) < (needed := project.params.promote.min_requests):
        few = f"Too few requests: {len(records)} were trained on by neither model, of the {needed} needed."
        return releases.refuse(decided("refused", few))
    details, _ = run_benchmark(folders, [record.conversation for record in records], options)
    verdict = judge(details, project.params.promote)
    reasons = [f"Compared with {f'release {serving.name}' if serving else 'the control'}.", *verdict.reasons]
    if not verdict.passes:
        return releases.refuse(decided("refused", *reasons))
    event, kept = decided("promoted", *reasons), ["The control of the first promotion, kept to roll back to."]
    fallback = ReleaseRecord(time=event.time, previous=None, reasons=kept)
    earlier = (serving or releases.add(folders["control"], requests, fallback)).name
    record = ReleaseRecord(time=event.time, previous=earlier, reasons=reasons, experiment=experiment, benchmark=details)
    releases.promote(release := releases.add(folders["adapted"], requests, record), serving, event)
    return decided("promoted", *reasons, f"{layout.serving_model} is now release {release.name}.")
