"""What the serving vocabulary still saves on new traffic, against what a new one would."""

from pathlib import Path
from typing import NamedTuple

from vocabx.corpus.held_out import held_out, requests_of, trained_on
from vocabx.operating.releases import Releases
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.usage import measure_usage
from vocabx.vocabulary.cost import CostModel


class Drift(NamedTuple):
    pays: bool  # to rebuild
    reason: str


def measure_drift(project: Project) -> Drift:
    """After the select stage. Costs are predicted, on held-out requests that came after the serving model."""
    params, base = project.params, project.base
    serving = Releases(project.layout).serving
    old = set(serving.requests["request"]) if serving else set()
    records = list(held_out(project.splits, old | trained_on(requests_of(project.splits))))
    needed = params.promote.min_requests
    if len(records) < needed:
        return Drift(False, f"{len(records)} held-out requests are new, and promote.min_requests is {needed}.")
    cost_model = CostModel.of(params, base)

    def cost(folder: Path) -> float:
        codec = Codec(folder)
        usage = measure_usage(codec.tokenizer, codec.chat, records, codec.reader)
        return cost_model.request(usage.per_request, codec.tokenizer.get_vocab_size())

    original, new = cost(base.folder), cost(project.layout.tokenizer)
    current = cost(serving.model) if serving else original
    gain = 100 - 100 * new / current
    return Drift(
        gain >= params.schedule.margin,
        f"On {len(records):,} new held-out requests the serving vocabulary is predicted to save "
        f"{100 - 100 * current / original:.1f}%, and a new one {100 - 100 * new / original:.1f}%. That is {gain:.1f}% "
        f"off today's cost, and schedule.margin is {params.schedule.margin:g}%.",
    )
