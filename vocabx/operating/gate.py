"""Let the adapted model replace the serving one only if it is measurably cheaper, and not worse."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from vocabx.common.errors import VocabxError
from vocabx.common.files import digest_of, write_json, write_text
from vocabx.config.layout import ADAPTED, CONTROL, Layout
from vocabx.config.params import Params
from vocabx.config.stored import read_stored
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.held_out import HELD_OUT, held_out, requests_of, trained_on
from vocabx.evaluation.estimate import estimate_of
from vocabx.evaluation.results import Answered, Benchmark, Outcome, ServingReport, read_answers_file
from vocabx.evaluation.verdict import judge
from vocabx.model.generation import judged_temperature
from vocabx.model.identity import identity_of
from vocabx.operating.labels import HOW_TO_LABEL, ask_for_labels, labelled_changes
from vocabx.operating.releases import PROMOTED, REFUSED, Event, Release, ReleaseRecord, Releases
from vocabx.stages.project import Project

ECHOED_SHARE = 0.9  # of new logged answers that a release writes word for word, if it wrote the logs
ECHO_SIGNIFICANCE = 0.001


class _Rival(NamedTuple):
    name: str
    model: Path


def inputs_of(layout: Layout) -> str:
    """Stands for the logs, the params and the private patterns that a candidate was made from."""
    return digest_of([layout.params, layout.fingerprints / "logs.json", layout.fingerprints / "mine.json"])


def require_own_engine(params: Params) -> None:
    if params.serve.engine == "openai":
        raise VocabxError("the promotion gate starts both models itself; set serve.engine to one other than openai")


def promote(project: Project, experiment: str | None = None) -> Event:
    """Judge `models/adapted` against the serving model and, so that losses cannot add up, against the baseline too."""
    params, layout = project.params, project.layout
    releases = Releases(layout)
    serving = releases.serving
    candidate = layout.models / ADAPTED
    identity = identity_of(candidate)

    def decided(outcome: str, *reasons: str) -> Event:
        inputs = inputs_of(layout)
        return Event(outcome=outcome, reasons=list(reasons), inputs=inputs, experiment=experiment, model=identity)

    if serving and identity_of(serving.model) == identity:
        return decided(PROMOTED, f"This model is serving already, as release {serving.name}.")
    first = None if params.model.served else releases.first
    if serving and not params.model.served and first is None:
        raise VocabxError("the first release, which later ones are held to, is gone; restore it")
    requests = requests_of(project.splits)
    conversations = _unseen_requests(project, requests, serving, first)
    needed = params.promote.min_requests
    if len(conversations) < needed:
        too_few = f"Too few requests: {len(conversations)} were trained on by neither model, of the {needed} needed."
        return releases.refuse(decided(REFUSED, too_few, "Add logs, or raise sample.test_share."))

    reasons: list[str] = []
    echoed: set[str] = set()
    for rival in _rivals(project, serving, first):
        details, answers = _benchmark(project, rival.model, conversations)
        reasons.append(f"Compared with {rival.name}.")
        if serving and rival.model == serving.model:
            echoed = _echoed_requests(details, answers, serving)
            if echoed:
                reasons.append(f"It wrote the logged answers to {len(echoed):,} requests, so they are no references.")
        details = _with_labels(details, answers, layout.gate_labels, echoed)
        verdict = judge(details, params)
        reasons += verdict.reasons
        if verdict.wants_labels and verdict.cheaper:
            count = ask_for_labels(layout.gate_labels, answers)
            reasons.append(
                f"Labels can settle it: in the first {count:,} lines of {layout.gate_labels}, {HOW_TO_LABEL}, and run "
                "`vocabx promote` again."
            )
        if not verdict.passes:
            return releases.refuse(decided(REFUSED, *reasons))

    event = decided(PROMOTED, *reasons)
    previous = serving or _keep_baseline(releases, requests, event.time)
    record = ReleaseRecord(
        time=event.time, previous=previous.name, reasons=reasons, experiment=experiment, benchmark=details
    )
    release = releases.add(candidate, requests, record)
    releases.promote(release, serving, event)
    return decided(PROMOTED, *reasons, f"{layout.serving_model} is now release {release.name}.")


def _unseen_requests(
    project: Project, requests: pl.DataFrame, serving: Release | None, first: Release | None
) -> list[Conversation]:
    """Training is steered by the validation requests, so they are used only where new traffic must be judged."""
    options = project.params.serve
    trained = trained_on(pl.concat([requests, *(release.requests for release in (serving, first) if release)]))
    if serving:
        records = held_out(project.splits, trained, HELD_OUT, old=set(serving.requests["request"]))
    else:
        records = held_out(project.splits, trained, ["test"])
    return [record.conversation for record in islice(records, max(options.timed_requests, options.quality_requests))]


def _rivals(project: Project, serving: Release | None, first: Release | None) -> list[_Rival]:
    """The baseline comes last."""
    if first:
        baseline = _Rival(f"release {first.name}", first.model)
    else:
        name = "the baseline" if project.params.model.served else "the control"
        baseline = _Rival(name, project.layout.models / CONTROL)
    if not serving:
        return [baseline]
    current = _Rival(f"release {serving.name}", serving.model)
    return [current] if identity_of(serving.model) == identity_of(baseline.model) else [current, baseline]


def _benchmark(project: Project, rival: Path, conversations: Sequence[Conversation]) -> Outcome:
    """One of the same models and requests is reused, whether the pipeline made it or an earlier `promote`.

    Today's control reads the answers, whoever the rival is: an older model would hold what it never learned against
    the candidate.
    """
    from vocabx.evaluation.benchmark import Trial  # slow to import

    params, layout = project.params, project.layout
    trial = Trial(
        folders={ADAPTED: layout.models / ADAPTED, CONTROL: rival},
        baseline=layout.models / CONTROL,
        conversations=conversations,
        options=params.serve,
        references=params.has_references,
        temperature=judged_temperature(layout.models / ADAPTED),
    )
    _make_private_folder(layout.gate)
    key = trial.key()
    if layout.serving.is_file() and layout.answers.is_file():
        report = read_stored(ServingReport, layout.serving)
        if report.key == key:
            return Outcome(report, read_answers_file(layout.answers))
    kept = layout.gate / f"benchmark-{key}.json"
    if kept.is_file():
        return read_stored(Outcome, kept)
    outcome = trial.run()
    older = sorted(layout.gate.glob("benchmark-*.json"), key=lambda file: file.stat().st_mtime_ns)
    for file in older[:-1]:  # a promotion has two rivals at most
        file.unlink()
    write_json(kept, outcome)
    return outcome


def _make_private_folder(folder: Path) -> None:
    """What it holds quotes the logs, and an older project's .gitignore does not name it."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_text(folder / ".gitignore", "*\n")


