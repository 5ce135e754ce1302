"""Have a model answer requests, read plain text or write its own, and keep how sure it was of each token."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from vocabx.common.progress import tracked
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.taught import Answer
from vocabx.serving.engines.in_process import InProcess
from vocabx.serving.exchange import by_length, requests_for
from vocabx.serving.greedy import decode_greedily
from vocabx.training.loss import answer_logits, require_fit
from vocabx.training.packing import Example, pack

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

    def readings(self, texts: Sequence[Conversation]) -> list[Answer]:
        """Plain text has no request to answer, so the model follows it as if it had written it."""
        examples = [Example(*pair) for pair in self.codec.examples(texts)]
        require_fit(self.model, examples)
        return list(tracked(map(self._followed, texts, examples), "reading the text", len(texts)))

    def musings(self, count: int) -> Iterator[Answer]:
        """Texts that it samples after a word of its vocabulary: a stand-in for all that it was trained on."""
        tokenizer, start, draw = self.codec.tokenizer, self.codec.start_id, random.Random(0)
        spellings = tokenizer.decode_batch([[token] for token in range(tokenizer.get_vocab_size())])
        words = [token for token, own in enumerate(spellings) if own.strip().isalpha()] or range(len(spellings))
        prompts = [[start, draw.choice(words)] for _ in range(count)]
        firsts = range(0, count, self.batch_size)
        for first in tracked(firsts, "writing text to replay", len(firsts)):
            torch.manual_seed(first)
            some = prompts[first : first + self.batch_size]
            written = decode_greedily(self.model, some, self.end_ids, self.max_tokens, temperature=1).answers
            for (_, word), ids in zip(some, written, strict=True):
                known = [token for token in (word, *ids) if token < len(spellings)]  # the head may have spare rows
                yield self._followed(Conversation((), ""), Example([start], known))

    @torch.no_grad()
    def _followed(self, conversation: Conversation, example: Example) -> Answer:
        [row] = pack([example], 0)
        chances = answer_logits(self.model, row).softmax(-1, dtype=torch.float32)
        likeliest = chances.scatter(1, row.targets[:, None].to(chances.device), torch.inf).topk(TOP).indices
        listed = likeliest.flatten().tolist(), chances.gather(1, likeliest).flatten().tolist()
        return Answer(conversation, list(example.answer), *listed)
