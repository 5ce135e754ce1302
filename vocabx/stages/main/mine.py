"""Training conversations to words and candidates, or the teacher's answers to pieces that a macro may hold."""

from vocabx.common.errors import VocabxError
from vocabx.common.files import replacing_folder
from vocabx.corpus.taught import TeacherDataset
from vocabx.distill.runs import PIECES_FILE, mine_pieces
from vocabx.stages.project import Project
from vocabx.vocabulary.candidates.mine import write_findings, write_mined


def run(project: Project) -> None:
    params = project.params
    min_records = params.select.min_records
    num_sources = project.learned.size("sources")
    if min_records > num_sources:
        raise VocabxError(
            f"select.min_records is {min_records}, but fine-tuning sees only {num_sources} distinct users or requests, "
            "so no token could qualify; lower it, or add records"
        )
    with replacing_folder(project.layout.candidates) as folder:
        if params.selects_on_ids:
            dataset = TeacherDataset(project.layout.taught)
            splitter = write_findings(project.base, dataset, params.protection, folder)
            mine_pieces(project.base, dataset, splitter).write_parquet(folder / PIECES_FILE)
        else:
            write_mined(project.base, project.learned, params.protection, params.mine, min_records, folder)
