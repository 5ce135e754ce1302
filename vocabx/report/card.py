"""A model card: what an exported model is, how to serve it, and what was measured of it."""

import re
from collections.abc import Iterator, Mapping, Sequence

from vocabx.evaluation.intervals import ranged
from vocabx.evaluation.results import Benchmark
from vocabx.evaluation.verdict import METRIC_NAMES

HEADER = "---\npipeline_tag: text-generation\ntags: [gguf, vocabx]\n---"
LIMITS = """\
- The model is for its one task. Its licence is that of the model that it was made from.
- A new token is a piece of the logs that the vocabulary was made from. Read them before you publish this.
- One token may hold several words, so `max_tokens` allows more text, and a logprob is that of the whole token.
- Token ids are not the original model's, so a `logit_bias` must be looked up again.
- llguidance rules new tokens out wherever a grammar leaves one continuation. Use xgrammar, or allow any spacing."""


def model_card(
    name: str, commands: Mapping[str, str], measured: Benchmark | None, notes: Sequence[str], verdict: Sequence[str]
) -> str:
    """`notes` are on engines. `verdict` is the gate's outcome, and then its reasons."""
    outcome, *reasons = verdict
    parts = [HEADER, f"# {_literal(name)}", "A model with a vocabulary that vocabx made for one task."]
    parts += [f"**{outcome}**", "\n".join(f"- {_literal(reason)}" for reason in reasons), "## Serving"]
    parts += [f"With {engine}:\n\n{_indented(command)}" for engine, command in commands.items()]
    parts += notes
    parts += ["## Measured", "\n".join(_figures(measured)) if measured else "There is no measurement of these weights."]
    return "\n\n".join(filter(None, (*parts, "## Limits", LIMITS))) + "\n"


def _figures(measured: Benchmark) -> Iterator[str]:
    adapted, control = measured.tokens.values()
    yield f"On {measured.requests:,} held-out requests, before the export. Ranges are 95% intervals.\n"
    yield "| | This model | Its control | Change |\n| --- | ---: | ---: | --- |"
    saving = f"a cost cut of {measured.cost.cut:.1f}% {ranged(measured.cost.interval)}"
    yield f"| tokens an answer | {adapted.answer:.1f} | {control.answer:.1f} | {saving} |"
    for name, scores in measured.quality.items() if measured.by_quality else ():
        change = f"{scores.difference:+.1f} {ranged(scores.interval, '+')}"
        yield f"| {METRIC_NAMES[name]} | {scores.adapted:.1f} | {scores.control:.1f} | {change} |"
    if measured.by_estimate and measured.estimate:
        change = f"{measured.estimate.difference:+.1f} {ranged(measured.estimate.interval, '+')}"
        yield f"| quality, as the control's probabilities estimate it | | | {change} |"
    if measured.agreement is not None:
        yield f"\n{measured.agreement:.1f}% of its answers are the control's very own."


def _literal(text: str) -> str:
    return re.sub(r"[\\`*_<>\[\]#&!]", r"\\\g<0>", " ".join(text.split()))


def _indented(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())
