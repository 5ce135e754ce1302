"""Requests that the logs lack, on which a model should still answer as its baseline does.

Training and measuring draw from different halves of each list, so that what is measured was never taught.
"""

import random
from collections.abc import Sequence
from datetime import date, timedelta

from vocabx.corpus.conversation import RAW, Conversation, Message

KINDS = ("reworded", "dated", "after_a_turn", "general")
OPENINGS = (
    *("You are a careful assistant.", "You work behind an API.", "Follow these instructions.", "Here is your task."),
    *("Be accurate.", "Your job is simple.", "You are a helpful service.", "Read closely."),
)
CLOSINGS = ("Thank you.", "Keep it exact.", "Do not explain.", "Add nothing else.", "Be brief.", "Take care.")
DATES = ("Today is {:%Y-%m-%d}.", "Current date: {:%d %B %Y}.", "The date is {:%A, %B %d}.", "Now: {:%m/%d/%Y}.")
QUESTIONS = (
    *("What is {}?", "Name one fact about {}.", "Write a sentence about {}.", "Explain {} to a child."),
    *("Why does {} matter?", "Describe {} in a few words.", "Tell me about {}.", "Who studies {}?"),
)
TOPICS = (
    *("gravity", "the Nile", "chess", "photosynthesis", "inflation", "jazz", "the moon", "democracy", "bread"),
    *("a volcano", "Python", "the Roman Empire", "sleep", "a prime number", "Canada", "the violin", "rain", "honey"),
)


class Varier:
    def __init__(self, *, held_out: bool, rng: random.Random | None = None) -> None:
        self.half = slice(int(held_out), None, 2)
        self.random = rng or random.Random(held_out)

    def varied(self, kind: str, conversation: Conversation, earlier: Conversation) -> Conversation:
        """`earlier` is another request with its answer. The logged answer stays, to tell how long one may be."""
        if kind == "general":
            return Conversation((Message("user", self._pick(QUESTIONS).format(self._pick(TOPICS))),), "")
        first, *others = conversation.context
        if first.role == RAW:  # it has no system prompt and no turns
            return conversation
        turns = [first._replace(tools="", options=""), *others]
        system = [turns.pop(0).content] if first.role == "system" else []
        if kind == "after_a_turn":
            turns[:0] = Message("user", earlier.context[-1].content), Message("assistant", earlier.answer)
        else:
            parts = (self._reworded if kind == "reworded" else self._dated)("".join(system))
            system = [" ".join(filter(None, parts))]
        opening, *rest = *(Message("system", text) for text in system), *turns
        return conversation._replace(context=(opening._replace(tools=first.tools, options=first.options), *rest))

    def _reworded(self, text: str) -> Sequence[str]:
        """With a word left out, and a sentence added."""
        words = text.split(" ")
        del words[self.random.randrange(len(words))]
        return self.random.choice(((self._pick(OPENINGS), *words), (*words, self._pick(CLOSINGS))))

    def _dated(self, text: str) -> Sequence[str]:
        today = self._pick(DATES).format(date(2025, 1, 1) + timedelta(days=self.random.randrange(1500)))
        return self.random.choice(((today, text), (text, today)))

    def _pick(self, options: Sequence[str]) -> str:
        return self.random.choice(options[self.half])
