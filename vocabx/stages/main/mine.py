"""Training conversations to words and candidates."""

from vocabx.common.errors import VocabxError
from vocabx.common.files import replacing_folder
from vocabx.stages.project import Project
from vocabx.vocabulary.candidates.mine import write_mined


def run(project: Project) -> None:
    params, min_records = project.params, project.params.select.min_records
    if min_records > (vouchers := project.learned.size("vouchers")):
        raise VocabxError(
            f"select.min_records is {min_records}, but fine-tuning sees only {vouchers} distinct "
            f"{'users' if params.corpus.user_column else 'requests'}, so no token could qualify; lower it, or add "
            "records"
        )
    with replacing_folder(project.layout.candidates) as folder:
        write_mined(project.base, project.learned, params.protection, params.mine, min_records, folder)
