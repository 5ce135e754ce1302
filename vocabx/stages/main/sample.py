"""Logs to train, validation and test conversations."""

from pathlib import Path

from vocabx.common.files import replacing_folder
from vocabx.corpus.readers.logs import LogReader
from vocabx.corpus.shards import write_splits
from vocabx.stages.project import Project


def run(project: Project, *, test: Path | None = None) -> None:
    with replacing_folder(project.layout.splits) as folder:
        write_splits(LogReader(project.params.corpus, project.base.chat), test, project.params.sample, folder)
