"""The tokenizer and the base model, or the control if that is the teacher, to a model whose rows match."""

from collections.abc import Mapping

from vocabx.common.files import replacing_folder
from vocabx.config.layout import CONTROL
from vocabx.model.rows.start import Initialiser
from vocabx.stages.project import Project
from vocabx.tokenizer.base import Base
from vocabx.training.resized import INITS, write_resized


def run(project: Project, *, inits: Mapping[str, Initialiser] = INITS) -> None:
    params = project.params
    layout = project.layout
    if params.distills:
        start = Base(str(layout.models / CONTROL))
        max_records = None
    else:
        start = project.base
        max_records = params.sample.finetune_records  # no labels that the control does not learn from
    conversations = (record.conversation for record in project.learned.records("train", max_records))
    with replacing_folder(layout.resized) as folder:
        write_resized(start, layout.tokenizer, folder, params, conversations, inits=inits)