def _echoed_requests(details: Benchmark, answers: Sequence[Answered], serving: Release) -> set[str]:
    """The new requests, if the serving release wrote their logged answers. No candidate could match it on those.

    It did if it now repeats nearly all of them, having scored clearly less when it was promoted.
    """
    from scipy.stats import fisher_exact  # slow to import

    earlier = serving.record.benchmark
    if not (details.references and earlier and earlier.quality):
        return set()
    old_ids = {str(request) for request in serving.requests["request"]}
    new = [answer for answer in answers if answer.request_id not in old_ids]
    repeated = sum(answer.control == answer.reference for answer in new)
    if not new or repeated < ECHOED_SHARE * len(new):
        return set()
    right_then = round(next(iter(earlier.quality.values())).adapted / 100 * earlier.requests)
    counts = [[repeated, len(new) - repeated], [right_then, earlier.requests - right_then]]
    has_risen = fisher_exact(counts, alternative="greater").pvalue < ECHO_SIGNIFICANCE
    return {answer.request_id for answer in new} if has_risen else set()


def _with_labels(details: Benchmark, answers: Sequence[Answered], labels: Path, echoed: set[str]) -> Benchmark:
    """The user's labels replace the estimate where there are any, and so do the references that are no echo."""
    if not details.estimate:
        return details
    known = {}
    if echoed and not details.by_estimate:
        known = {index: answer.change for index, answer in enumerate(answers) if answer.request_id not in echoed}
    known |= labelled_changes(labels, answers)
    estimate = estimate_of(answers, details.estimate.basis, known)
    return details.model_copy(update={"estimate": estimate, "references": details.references and not echoed})


def _keep_baseline(releases: Releases, requests: pl.DataFrame, time: str) -> Release:
    reason = "The baseline of the first promotion, kept to roll back to."
    record = ReleaseRecord(time=time, previous=None, reasons=[reason])
    return releases.add(releases.layout.models / CONTROL, requests, record)
