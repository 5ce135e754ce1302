"""Have a model write answers, or score given ones, with its probability of each token."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from vocabx.corpus.conversation import Conversation, TeacherCompletion
from vocabx.model.load import eos_token_ids, load_model
from vocabx.serving.exchange import by_length, requests_for
from vocabx.serving.greedy import decode_greedily
from vocabx.tokenizer.codec import Codec
from vocabx.training.loss import answer_logits, require_fit
from vocabx.training.memory import decoding_batch_size, microbatch_tokens
from vocabx.training.packing import Example, pack

MAX_TIE_NATS = 0.3  # engines round differently, so a model's own answer may hold a token this far behind its best


class Scored(NamedTuple):
    completion: TeacherCompletion
    is_greedy: bool  # the model would have written it, but for ties


class Teacher:
    def __init__(self, folder: Path, device: torch.device | None = None) -> None:
        self.codec = Codec(folder)
        self.model = load_model(folder, device=device)
        self.eos_token_ids = {self.codec.eos_token_id, *eos_token_ids(self.model)}

    def answer(
        self, conversations: Sequence[Conversation], max_tokens: int, temperature: float = 0.0, seed: int = 0
    ) -> list[TeacherCompletion]:
        if not conversations:
            return []
        requests = requests_for(self.codec, conversations, max_tokens, temperature, seed)
        positions = max(len(request.ids) for request in requests) + max_tokens
        completions = {}
        for batch in by_length(requests, decoding_batch_size(self.model, positions)):
            prompts = [requests[number].ids for number in batch]
            seeds = [requests[number].seed for number in batch]
            decoded = decode_greedily(
                self.model, prompts, self.eos_token_ids, max_tokens, temperature, seeds=seeds, with_probs=True
            )
            for number, ids, probs in zip(batch, decoded.answers, decoded.probs, strict=True):
                text = self.codec.text(ids[:-1] if ids[-1] in self.eos_token_ids else ids)
                completions[number] = TeacherCompletion(conversations[number]._replace(answer=text), ids, probs)
        return [completions[number] for number in range(len(requests))]

    @torch.no_grad()
    def score(self, conversations: Sequence[Conversation]) -> list[Scored]:
        """Follow their answers in one pass, which costs far less than writing them."""
        examples = [Example(prompt, answer) for prompt, answer in self.codec.examples(conversations)]
        require_fit(self.model, examples)
        log_probs: list[float] = []
        regrets: list[float] = []
        for batch in pack(examples, microbatch_tokens(self.model)):
            logits = answer_logits(self.model, batch).float()
            given = logits.gather(1, batch.labels[:, None].to(logits.device))[:, 0]
            log_probs += (given - logits.logsumexp(1)).tolist()
            regrets += (logits.amax(1) - given).tolist()
        probs = torch.tensor(log_probs).exp().tolist()
        scored = []
        start = 0
        for conversation, example in zip(conversations, examples, strict=True):
            end = start + len(example.answer)
            completion = TeacherCompletion(conversation, list(example.answer), probs[start:end])
            scored.append(Scored(completion, is_greedy=max(regrets[start:end]) <= MAX_TIE_NATS))
            start = end
        return scored
