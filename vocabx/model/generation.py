"""A trained model's generation_config.json, which says how it was taught and judged, and so how to serve it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from vocabx.common.files import read_json, write_json

GENERATION_CONFIG = "generation_config.json"
# Marks a temperature as ours. A folder without it holds its base's settings, and was judged greedy.
JUDGED_TEMPERATURE = "vocabx_temperature"
KEPT_KEYS = ("bos_token_id", "pad_token_id")


def write_generation_config(folder: Path, eos_token_ids: Iterable[int], temperature: float) -> None:
    """Of the file that is there, only ids are kept: its penalties and cut-offs had no part in teaching or judging."""
    inherited = _read(folder)
    config = {key: inherited[key] for key in KEPT_KEYS if key in inherited}
    config["eos_token_id"] = sorted(eos_token_ids)
    # vLLM and SGLang ignore do_sample, so greedy decoding needs the temperature too.
    config |= {"do_sample": temperature > 0, "temperature": temperature, JUDGED_TEMPERATURE: temperature}
    if temperature > 0:
        config["top_k"] = 0  # transformers would take 50
    write_json(folder / GENERATION_CONFIG, config)


def judged_temperature(folder: Path) -> float:
    return float(_read(folder).get(JUDGED_TEMPERATURE, 0.0))


def _read(folder: Path) -> dict[str, Any]:
    file = folder / GENERATION_CONFIG
    return read_json(file) if file.is_file() else {}
