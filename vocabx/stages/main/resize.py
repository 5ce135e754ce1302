"""The tokenizer and the base model, or the control if that is the teacher, to a model whose rows match."""

from vocabx.common.files import replacing_folder
from vocabx.config.layout import CONTROL
from vocabx.model.survey import read_survey
from vocabx.stages.project import Project
from vocabx.tokenizer.base import Base
from vocabx.training.resized import write_resized


def run(project: Project) -> None:
    # The control learns from no other labels.
    layout, seen = project.layout, None if project.params.distills else project.params.sample.finetune_records
    conversations = (record.conversation for record in project.learned.records("train", seen))
    start = Base(str(layout.models / CONTROL)) if project.params.distills else project.base
    with replacing_folder(layout.resized) as folder:
        sightings = read_survey(layout.probe)
        write_resized(start, layout.tokenizer, folder, project.params, conversations, sightings)
