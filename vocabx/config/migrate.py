"""Bring the params of an earlier format to today's, by the tables below. Nothing here reads or writes a file.

Formats 1 to 5 wrote out every key, so a value that equals its format's default is not taken for a choice. A project
keeps what its user chose and how its logs are read, and otherwise takes up today's method.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

ByFormat = dict[int, dict[str, object]]  # a row holds for its format and the earlier ones, unless they have their own

# The value moves to the new key.
RENAMED = {"select.recut_cost": "estimate.recut_cost"}

# Each of these was a flag, `mine.words: true`, and is now an entry of mine.kinds.
MINE_FLAGS = ("words", "lines", "phrases", "sentences", "structures")

# The successor or the reason, which the user is told.
DROPPED = {f"mine.{kind}": "list the kinds of candidate in mine.kinds" for kind in MINE_FLAGS} | {
    "distill.varied_share": "a fixed share of the requests is varied anew in each epoch",
    "distill.renamed_share": "a fixed share of the requests is varied anew in each epoch",
    "distill.prefill_share": "a fixed share of the requests is varied anew in each epoch",
    "distill.label_weight": "the student learns from its baseline alone; for labels, set finetune.objective",
    "distill.keeps": "the student is taught for the temperature that the logs record, or for corpus.temperature",
    "distill.temperature": "softening the baseline's probabilities gained nothing",
    "distill.known_keys": "the student is taught the baseline's whole distribution",
    "distill.untie": "the student always has a head of its own, without which it keeps half as many answers",
    "distill.frozen_share": "every layer learns; to save memory, leave distill.mode at lora",
    "distill.new_row_rate": "it follows from the size of the model's embeddings",
    "distill.head_rate": "the head learns in whitened coordinates, in which one rate suits every model",
    "bytes.spelling": "it is always on, since without it the body added nothing",
    "bytes.warm_start": "it is always on, since a cold start did worse",
    "bytes.token_rows": "it did not help",
    "bytes.imitation_steps": "it did not help",
    "bytes.alignment": "it served a stage A that cannot learn a new script",
    "draft.lookup": "it is always on, since it won in every measurement",
    "estimate.reading": "to leave requests as they are, set select.write_only",
}

# Defaults that a project keeps, since they say how its logs are read or what kind of project it is.
KEPT_DEFAULTS: ByFormat = {
    1: {"corpus.turns": "last", "corpus.part_separator": ""},
    5: {
        "corpus.label": "class",
        "corpus.null_cells": "text",
        "finetune.objective": "labels",
        "select.new_tokens": 2000,
        "resize.init": "distill",
    },
}

# Defaults that belong to the method, and give way to today's.
METHOD_DEFAULTS: ByFormat = {
    2: {
        "distill.keeps": "sampled",
        "distill.temperature": 1.0,
        "distill.renamed_share": 0.0,
        "distill.frozen_share": None,
        "distill.learning_rate": 1e-4,
        "distill.new_row_rate": 3e-3,
        "distill.head_rate": None,
    },
    3: {
        "select.write_only": False,
        "prices.system": 1,
        "resize.row_multiple": 1,
        "distill.known_keys": False,
    },
    4: {
        "protect.decisions": "auto",
        "protect.copies": True,
        "mine.forks": False,
        "estimate.risk_weight": 0.0,
        "estimate.recurrence": False,
        "estimate.reading": False,
        "estimate.turnover": 0.0,
        "estimate.novelty": 0,
        "estimate.min_uses": None,
        "probe.mapped": True,
        "bytes.spelling": False,
        "bytes.fresh_share": 0.0,
        "bytes.patch_length": 6,
        "bytes.b_steps": 20,
    },
    5: {
        **{f"mine.{kind}": True for kind in MINE_FLAGS},
        "select.risk_weight": 20.0,
        "bytes.spelling": True,
        "bytes.warm_start": True,
        "bytes.token_rows": False,
        "bytes.imitation_steps": 0,
        "bytes.alignment": 0.0,
        "draft.lookup": True,
        "estimate.reading": True,
        "finetune.lora_rank": 16,
        "finetune.row_tokens": 640,
        "distill.records": None,
        "distill.varied_share": 0.1,
        "distill.renamed_share": 0.1,
        "distill.prefill_share": 0.1,
        "distill.label_weight": 0.5,
        "distill.keeps": "greedy",
        "distill.temperature": 2.0,
        "distill.known_keys": True,
        "distill.untie": True,
        "distill.epochs": 2,
        "distill.batch_size": 8,
        "distill.frozen_share": 0.0,
        "distill.learning_rate": 7e-5,
        "distill.new_row_rate": None,
        "distill.head_rate": 1e-3,
    },
}

# What `init` set in every project that distils, which gives way too. What it sized to the logs or the machine stays.
SET_BY_INIT: ByFormat = {5: {"select.new_tokens": 200, "resize.init": "ends"}}


@dataclass
class Migration:
    """The edits that params.yaml needs, by dotted key, and a line for the user on each that matters."""

    settings: dict[str, object] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def migrate(version: int, written: Mapping[str, object], defaults: Mapping[str, object]) -> Migration:
    """`written` is what a file of format `version` holds, and `defaults` are today's, both by dotted key."""
    migration = Migration(removed=[key for key in written if key in RENAMED or key in DROPPED])
    kept = rows_for(version, KEPT_DEFAULTS)
    method = rows_for(version, METHOD_DEFAULTS)
    before = {**kept, **method, **written}
    if before["finetune.objective"] == "distill":
        method |= rows_for(version, SET_BY_INIT)

    for key, value in before.items():
        is_outdated = key in method and value == method[key]
        new_key = RENAMED.get(key, key)
        if key in DROPPED:
            if not is_outdated:
                migration.notes.append(f"{key}, which was {_shown(value)}, is gone: {DROPPED[key]}")
            continue
        new_value = defaults[new_key] if is_outdated else value
        if new_value != value:
            migration.notes.append(f"{new_key} is now {_shown(new_value)}; {_shown(value)} was the default")
        elif new_key != key and key in written:
            migration.notes.append(f"{key} is now called {new_key}")
        # A key that was written stays so, since `dvc exp run -S` can set no other.
        if key in written:
            migration.settings.setdefault(new_key, new_value)
        if new_value != defaults.get(new_key):
            migration.settings[new_key] = new_value

    if before["resize.init"] == "focus":
        migration.settings["resize.init"] = "distill"
        migration.notes.append("resize.init is now distill; focus won no trial, and is gone")
    # A learning rate was for the weights that trained then.
    if migration.settings.get("distill.learning_rate") and before.get("finetune.mode", "full") == "full":
        migration.settings["distill.mode"] = "full"
        migration.notes.append("distill.mode is full, which your distill.learning_rate is for; the default is lora")
    if before["distill.keeps"] == "sampled" != method["distill.keeps"]:
        migration.settings["corpus.temperature"] = 1.0
        migration.notes.append("corpus.temperature is 1, since you kept sampled answers; set the one that you serve at")
    kinds = [kind for kind in MINE_FLAGS if before[f"mine.{kind}"]]
    if len(kinds) < len(MINE_FLAGS):
        migration.settings["mine.kinds"] = kinds
        migration.notes.append(f"mine.kinds is now {_shown(kinds)}")
    return migration


def successor_of(key: str) -> str | None:
    """What to tell a user who sets a key that is no more."""
    if key in RENAMED:
        return f"{key} is now called {RENAMED[key]}"
    if key in DROPPED:
        return f"{key} is gone: {DROPPED[key]}"
    return None


def rows_for(version: int, table: ByFormat) -> dict[str, object]:
    rows: dict[str, object] = {}
    for last_format in sorted(table, reverse=True):
        if last_format >= version:
            rows |= table[last_format]
    return rows


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
