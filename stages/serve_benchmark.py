"""Both models on the same held-out requests, to measured cost and quality."""

import json

from stages import run
from vocabx.corpus.splits import Splits
from vocabx.files import read_json, replacing, write_json
from vocabx.layout import FORMAT, Layout
from vocabx.model.codec import Codec
from vocabx.params import Params
from vocabx.serving.benchmark import SIDES, Side, headline, run_benchmark
from vocabx.serving.engines.in_process import InProcess
from vocabx.serving.exchange import lead_of, requests_for
from vocabx.serving.hardware import describe_hardware


def serve_benchmark(params: Params, layout: Layout) -> None:
    options = params.serve
    records = Splits(layout.splits).records(options.split, max(options.timed_requests, options.quality_requests))
    conversations = [record.conversation for record in records]
    references = [conversation.answer.removeprefix(lead_of(conversation)) for conversation in conversations]
    sides = {}
    for name in SIDES:
        folder = layout.models / name
        sides[name] = Side(InProcess(folder), requests_for(Codec(folder), conversations, options.max_answer_tokens))
    details, replies = run_benchmark(sides, references, options)

    with replacing(layout.answers) as draft, draft.open("w", encoding="utf-8") as file:
        for reference, *pair in zip(references, *replies.values(), strict=False):
            answers = {name: reply.text for name, reply in zip(replies, pair, strict=True)}
            print(json.dumps({"reference": reference, **answers}, ensure_ascii=False), file=file)
    vocabulary = read_json(layout.vocabulary)
    setting = {"format": FORMAT, "hardware": describe_hardware(), **options.model_dump(), "vocabulary": vocabulary}
    write_json(layout.serving, setting | details)
    write_json(layout.metrics, headline(details, vocabulary))


if __name__ == "__main__":
    run(serve_benchmark)
