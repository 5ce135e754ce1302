"""The transformers engine. Concurrent requests are one batch, which reads their common prefix once."""

from collections.abc import Sequence
from pathlib import Path

from vocabx.model.load import eos_token_ids, load_model
from vocabx.serving.exchange import Reply, Request, by_length
from vocabx.serving.greedy import decode_greedily
from vocabx.tokenizer.codec import Codec


class InProcess:
    def __init__(self, folder: Path, *, stock: bool = True) -> None:
        self.codec = Codec(folder)
        self.model = load_model(folder, serving=stock)
        self.eos_token_ids = {self.codec.eos_token_id, *eos_token_ids(self.model)}

    def answer(self, requests: Sequence[Request], concurrency: int) -> list[Reply]:
        replies = {}
        first = requests[0]  # all share its limit and its temperature
        ends = self.eos_token_ids if first.filler is None else set()
        for indices in by_length(requests, concurrency):
            prompts = [requests[index].ids for index in indices]
            seeds = [requests[index].seed for index in indices]
            decoded = decode_greedily(self.model, prompts, ends, first.max_tokens, first.temperature, seeds=seeds)
            seconds = decoded.prefill_seconds + decoded.decode_seconds
            for index, prompt, ids in zip(indices, prompts, decoded.answers, strict=True):
                ended = ids[-1] in ends
                text = self.codec.text(ids[:-1] if ended else ids)
                replies[index] = Reply(text, len(prompt), len(ids), ended, seconds, decoded.prefill_seconds)
        return [replies[index] for index in range(len(requests))]
