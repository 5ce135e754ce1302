"""One side's own answers to training requests, greedy and hot, with its states on them."""

from collections import deque

from vocabx.common.errors import VocabxError
from vocabx.common.files import replacing_folder, write_json
from vocabx.model.decoder import Decoder
from vocabx.research.ubtree.states import regenerated, write_states
from vocabx.serving.exchange import requests_for
from vocabx.stages.project import Project

TUNING_REQUESTS = 8  # held apart, to choose the size of the tree on


def run(project: Project, side: str) -> None:
    params, options, paths = project.params, project.params.draft, project.layout.draft_paths(side)
    target = Decoder(project.layout.models / side, exact=False)
    wanted = TUNING_REQUESTS + options.greedy_records + options.hot_records
    # A model answers the records that it was fine-tuned on unlike new ones, so those after them come first.
    records = deque(project.splits.records("train", (params.sample.finetune_records or 0) + wanted), wanted)
    conversations = [own.conversation for own in reversed(records)]
    requests = requests_for(target.codec, conversations, params.serve.max_answer_tokens)
    tuning, requests = requests[:TUNING_REQUESTS], requests[TUNING_REQUESTS:]
    with replacing_folder(paths.answers) as folder:
        write_json(folder / paths.tuning.name, [(request.ids, request.max_tokens) for request in tuning])
        greedy, hot = requests[: options.greedy_records], requests[-options.hot_records :]
        for name, own, temperature in (paths.greedy.name, greedy, 0.0), (paths.hot.name, hot, options.temperature):
            if not (examples := regenerated(target, own, temperature, params.serve.batch_size)):
                raise VocabxError(
                    f"there is nothing to draft: the {side} model answers each request in one token, or there are no "
                    f"more than {TUNING_REQUESTS} training records"
                )
            write_states(target, examples, folder / name)
