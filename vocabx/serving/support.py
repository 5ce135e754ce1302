"""Which engines run a model as transformers does, and why the others do not."""

import sys
from pathlib import Path
from typing import Any

from transformers import AutoConfig

from vocabx.common.errors import VocabxError
from vocabx.serving.gguf.architectures import obstacle

LLAMA_CPP = "llama.cpp"
OLLAMA = "Ollama"
VLLM = "vLLM"
SGLANG = "SGLang"
# By the text model's type: the engines whose code for it has no head apart from the embedding.
ALWAYS_TIED_IN = {
    "gemma2": (LLAMA_CPP, VLLM, SGLANG),
    "gemma3_text": (SGLANG,),
    "lfm2": (VLLM,),
    "lfm2_moe": (VLLM,),
}
ENGINE_NAMES = {"llama.cpp": LLAMA_CPP, "vllm": VLLM}  # by the value of serve.engine
KEEP_TIED = "to keep the head tied, set finetune.objective to labels and leave resize.untie off"


def engine_faults(config: Any, *, untied: bool = False) -> dict[str, str]:
    """By engine, for those that cannot serve the model. `untied`: it is going to get a head of its own."""
    text_config = config.get_text_config()
    faults = {}
    unwritable = obstacle(config)
    if unwritable:
        faults[LLAMA_CPP] = f"it has {unwritable}, for which vocabx writes no GGUF file"
    if untied or not getattr(text_config, "tie_word_embeddings", False):
        for engine in ALWAYS_TIED_IN.get(text_config.model_type, ()):
            faults[engine] = f"it has a head of its own, which {engine} ignores or refuses in {text_config.model_type}"
    return faults


def working_engines(faults: dict[str, str]) -> str:
    return " or ".join(engine for engine in (LLAMA_CPP, VLLM) if engine not in faults) or "transformers"


def require_servable(folder: Path, name: str, engine: str, *, untied: bool = False) -> None:
    """`engine` is a value of serve.engine. If no stock server would do, it warns, whichever that is."""
    faults = engine_faults(AutoConfig.from_pretrained(folder), untied=untied)
    remedy = f"serve it with {working_engines(faults)}" + (f", or {KEEP_TIED}" if untied else "")
    fault = faults.get(ENGINE_NAMES.get(engine, engine))
    if fault:
        raise VocabxError(f"{ENGINE_NAMES[engine]} cannot serve {name}: {fault}; {remedy}")
    if LLAMA_CPP in faults and VLLM in faults:
        print(f"warning: neither llama.cpp nor vLLM can serve {name}: {faults[VLLM]}; {remedy}", file=sys.stderr)
