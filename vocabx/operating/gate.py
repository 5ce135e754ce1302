"""Let the adapted model replace the serving one only if it is measurably cheaper, and not worse."""

from itertools import islice
from typing import NamedTuple

from vocabx.common.errors import VocabxError
from vocabx.common.files import digest_of
from vocabx.config.layout import Layout
from vocabx.config.params import Params
from vocabx.evaluation.verdict import judge
from vocabx.operating.held_out import held_out, requests_of, trained_on
from vocabx.operating.releases import Releases
from vocabx.stages.project import Project


class Decision(NamedTuple):
    outcome: str  # promoted, refused or skipped
    reasons: list[str]


def inputs_of(layout: Layout) -> str:
    """Stands for the logs and the params that a candidate was made from."""
    return digest_of([layout.params, layout.fingerprints / "logs.json"])


def require_own_engine(params: Params) -> None:
    if params.serve.engine == "openai":
        raise VocabxError("the promotion gate starts both models itself; set serve.engine to one other than openai")


def promote(project: Project, experiment: str | None = None) -> Decision:
    """Judge `models/adapted` against the serving model or, while there is none, against its control."""
    from vocabx.evaluation.benchmark import run_benchmark  # slow to import

    layout, options, releases = project.layout, project.params.serve, Releases(project.layout)
    serving, requests = releases.serving, requests_of(project.splits)
    folders = {"adapted": layout.models / "adapted", "control": serving.model if serving else layout.models / "control"}
    unseen = held_out(project.splits, trained_on(requests) | (trained_on(serving.requests) if serving else set()))
    records = list(islice(unseen, max(options.timed_requests, options.quality_requests)))
    event = {"inputs": inputs_of(layout), "experiment": experiment}
    if len(records) < (needed := project.params.promote.min_requests):
        reasons = [f"Too few requests: {len(records)} were trained on by neither model, of the {needed} needed."]
        releases.refuse(event | {"reasons": reasons})
        return Decision("refused", reasons)

    details, _ = run_benchmark(folders, [record.conversation for record in records], options)
    verdict = judge(details, project.params.promote)
    reasons = [f"Compared with {f'release {serving.name}' if serving else 'the control'}.", *verdict.reasons]
    if not verdict.passes:
        releases.refuse(event | {"reasons": reasons})
        return Decision("refused", reasons)
    fallback = {"previous": None, "reasons": ["The control of the first promotion, kept to roll back to."]}
    previous = serving or releases.add(folders["control"], requests, fallback)
    record = {"previous": previous.name, "reasons": reasons, "experiment": experiment, "benchmark": details}
    release = releases.add(folders["adapted"], requests, record)
    releases.promote(release, serving, event | {"reasons": reasons})
    return Decision("promoted", [*reasons, f"{layout.serving_model} is now release {release.name}."])
