"""Split the byte adapter's corpora, as sample does."""

from vocabx.common.errors import VocabxError
from vocabx.common.files import replacing_folder
from vocabx.config.sections.corpus import Corpus, Sample
from vocabx.corpus.readers.logs import LogReader, first_records
from vocabx.corpus.shards import write_splits
from vocabx.stages.project import Project

VALIDATION_SHARE = 0.03


def run(project: Project) -> None:
    params = project.params
    options = params.bytes
    if options.known_corpus is None:
        raise VocabxError("bytes.known_corpus is not set; name some text in a language that the model knows")
    sample = Sample(seed=params.sample.seed, test_share=params.sample.test_share, validation_share=VALIDATION_SHARE)
    corpora = {"new": options.corpus or params.corpus.path, "known": options.known_corpus, "task": options.task_corpus}
    with replacing_folder(project.layout.byte_texts) as folder:
        for name, path in corpora.items():
            (folder / name).mkdir()
            if path:
                reader = LogReader(_reading_options(path, params.corpus), project.base.chat)
                write_splits(reader, None, sample, folder / name)


def _reading_options(path: str, project_options: Corpus) -> Corpus:
    """The project's column names are for its own logs, and for records of no known form."""
    default_options = Corpus(path=path, skip_share=project_options.skip_share)
    try:
        first_records(default_options, 1)
    except VocabxError:
        return project_options.model_copy(update={"path": path, "user_column": None})
    return project_options if path == project_options.path else default_options
