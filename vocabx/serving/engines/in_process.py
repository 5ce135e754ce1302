"""The transformers engine. Concurrent requests are one batch, which reads their common opening once."""

from collections.abc import Sequence
from pathlib import Path

from vocabx.model.load import end_ids, load_model
from vocabx.serving.exchange import Reply, Request, by_length
from vocabx.serving.greedy import decode_greedily
from vocabx.tokenizer.codec import Codec


class InProcess:
    def __init__(self, folder: Path, *, stock: bool = True) -> None:
        self.codec = Codec(folder)
        self.model = load_model(folder, serving=stock)
        self.end_ids = {self.codec.end_id, *end_ids(self.model)}

    def answer(self, requests: Sequence[Request], concurrency: int) -> list[Reply]:
        replies = {}
        ends = self.end_ids if requests[0].filler is None else set()
        for numbers in by_length(requests, concurrency):
            prompts = [requests[number].ids for number in numbers]
            decoded = decode_greedily(self.model, prompts, end_ids=ends, max_tokens=requests[0].max_tokens)
            seconds = decoded.prefill_seconds + decoded.decode_seconds
            for number, ids in zip(numbers, decoded.answers, strict=True):
                ended = ids[-1] in ends
                text = self.codec.text(ids[:-1] if ended else ids)
                read, prefill = len(requests[number].ids), decoded.prefill_seconds
                replies[number] = Reply(text, read, len(ids), ended, seconds, prefill)
        return [replies[number] for number in range(len(requests))]
