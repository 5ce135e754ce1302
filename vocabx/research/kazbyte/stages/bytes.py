"""The byte adapter on held-out text, beside the base, a 7-gram, and itself without the body."""

from collections.abc import Sequence

import numpy as np

from vocabx.common.arrays import Floats
from vocabx.common.files import write_json
from vocabx.config.layout import BODY, NO_BODY
from vocabx.corpus.conversation import Conversation
from vocabx.evaluation.likelihood import answer_bits, answer_bytes, bits_per_byte, excess, per_byte
from vocabx.model.load import load_model
from vocabx.model.weights import weights_folder
from vocabx.research.kazbyte import ngram
from vocabx.research.kazbyte.folder import load_adapter
from vocabx.research.kazbyte.report import ByteReport
from vocabx.research.kazbyte.scores import byte_bits, count_patches
from vocabx.research.kazbyte.stages.inputs import KNOWN, NEW, TASK, held_out, training_texts
from vocabx.research.kazbyte.symbols import Text
from vocabx.stages.project import Project
from vocabx.tokenizer.codec import Codec
from vocabx.vocabulary.cost import percent_reduction

MAX_NGRAM_TEXTS = 200_000  # that it counts, which bounds its memory


def run(project: Project) -> None:
    layout = project.layout
    new = held_out(project, NEW)
    known = held_out(project, KNOWN)
    task = held_out(project, TASK) if project.params.bytes.task_corpus else []
    weights = weights_folder(project.params.model.name)
    codec = Codec(weights)

    # All share one body, so the order matters: loading stage B's adapter changes it.
    base = load_model(weights)
    base_bits = answer_bits(base, codec, new)
    known_base_bits_per_byte = bits_per_byte(base, codec, known)
    no_body_model = load_adapter(layout.stage_a / NO_BODY, base)
    with no_body_model.without_layers():
        no_body_bits = byte_bits(no_body_model, new)
    stage_a_bits = byte_bits(load_adapter(layout.stage_a / BODY, base), new)
    model = load_adapter(layout.stage_b, base)
    adapter_bits = byte_bits(model, new)
    patcher_bits = byte_bits(model.patcher, new)

    num_patches = count_patches(model.patcher, new)
    num_tokens = sum(len(answer) for _, answer in codec.examples(new))
    report = ByteReport(
        bytes=answer_bytes(new).sum(),
        positions=num_patches,
        base_positions=num_tokens,
        position_cut=percent_reduction(num_patches, num_tokens),
        bits_per_byte=per_byte(adapter_bits, new),
        base_bits_per_byte=per_byte(base_bits, new),
        no_body_bits_per_byte=per_byte(no_body_bits, new),
        stage_a_bits_per_byte=per_byte(stage_a_bits, new),
        patcher_bits_per_byte=per_byte(patcher_bits, new),
        ngram_bits_per_byte=per_byte(_ngram_bits(project, new), new),
        against_no_body=excess(adapter_bits, no_body_bits),
        against_patcher=excess(adapter_bits, patcher_bits),
        known={
            "bits_per_byte": per_byte(byte_bits(model, known), known),
            "base_bits_per_byte": known_base_bits_per_byte,
        },
    )
    if task:
        stage_b_bits = byte_bits(model, task)
        stage_c_bits = byte_bits(load_adapter(layout.byte_adapter, base), task)
        report.task = {
            "bits_per_byte": per_byte(stage_c_bits, task),
            "stage_b_bits_per_byte": per_byte(stage_b_bits, task),
        }
    write_json(layout.byte_report, report)


def _ngram_bits(project: Project, conversations: Sequence[Conversation]) -> Floats:
    """For each byte and end."""
    training = ngram.packed_ngrams(training_texts(project, NEW)[:MAX_NGRAM_TEXTS])
    queries = ngram.packed_ngrams([Text.of(conversation) for conversation in conversations])
    return -np.log2(ngram.probabilities(training, queries))
