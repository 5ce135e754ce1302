"""The baseline's own answers to the training requests, and to some that the logs lack; or its reading of plain text."""

import random
import sys
from itertools import islice
from pathlib import Path

from vocabx.common.errors import VocabxError
from vocabx.common.files import replacing_folder
from vocabx.config.layout import CONTROL
from vocabx.corpus.held_out import HELD_OUT
from vocabx.corpus.renaming import renamed
from vocabx.corpus.taught import write_taught
from vocabx.corpus.variations import KINDS, Varier
from vocabx.serving.exchange import answer_limit
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec

MIN_ENDED_SHARE = 0.5
PREDICTED_REQUESTS = 128


def run(project: Project) -> None:
    with replacing_folder(project.layout.taught) as folder:
        if project.params.distills:
            has_requests = any(own.context for own in project.splits.conversations("train"))
            (_teach if has_requests else _read)(project, folder)


def _read(project: Project, folder: Path) -> None:
    from vocabx.serving.teacher import Teacher  # slow to import

    records = list(project.splits.records("train", project.params.distill.records))
    teacher = Teacher(project.layout.models / CONTROL, project.params.serve.batch_size, 0)
    readings = teacher.readings([record.conversation for record in records])
    write_taught(project.splits, {"train": list(zip(records, readings, strict=True))}, [], folder)


def _teach(project: Project, folder: Path) -> None:
    from vocabx.serving.teacher import Teacher  # slow to import

    options, serve, baseline = project.params.distill, project.params.serve, project.layout.models / CONTROL
    logged = (record for record in project.splits.records("train") if record.conversation.context)  # not plain text
    records = list(islice(logged, options.records))
    conversations = [record.conversation for record in records]
    limit = serve.max_answer_tokens or answer_limit(Codec(baseline), conversations)
    teacher = Teacher(baseline, serve.batch_size, limit)
    pairs = list(zip(records, teacher.answers(conversations, "the logs"), strict=True))
    # An answer that never stops is no habit to hand down.
    ended = [(record, answer) for record, answer in pairs if answer.ids[-1] in teacher.end_ids]
    if len(ended) < MIN_ENDED_SHARE * len(records):
        few = f"the baseline ends only {len(ended):,} of {len(records):,} answers within {limit} tokens; raise"
        if project.params.model.served:
            raise VocabxError(f"{few} serve.max_answer_tokens or, if it has not learned this task, unset model.served")
        print(
            f"warning: {few} finetune.epochs or sample.finetune_records. They are taught as they are.", file=sys.stderr
        )
        ended = pairs
    varier, draw, answered = Varier(held_out=False), random.Random(0), [answer.conversation for _, answer in ended]
    count = round(options.varied_share * len(records))
    varied = [varier.varied(KINDS[number % len(KINDS)], *draw.choices(answered, k=2)) for number in range(count)]
    if count := round(options.renamed_share * len(records)):
        tokenizer = teacher.codec.tokenizer
        pieces = tokenizer.decode_batch([[token] for token in range(tokenizer.get_vocab_size())])
        varied += renamed(answered, map(str.strip, pieces), count)
    by_split = {"train": ended}
    for split in HELD_OUT:  # a saving cannot be predicted on requests alone
        if not all(own.answer for own in project.splits.conversations(split)):
            some = list(project.splits.records(split, PREDICTED_REQUESTS))
            by_split[split] = list(zip(some, teacher.answers([own.conversation for own in some], split), strict=True))
    write_taught(project.splits, by_split, teacher.answers(varied, "beyond the logs") if varied else [], folder)
