"""Make the teacher's dataset from a project's splits, on every GPU. A run that was killed goes on where it was."""

import sys
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import polars as pl
from accelerate import PartialState

from vocabx.common.errors import VocabxError
from vocabx.common.files import read_json, replacing_folder, write_files, write_json
from vocabx.common.hub import WEIGHT_FILES
from vocabx.common.progress import tracked
from vocabx.config.layout import CONTROL, Layout
from vocabx.config.params import Params
from vocabx.corpus.held_out import HELD_OUT
from vocabx.corpus.splits import NO_SOURCE, Splits
from vocabx.distill.generate import Generation, Job, jobs_of
from vocabx.distill.teacher import Teacher
from vocabx.serving.engines.table import ENGINES
from vocabx.serving.exchange import SPARE_POSITIONS, Served, answer_limit
from vocabx.tokenizer.codec import Codec
from vocabx.training import launch
from vocabx.training.checkpoint import resuming

MIN_ENDED_SHARE = 0.5
MIN_ENDED_BY_DEFAULT = 0.95  # of a served model's answers, under a limit that the user has not chosen
PREDICTED_REQUESTS = 128  # of a held-out split without answers, on which alone no saving could be predicted
DRAFTING_ENGINES = ("vllm", "openai")  # which answer many requests faster than this process does


def teach(params: Params, layout: Layout) -> None:
    splits = Splits(layout.splits)
    baseline = layout.models / CONTROL
    codec = Codec(baseline)
    unanswered = [split for split in HELD_OUT if not all(record.answer for record in splits.conversations(split))]

    def jobs() -> Iterator[Job]:
        held_out = (jobs_of(splits, split, PREDICTED_REQUESTS) for split in unanswered)
        return chain(jobs_of(splits, "train", params.distill.records), *held_out)

    max_tokens = params.serve.max_answer_tokens or max(answer_limit(codec, job.conversations) for job in jobs())
    # No pass can tell whether a logged answer is a fair sample.
    logs_are_drafts = params.model.served and not params.has_references and not splits.temperature
    inputs = [
        *sorted(baseline.glob(WEIGHT_FILES[0])),
        *sorted(splits.folder.iterdir()),
        *layout.fingerprints.glob("teach.json"),
    ]
    with resuming(layout, "teach", inputs, params.distill.records, max_tokens, logs_are_drafts) as checkpoint:
        generation = Generation(checkpoint.folder / checkpoint.inputs, max_tokens, splits.temperature, logs_are_drafts)
        if params.serve.engine in DRAFTING_ENGINES and not launch.is_launched():
            _draft(params, baseline, generation, [job for job in jobs() if generation.needs_drafts(job)])
        launch.relaunch("stages.teach")

        teacher = Teacher(baseline, launch.join())
        state = PartialState()
        job_count = len(range(state.process_index, sum(1 for _ in jobs()), state.num_processes))
        for job in tracked(islice(jobs(), state.process_index, None, state.num_processes), "answering", job_count):
            generation.write_shard(job, teacher)
            if (job.split, job.number) == ("train", 0):
                _require_ended(params, generation, job, teacher)
        state.wait_for_everyone()
        if state.is_main_process:
            with replacing_folder(layout.taught) as folder:
                _assemble(splits, generation, jobs(), teacher, folder)
        state.wait_for_everyone()  # the shards go only once they are in place


def _draft(params: Params, baseline: Path, generation: Generation, jobs: list[Job]) -> None:
    if not jobs:
        return
    codec = Codec(baseline)
    longest_prompt = max(len(prompt) for job in jobs for prompt, _ in codec.examples(job.conversations))
    served = Served(CONTROL, baseline, longest_prompt + generation.max_tokens + SPARE_POSITIONS)
    concurrency = max(params.serve.batch_size, params.serve.concurrency)
    with ENGINES[params.serve.engine](served, params.serve.model_copy(update={"concurrency": concurrency})) as engine:
        for job in tracked(jobs, f"asking {params.serve.engine}", len(jobs)):
            generation.write_drafts(job, engine, codec, concurrency)


def _ended(shard: pl.DataFrame, teacher: Teacher) -> pl.DataFrame:
    return shard.filter(pl.col("ids").list.last().is_in(teacher.eos_token_ids))


def _require_ended(params: Params, generation: Generation, job: Job, teacher: Teacher) -> None:
    """The first shard tells, before the time for all the others is spent."""
    ended = len(_ended(pl.read_parquet(job.file(generation.folder)), teacher))
    limit_is_guessed = params.model.served and not params.serve.max_answer_tokens
    if ended >= (MIN_ENDED_BY_DEFAULT if limit_is_guessed else MIN_ENDED_SHARE) * len(job.records):
        return
    few = (
        f"the baseline ends only {ended:,} of {len(job.records):,} answers within {generation.max_tokens} tokens; raise"
    )
    if params.model.served:
        raise VocabxError(f"{few} serve.max_answer_tokens or, if it has not learned this task, unset model.served")
    print(f"warning: {few} finetune.epochs or sample.finetune_records. They are taught as they are.", file=sys.stderr)


def _assemble(splits: Splits, generation: Generation, jobs: Iterator[Job], teacher: Teacher, folder: Path) -> None:
    sizes: dict[str, int] = {}
    sources = set[int]()
    mostly_ended = True
    left_out = 0
    for job in jobs:
        shard = pl.read_parquet(job.file(generation.folder))
        if job.split == "train":
            ended = _ended(shard, teacher)  # an answer that never stops is no habit to hand down
            if job.number == 0:
                mostly_ended = len(ended) >= MIN_ENDED_SHARE * len(shard)
            if mostly_ended:
                left_out += len(shard) - len(ended)
                shard = ended
            sources.update(shard["source_id"])
        shard.write_parquet(job.file(folder))
        sizes[job.split] = sizes.get(job.split, 0) + len(shard)
    if left_out:
        print(f"{left_out:,} answers did not end within {generation.max_tokens} tokens, and are not taught.")
    for split in {*HELD_OUT} - sizes.keys():
        write_files(splits.folder.glob(f"{split}-*"), folder)
    sizes["sources"] = len(sources - {NO_SOURCE})
    write_json(folder / "sizes.json", read_json(splits.folder / "sizes.json") | sizes)
