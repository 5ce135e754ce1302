"""When a new project learns from its baseline, and with what vocabulary."""

from vocabx.config.params import Params
from vocabx.config.sections.vocabulary import Select

RECORDS_PER_USE = 75  # a new token must stand in one record of so many
MAX_MIN_RECORDS = 32  # which is enough to learn it, however large the logs


def suits_a_teacher(params: Params) -> bool:
    """Only the default method prices risk, and only that of macros."""
    return params.select.method == "vocabx" and not params.select.subwords and params.finetune.mode != "rows"


def taught_vocabulary(records: int) -> dict[str, int]:
    """Each new token is one more thing to learn, so only the common ones are worth it."""
    default = Select()
    min_records = min(max(records // RECORDS_PER_USE, default.min_records), MAX_MIN_RECORDS)
    return {"select.new_tokens": default.new_tokens, "select.min_records": min_records}
