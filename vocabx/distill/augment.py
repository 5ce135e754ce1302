"""Make more requests from the logged ones.

The teacher runs beside the student, so a variation needs no answer of its own: both models follow the logged
request's answer, changed as the request was, and the teacher's probabilities along it are the target.
"""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import regex

from vocabx.common.errors import VocabxError
from vocabx.corpus.conversation import Conversation, TeacherCompletion
from vocabx.corpus.encoding import encode, encode_answers
from vocabx.corpus.variations import Varier
from vocabx.tokenizer.base import Base

WORD = regex.compile(r"\p{L}{3,}")
WORDING_SHARE = 0.3  # a word in more of the requests is their wording, not a value
# Shares of the requests, in each epoch.
RENAMED_SHARE = 0.1
CONTEXT_SHARES = {"reworded": 0.08, "dated": 0.01, "after_a_turn": 0.08}
PREFILLED_SHARE = 0.02


class Variation(NamedTuple):
    completion: TeacherCompletion
    prefilled: int = 0  # so many of its ids are read as part of the prompt
    varied: bool = False  # so the completion's probabilities are not the teacher's


class Augmenter:
    def __init__(self, base: Base, max_positions: int) -> None:
        self.tokenizer = base.tokenizer
        self.chat = base.chat
        self.max_positions = max_positions
        spellings = self.tokenizer.decode_batch([[token] for token in range(base.own_size)])
        self.known_words = sorted({text.strip() for text in spellings if WORD.fullmatch(text.strip())})

    def vary(self, completions: Sequence[TeacherCompletion], rng: random.Random) -> list[Variation]:
        """As many as were given. Plain text stays as it is."""
        conversations = [completion.conversation for completion in completions if completion.conversation.context]
        renamer = Renamer(conversations, self.known_words, rng)
        varier = Varier(held_out=False, rng=rng)
        kinds = [*CONTEXT_SHARES, None]
        kind_shares = [*CONTEXT_SHARES.values(), 1 - sum(CONTEXT_SHARES.values())]
        variations = []
        for logged in completions:
            completion = logged
            if logged.conversation.context and rng.random() < RENAMED_SHARE:
                completion = self._swapped(completion, renamer.swaps(completion.conversation))
            [kind] = rng.choices(kinds, kind_shares)
            if logged.conversation.context and kind:
                conversation = varier.varied(kind, completion.conversation, earlier=rng.choice(conversations))
                completion = completion._replace(conversation=conversation)
            if completion is not logged and not self._can_read(completion.conversation):
                completion = logged
            prefilled = rng.randrange(len(completion.ids)) if rng.random() < PREFILLED_SHARE else 0
            variations.append(Variation(completion, prefilled, varied=completion is not logged))
        return variations

    def _can_read(self, conversation: Conversation) -> bool:
        """Some chat templates refuse a system prompt, and an earlier turn may not fit."""
        try:
            [encoded] = encode(self.tokenizer, self.chat, [conversation])
        except (VocabxError, ValueError):
            return False
        return len(encoded.prompt) + len(encoded.answer) <= self.max_positions

    def _swapped(self, completion: TeacherCompletion, swaps: Mapping[str, str]) -> TeacherCompletion:
        if not swaps:
            return completion
        pattern = regex.compile(r"(?<![\p{L}\p{N}])\L<old>(?![\p{L}\p{N}])", old=list(swaps), cache_pattern=False)
        *earlier, last = completion.conversation.context
        request = last._replace(content=pattern.sub(lambda found: swaps[found[0]], last.content))
        answer = pattern.sub(lambda found: swaps[found[0]], completion.conversation.answer)
        [ids] = encode_answers(self.tokenizer, self.chat, [answer])
        ids.append(completion.ids[-1])
        return TeacherCompletion(Conversation((*earlier, request), answer), ids, [1.0] * len(ids))


class Renamer:
    """Swaps about half of the words that an answer copies for words that the logs lack."""

    def __init__(self, conversations: Sequence[Conversation], known_words: Sequence[str], rng: random.Random) -> None:
        self.rng = rng
        requests = (conversation.context[-1].content.lower() for conversation in conversations)
        self.uses = Counter(word for request in requests for word in set(WORD.findall(request)))
        self.max_uses = WORDING_SHARE * len(conversations)
        unused = [word for word in known_words if word.lower() not in self.uses]
        self.by_case = {
            title: [word for word in unused if word.istitle() == title] or unused for title in (False, True)
        }

    def swaps(self, conversation: Conversation) -> dict[str, str]:
        copied = set(WORD.findall(conversation.context[-1].content)) & set(WORD.findall(conversation.answer))
        values = sorted(word for word in copied if self.uses[word.lower()] <= self.max_uses and self.by_case[True])
        chosen = self.rng.sample(values, -(-len(values) // 2))
        return {word: self.rng.choice(self.by_case[word.istitle()]) for word in chosen}
