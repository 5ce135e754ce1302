"""The tokenizer and the base model to a model whose rows match."""

from vocabx.files import replacing_folder
from vocabx.model.adapting import write_resized
from vocabx.stages.project import Project


def run(project: Project) -> None:
    layout = project.layout
    conversations = (record.conversation for record in project.splits.records("train"))
    with replacing_folder(layout.resized) as folder:
        write_resized(project.base, layout.tokenizer, folder, project.params.resize, conversations)
