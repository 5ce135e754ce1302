"""Both sides on the same held-out requests, with their drafters and without."""

from vocabx.common.files import write_json
from vocabx.common.hardware import describe_hardware
from vocabx.config.layout import FORMAT, SIDES
from vocabx.model.decoder import CachedDecoder
from vocabx.serving.exchange import requests_for
from vocabx.speculative.folder import load_drafter
from vocabx.speculative.scores import Entrant, score
from vocabx.stages.project import Project


def run(project: Project) -> None:
    result = score({side: entrant(project, side, project.params.draft.requests) for side in SIDES})
    write_json(project.layout.draft, {"format": FORMAT, **result, "hardware": describe_hardware()})


def entrant(project: Project, side: str, count: int | None) -> Entrant:
    serve, target = project.params.serve, CachedDecoder(project.layout.models / side)
    conversations = [record.conversation for record in project.splits.records(serve.split, count)]
    requests = requests_for(target.codec, conversations, serve.max_answer_tokens)
    return Entrant(target, load_drafter(project.layout.draft_paths(side).drafter, target), requests)
