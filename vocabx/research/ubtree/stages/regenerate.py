"""One side's own answers to training requests, greedy and sampled, with its states on them."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

from vocabx.common.errors import VocabxError
from vocabx.common.files import replacing_folder, write_json
from vocabx.corpus.conversation import Conversation
from vocabx.model.decoder import Decoder
from vocabx.research.ubtree.states import generate_answers, write_states
from vocabx.serving.exchange import Request, requests_for
from vocabx.stages.project import Project

TUNING_REQUESTS = 8  # held apart, to choose the size of the tree on


def run(project: Project, side: str) -> None:
    params = project.params
    options = params.draft
    paths = project.layout.draft_paths(side)
    target = Decoder(project.layout.models / side, exact=False)
    conversations = _least_trained_on(project, TUNING_REQUESTS + options.greedy_records + options.hot_records)
    requests = requests_for(target.codec, conversations, params.serve.max_answer_tokens)
    tuning = requests[:TUNING_REQUESTS]
    training = requests[TUNING_REQUESTS:]

    def cache_answers(subset: Sequence[Request], temperature: float, folder: Path) -> None:
        examples = generate_answers(target, subset, temperature, params.serve.batch_size)
        if not examples:
            raise VocabxError(
                f"there is nothing to draft: the {side} model answers each request in one token, or there are no "
                f"more than {TUNING_REQUESTS} training records"
            )
        write_states(target, examples, folder)

    with replacing_folder(paths.answers) as folder:
        write_json(folder / paths.tuning.name, [(request.ids, request.max_tokens) for request in tuning])
        cache_answers(training[: options.greedy_records], 0.0, folder / paths.greedy.name)
        cache_answers(training[-options.hot_records :], options.temperature, folder / paths.hot.name)


def _least_trained_on(project: Project, count: int) -> list[Conversation]:
    """A model answers the records that it was fine-tuned on unlike new ones, so those after them come first."""
    fine_tuned = project.params.sample.finetune_records or 0
    last_records = deque(project.splits.records("train", fine_tuned + count), maxlen=count)
    return [record.conversation for record in reversed(last_records)]
