"""The byte adapter on held-out text, beside the base, a 7-gram, and itself without the body."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vocabx.bytelevel.folder import load_adapter
from vocabx.bytelevel.ngram import chances, runs_of
from vocabx.bytelevel.scores import byte_bits, positions
from vocabx.bytelevel.symbols import Text
from vocabx.common.arrays import Floats
from vocabx.common.files import write_json
from vocabx.common.hub import model_folder
from vocabx.config.layout import BODY, FORMAT, NO_BODY
from vocabx.corpus.conversation import Conversation
from vocabx.evaluation.likelihood import answer_bits, answer_bytes, excess
from vocabx.model.load import load_model
from vocabx.stages.bytes.inputs import KNOWN, NEW, TASK, held_out, training_texts
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec

NGRAM_TEXTS = 200_000  # the most windows that it counts, which bounds its memory


def run(project: Project) -> None:
    layout, name = project.layout, project.params.model.name
    new, known = held_out(project, NEW), held_out(project, KNOWN)
    task = held_out(project, TASK) if project.params.bytes.task_corpus else []

    # All share one body, so the order matters: stage B changes it.
    base, codec = load_model(weights := model_folder(name, weights=True)), Codec(weights)
    bits, known_base = {"base": answer_bits(base, codec, new)}, answer_bits(base, codec, known)
    with (model := load_adapter(layout.stage_a / NO_BODY, base)).first_layers(0):
        bits["no_body"] = byte_bits(model, new)
    bits["stage_a"] = byte_bits(load_adapter(layout.stage_a / BODY, base), new)
    model = load_adapter(layout.stage_b, base)
    own, bits["patcher"] = byte_bits(model, new), byte_bits(model.patcher, new)
    seen, asked = runs_of(training_texts(project, NEW)[:NGRAM_TEXTS]), runs_of([Text.of(each) for each in new])
    bits["ngram"] = -np.log2(chances(seen, asked))

    patches, tokens = positions(model.patcher, new), sum(len(answer) for _, answer in codec.examples(new))
    result: dict[str, Any] = {
        "format": FORMAT,
        "bytes": int(answer_bytes(new).sum()),
        "positions": patches,
        "base_positions": tokens,
        "position_cut": round(100 - 100 * patches / tokens, 2),
        "bits_per_byte": _per_byte(own, new),
        **{f"{rival}_bits_per_byte": _per_byte(each, new) for rival, each in bits.items()},
        "against_no_body": excess(own, bits["no_body"]),
        "known": {
            "bits_per_byte": _per_byte(byte_bits(model, known), known),
            "base_bits_per_byte": _per_byte(known_base, known),
        },
    }
    if task:
        before, model = _per_byte(byte_bits(model, task), task), load_adapter(layout.byte_adapter, base)
        result["task"] = {"bits_per_byte": _per_byte(byte_bits(model, task), task), "stage_b_bits_per_byte": before}
    write_json(layout.byte_report, result)


def _per_byte(bits: Floats, conversations: Sequence[Conversation]) -> float:
    return round(float(bits.sum() / answer_bytes(conversations).sum()), 4)
