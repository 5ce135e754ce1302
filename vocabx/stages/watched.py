"""Which params each stage reads, and so is run again for. A section stands for all of its keys.

DVC can watch only keys that stand in params.yaml, so the fingerprint stage writes these values, defaults included, to
data/fingerprints/STAGE.json. It hashes the model's files too, which is why a stage need not watch `model.name`.
"""

from typing import Any

from vocabx.config.params import Params
from vocabx.config.settings import KEYS, SECTIONS, flattened

_SELECTION = ["select", "estimate", "prices", "protect", "finetune.objective", "serve.split", "serve.prefix_cache"]
_BYTE_TRAINING = ["bytes.text_megabytes", "bytes.batch_bytes", "bytes.max_epochs", "bytes.seed"]

WATCHED: dict[str, list[str]] = {
    "fingerprint": [],  # it always runs
    "sample": ["corpus", "sample"],
    "mine": ["mine", "protect", "select.min_records", "finetune.objective"],
    "count": [],
    "estimate": ["estimate", "select.min_records", "finetune.objective"],
    "probe": ["probe", "protect"],  # and, through probing.json, whether select.method asks for it
    "select": _SELECTION,
    "budgets": _SELECTION,
    "resize": ["resize", "probe", "finetune.objective", "sample.finetune_records"],
    "fine-tune": ["finetune", "sample.finetune_records", "model.served"],
    "fine-tune@adapted": ["distill", "promote.tolerance", "select.method"],  # if it is distilled
    "fine-tune@control": [],
    "teach": [
        "finetune.objective",
        "distill.records",
        "model.served",
        "serve.references",
        "serve.max_answer_tokens",
    ],
    "serve-benchmark": ["serve", "model.served"],
    "report": ["model", "protect", "promote", "prices", "serve", "select.new_tokens", "finetune.objective"],
    # The studies
    "load": ["load", "serve", "corpus.unanswered"],
    "inits": [
        *("inits", "corpus", "sample.seed", "protect", "mine", "estimate", "prices"),
        *("probe", "resize", "finetune"),
    ],
    "evaluate": ["evaluate", "serve.split"],
    "fidelity": [
        *("evaluate.varied_requests", "model.served", "serve.references"),
        *("serve.split", "serve.max_answer_tokens", "serve.batch_size"),
    ],
    # UBTree
    "regenerate": [
        *("draft.greedy_records", "draft.hot_records", "draft.temperature"),
        *("sample.finetune_records", "serve.max_answer_tokens", "serve.batch_size"),
    ],
    "proposer": [
        *("draft.block", "draft.layers", "draft.shortlist", "draft.proposer_steps"),
        *("draft.anchors", "draft.learning_rate", "draft.seed"),
    ],
    "selector": ["draft.candidates", "draft.selector_steps", "draft.anchors", "draft.learning_rate", "draft.seed"],
    "drafter": ["draft.candidates", "draft.width", "draft.nodes", "draft.fit_nodes"],
    "draft": ["draft.requests", "serve.split", "serve.max_answer_tokens"],
    # KazByte
    "byte-texts": [
        *("bytes.corpus", "bytes.known_corpus", "bytes.task_corpus"),
        *("corpus", "sample.seed", "sample.test_share"),
    ],
    "patcher": [
        *_BYTE_TRAINING,
        *("bytes.width", "bytes.layers", "bytes.fresh_share"),
        *("bytes.patch_length", "bytes.patcher_steps", "bytes.patcher_rate"),
    ],
    "stage-a": [
        *_BYTE_TRAINING,
        *("bytes.a_steps", "bytes.new_share", "bytes.learning_rate"),
    ],
    "stage-b": [*_BYTE_TRAINING, "bytes.b_steps", "bytes.body_rate"],
    "stage-c": [
        *_BYTE_TRAINING,
        *("model.name", "bytes.task_corpus", "bytes.c_steps", "bytes.learning_rate", "bytes.body_rate"),
    ],
    "bytes": ["bytes.text_megabytes", "bytes.scored_bytes", "serve.split"],
}


def watched_keys(stage: str) -> list[str]:
    return [key for key in KEYS if key in WATCHED[stage] or key.partition(".")[0] in WATCHED[stage]]


def watched_values(stage: str, params: Params) -> dict[str, Any]:
    if stage == "fine-tune@adapted" and not params.distills:
        return {}
    values = flattened(params, *SECTIONS)
    watched = {key: values[key] for key in watched_keys(stage)}
    # Several keys decide this. Watching each would mine again for every select.method.
    if stage in ("mine", "fine-tune@adapted"):
        watched["selects_on_ids"] = params.selects_on_ids
    return watched
