"""Any model as one kind of folder: whole, with its weights in safetensors files."""

from pathlib import Path

from vocabx.common.errors import VocabxError
from vocabx.common.files import replacing_folder
from vocabx.common.hub import (
    DESCRIPTION_FILES,
    INDEXED_BY_TOKEN,
    PICKLED_FILES,
    PROCESSOR_FILES,
    WEIGHT_FILES,
    base_of,
    cached_for,
    copy_files,
    files_in,
    model_folder,
    source_of,
)


def weights_folder(name: str) -> Path:
    """An adapter is merged into its base, and pickled weights are converted, once, into Hugging Face's asset cache."""
    described, source = model_folder(name), source_of(name, weights=True)
    whole = weights_folder(base) if (base := base_of(source)) else source
    if not (whole / "config.json").is_file() or not files_in(whole, [WEIGHT_FILES[0], PICKLED_FILES[0]]):
        raise VocabxError(f"the model {name} has no config.json and model.safetensors; name one with its weights")
    if not base and files_in(source, WEIGHT_FILES[:1]):
        return source
    if not (folder := cached_for(source, whole) / "weights").is_dir():
        with replacing_folder(folder) as temporary:
            _write_whole(whole, source if base else None, described, temporary)
            copy_files(whole, PROCESSOR_FILES, temporary)
    return folder


def _write_whole(base: Path, adapter: Path | None, described: Path, folder: Path) -> None:
    import peft  # slow to import
    import torch
    from transformers import AutoModelForCausalLM

    from vocabx.model.load import save_weights

    try:
        model = AutoModelForCausalLM.from_pretrained(base, dtype="auto")
        saved_as = model.dtype
        if adapter:
            tensors = peft.load_peft_weights(str(adapter), device="cpu")
            tables = (own for key, own in tensors.items() if INDEXED_BY_TOKEN.search(key) and key.endswith("weight"))
            if (rows := max(map(len, tables), default=0)) > len(model.get_input_embeddings().weight):
                model.resize_token_embeddings(rows, mean_resizing=False)  # its training added tokens
            model = peft.PeftModel.from_pretrained(model.to(torch.float32), adapter).merge_and_unload()
    except Exception as error:  # pickle, torch and peft each have types of their own
        cause = str(error).strip().partition("\n")[0]
        raise VocabxError(f"{adapter or base} cannot be made a whole model ({cause}); name a merged one") from None
    copy_files(described, DESCRIPTION_FILES, folder)
    save_weights(model.to(saved_as), folder)
