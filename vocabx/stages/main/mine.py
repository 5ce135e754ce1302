"""Training conversations to words and candidates."""

from vocabx.common.errors import VocabxError
from vocabx.common.files import replacing_folder
from vocabx.stages.project import Project
from vocabx.vocabulary.candidates.mine import write_mined


def run(project: Project) -> None:
    params = project.params
    min_records = params.select.min_records
    num_sources = project.learned.size("vouchers")
    if min_records > num_sources:
        sources = "users" if params.corpus.user_column else "requests"
        raise VocabxError(
            f"select.min_records is {min_records}, but fine-tuning sees only {num_sources} distinct {sources}, "
            "so no token could qualify; lower it, or add records"
        )
    with replacing_folder(project.layout.candidates) as folder:
        write_mined(project.base, project.learned, params.protection, params.mine, min_records, folder)
