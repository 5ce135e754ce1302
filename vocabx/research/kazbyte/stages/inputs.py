"""What the byte stages share: their texts, and a place to resume from."""

from contextlib import AbstractContextManager
from pathlib import Path

from vocabx.common.errors import VocabxError
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.excerpts import as_plain_text, first_bytes
from vocabx.corpus.splits import Splits
from vocabx.research.kazbyte.symbols import Text
from vocabx.stages.project import Project
from vocabx.training.checkpoint import Checkpoint, resuming

NEW = "new"
KNOWN = "known"
TASK = "task"
VALIDATION_BYTES = 200_000


def held_out(project: Project, corpus: str, split: str | None = None) -> list[Conversation]:
    return _read(project, corpus, split or project.params.serve.split, project.params.bytes.scored_bytes)


def validation_texts(project: Project) -> list[Text]:
    return [Text.of(conversation) for conversation in _read(project, NEW, "validation", VALIDATION_BYTES)]


def training_texts(project: Project, corpus: str) -> list[Text]:
    max_bytes = int(project.params.bytes.text_megabytes * 2**20)
    return [Text.of(conversation) for conversation in _read(project, corpus, "train", max_bytes)]


def _read(project: Project, corpus: str, split: str, max_bytes: int) -> list[Conversation]:
    """A task keeps its requests and answers. Of a language, every turn is plain text, cut into windows."""
    conversations = Splits(project.layout.byte_texts / corpus).conversations(split)
    taken = first_bytes(conversations if corpus == TASK else as_plain_text(conversations), max_bytes)
    if not any(conversation.answer for conversation in taken):
        raise VocabxError(f"the {split} records of the {corpus} corpus hold no text; add some")
    return taken


def resumable(project: Project, stage: str, *inputs: Path, variant: str = "") -> AbstractContextManager[Checkpoint]:
    """A checkpoint is taken up only if the texts, the `inputs`, the stage's code and the base are as they were."""
    layout = project.layout
    fingerprints = [*layout.fingerprints.glob(f"{stage}.json"), *layout.fingerprints.glob("weights.json")]
    files = [*layout.byte_texts.glob("*/*"), *inputs, *fingerprints]
    return resuming(layout, stage + variant, sorted(files), project.params.bytes)
