"""When a new project learns from its baseline, and with what vocabulary."""

from vocabx.config.params import Params
from vocabx.config.sections.vocabulary import Select


def suits_a_teacher(params: Params) -> bool:
    """Only the default method prices risk, and only that of macros."""
    return params.select.method == "vocabx" and not params.select.subwords and params.finetune.mode != "rows"


def taught_vocabulary(records: int) -> dict[str, int]:
    """Each new token is one more thing to learn, so only the common ones are worth it."""
    return {"select.new_tokens": 200, "select.min_records": min(max(records // 75, Select().min_records), 32)}
