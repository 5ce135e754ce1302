"""Any model as one kind of folder: whole, with its weights in safetensors files."""

from pathlib import Path

from vocabx.common.errors import VocabxError
from vocabx.common.files import replacing_folder
from vocabx.common.hub import (
    DESCRIPTION_FILES,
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

CAUSE_CHARACTERS = 400


def weights_folder(name: str) -> Path:
    """An adapter is merged into its base, and pickled weights are converted, once, into Hugging Face's asset cache."""
    source = source_of(name, weights=True)
    described = model_folder(name)
    base = base_of(source)
    whole = weights_folder(base) if base else source
    if not (whole / "config.json").is_file() or not files_in(whole, [WEIGHT_FILES[0], PICKLED_FILES[0]]):
        raise VocabxError(f"the model {name} has no config.json and model.safetensors; name one with its weights")
    if not base and files_in(source, WEIGHT_FILES[:1]):
        return source
    folder = cached_for(source, whole) / "checked-weights"
    if not folder.is_dir():
        with replacing_folder(folder) as temporary:
            _write_whole(whole, source if base else None, described, temporary)
            copy_files(whole, PROCESSOR_FILES, temporary)
    return folder


def _write_whole(base: Path, adapter: Path | None, described: Path, folder: Path) -> None:
    from vocabx.model.classes import load_whole  # these are slow to import
    from vocabx.model.load import save_weights
    from vocabx.model.merge import merged_model

    try:
        model = merged_model(base, adapter, described) if adapter else load_whole(base)
    except VocabxError:
        raise
    except Exception as error:  # pickle, torch and peft each have types of their own
        cause = " ".join(str(error).split())[:CAUSE_CHARACTERS]
        raise VocabxError(f"{adapter or base} cannot be made a whole model ({cause}); name a merged one") from None
    copy_files(described, DESCRIPTION_FILES, folder)
    save_weights(model, folder)
