"""Train one side: `adapted` from the resized model, or `control` from the base, with one recipe."""

import sys

from stages import run
from vocabx.corpus.splits import Splits
from vocabx.files import replacing_folder
from vocabx.hub import model_folder
from vocabx.layout import Layout
from vocabx.model.codec import Codec
from vocabx.model.finetune import step_count, train
from vocabx.model.loading import load_model, save_model
from vocabx.model.packing import Example
from vocabx.params import Params
from vocabx.progress import tracked
from vocabx.vocabulary.base import load_tokenizer


def fine_tune(params: Params, layout: Layout) -> None:
    side = sys.argv[1]
    start = layout.resized if side == "adapted" else model_folder(params.model.name, weights=True)
    codec = Codec(start)
    records = Splits(layout.splits).records("train", params.sample.finetune_records)
    examples = [Example(*pair) for pair in codec.examples([record.conversation for record in records])]
    model = load_model(start, training=True)
    known = load_tokenizer(model_folder(params.model.name)).get_vocab()
    new_ids = sorted(number for token, number in codec.tokenizer.get_vocab().items() if token not in known)
    steps = train(model, examples, new_ids, params.finetune)
    losses = list(tracked(steps, f"fine-tuning {side}", step_count(len(examples), params.finetune)))
    last = losses[-max(1, len(losses) // 10) :]
    print(f"{side}: loss per answer {sum(last) / len(last):.2f} over the last tenth of the steps")
    with replacing_folder(layout.models / side) as folder:
        save_model(model, start, codec.end_id, folder)


if __name__ == "__main__":
    run(fine_tune)
