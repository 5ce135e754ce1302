"""Logs to train, validation and test conversations."""

from pathlib import Path

from vocabx.common.files import read_json, replacing_folder, scratch_in
from vocabx.corpus.readers.logs import LogReader
from vocabx.corpus.readers.paths import LogFiles, log_files
from vocabx.corpus.readers.snapshot import as_they_were, digests_of, sizes_of
from vocabx.corpus.shards import write_splits
from vocabx.stages.project import Project


def run(project: Project, *, test: Path | None = None) -> None:
    """The result is cached under the hash that the fingerprint stage took, so it must hold just those logs."""
    layout = project.layout
    corpus = Path(project.params.corpus.path).expanduser()
    files = log_files(corpus)
    if not layout.log_sizes.is_file():
        _write(project, files, test)
        return
    sizes = read_json(layout.log_sizes)
    hashed = read_json(layout.fingerprints / "logs.json")
    if sizes_of(files) == sizes:
        _write(project, files, test)
        if digests_of(sizes_of(files)) == hashed:
            return
    with scratch_in(layout.splits.parent) as scratch:
        files = as_they_were(sizes, Path(scratch))
        if digests_of(sizes_of(files)) != hashed:
            raise OSError(f"{corpus} was rewritten during the run; run again")
        _write(project, files, test)


def _write(project: Project, files: LogFiles, test: Path | None) -> None:
    reader = LogReader(project.params.corpus, project.base.chat)
    with replacing_folder(project.layout.splits) as folder:
        write_splits(reader, test, project.params.sample, folder, reader.sifted(files))
