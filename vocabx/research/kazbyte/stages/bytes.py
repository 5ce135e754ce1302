"""The byte adapter on held-out text, beside the base, a 7-gram, and itself without the body."""

from typing import Any

import numpy as np

from vocabx.common.files import write_json
from vocabx.config.layout import BODY, NO_BODY
from vocabx.evaluation.likelihood import answer_bits, answer_bytes, bits_per_byte, excess, per_byte
from vocabx.model.load import load_model
from vocabx.model.weights import weights_folder
from vocabx.report.results import ByteReport
from vocabx.research.kazbyte.folder import load_adapter
from vocabx.research.kazbyte.ngram import chances, runs_of
from vocabx.research.kazbyte.scores import byte_bits, positions
from vocabx.research.kazbyte.stages.inputs import KNOWN, NEW, TASK, held_out, training_texts
from vocabx.research.kazbyte.symbols import Text
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec
from vocabx.vocabulary.cost import cut

NGRAM_TEXTS = 200_000  # the most windows that it counts, which bounds its memory


def run(project: Project) -> None:
    layout, name = project.layout, project.params.model.name
    new, known = held_out(project, NEW), held_out(project, KNOWN)
    task = held_out(project, TASK) if project.params.bytes.task_corpus else []

    # All share one body, so the order matters: stage B changes it.
    base, codec = load_model(weights := weights_folder(name)), Codec(weights)
    bits, known_base = {"base": answer_bits(base, codec, new)}, bits_per_byte(base, codec, known)
    with (model := load_adapter(layout.stage_a / NO_BODY, base)).first_layers(0):
        bits["no_body"] = byte_bits(model, new)
    bits["stage_a"] = byte_bits(load_adapter(layout.stage_a / BODY, base), new)
    model = load_adapter(layout.stage_b, base)
    own, bits["patcher"] = byte_bits(model, new), byte_bits(model.patcher, new)
    seen, asked = runs_of(training_texts(project, NEW)[:NGRAM_TEXTS]), runs_of([Text.of(each) for each in new])
    bits["ngram"] = -np.log2(chances(seen, asked))

    patches, tokens = positions(model.patcher, new), sum(len(answer) for _, answer in codec.examples(new))
    rivals: dict[str, Any] = {f"{rival}_bits_per_byte": per_byte(each, new) for rival, each in bits.items()}
    report = ByteReport(
        bytes=answer_bytes(new).sum(),
        positions=patches,
        base_positions=tokens,
        position_cut=cut(patches, tokens),
        bits_per_byte=per_byte(own, new),
        against_no_body=excess(own, bits["no_body"]),
        against_patcher=excess(own, bits["patcher"]),
        known={"bits_per_byte": per_byte(byte_bits(model, known), known), "base_bits_per_byte": known_base},
        **rivals,
    )
    if task:
        before, model = per_byte(byte_bits(model, task), task), load_adapter(layout.byte_adapter, base)
        report.task = {"bits_per_byte": per_byte(byte_bits(model, task), task), "stage_b_bits_per_byte": before}
    write_json(layout.byte_report, report)
