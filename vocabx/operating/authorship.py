"""Did the model write the logged answers? That tells whether `init` was given the right one of its two flags."""

from pathlib import Path

from vocabx.common.hub import WEIGHT_FILES, model_folder
from vocabx.config.params import Params
from vocabx.corpus.excerpts import first_bytes
from vocabx.corpus.readers.logs import first_records
from vocabx.model.weights import weights_folder
from vocabx.tokenizer.codec import Codec

RECORDS, READ_BYTES = 24, 6000
# Shares of the answers' tokens that are the model's own first choice. One that sampled them stays between the two.
STRANGER, AUTHOR = 0.7, 0.95


def other_flag(params: Params, project: Path) -> str | None:
    """A hub model is not fetched for this unless it is said to be served."""
    folder = (weights_folder if params.model.served else model_folder)(params.model.name)
    corpus = params.corpus.model_copy(update={"path": str(project / params.corpus.path)})
    codec = Codec(folder)
    logged = first_records(corpus, RECORDS, codec.chat)
    requests = first_bytes((record for record in logged if record.context and record.answer), READ_BYTES)
    if not requests or not any(folder.glob(WEIGHT_FILES[0])):
        return None
    share = _first_choices(folder, codec.examples(requests))
    found = f"{share:.0%} of the tokens in the first logged answers are this model's own first choice"
    if params.model.served and share < STRANGER:
        return f"only {found}. If it has yet to learn the task, start again with --model."
    if not params.model.served and share >= AUTHOR:
        return f"{found}. If it is the one that you serve, start again with --served, which keeps its answers."
    return None


def _first_choices(folder: Path, pairs: list[tuple[list[int], list[int]]]) -> float:
    from vocabx.model.load import load_model  # slow to import
    from vocabx.training.loss import answer_logits
    from vocabx.training.packing import Example, pack

    model = load_model(folder)
    rows = list(pack([Example(*pair) for pair in pairs], 1))
    first = sum(int((answer_logits(model, row).argmax(-1).cpu() == row.labels).sum()) for row in rows)
    return first / sum(len(row.labels) for row in rows)
