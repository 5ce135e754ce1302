"""Have the baseline answer requests, and keep how sure it was of each token."""

from collections.abc import Sequence
from pathlib import Path

from vocabx.common.progress import tracked
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.taught import Answer
from vocabx.serving.engines.in_process import InProcess
from vocabx.serving.exchange import by_length, requests_for
from vocabx.serving.greedy import decode_greedily

TOP = 16


class Teacher(InProcess):
    def __init__(self, folder: Path, batch_size: int, max_tokens: int) -> None:
        super().__init__(folder, stock=False)
        self.batch_size, self.max_tokens = batch_size, max_tokens

    def answers(self, conversations: Sequence[Conversation], name: str) -> list[Answer]:
        requests, answers = requests_for(self.codec, conversations, self.max_tokens), dict[int, Answer]()
        batches = by_length(requests, self.batch_size)
        for batch in tracked(batches, f"answering {name}", len(batches)):
            prompts = [requests[number].ids for number in batch]
            decoded = decode_greedily(self.model, prompts, self.end_ids, self.max_tokens, top=TOP)
            for number, ids, choices in zip(batch, decoded.answers, decoded.choices, strict=True):
                text = self.codec.text(ids[:-1] if ids[-1] in self.end_ids else ids)
                likeliest, chances = ([each for choice in own for each in choice] for own in zip(*choices, strict=True))
                answers[number] = Answer(conversations[number]._replace(answer=text), ids, likeliest, chances)
        return [answers[number] for number in range(len(requests))]
