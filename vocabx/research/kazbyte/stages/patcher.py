"""Train the small byte model, and fit its threshold on validation text."""

from vocabx.common.files import replacing
from vocabx.model.load import best_device, keep_freed_memory
from vocabx.research.kazbyte.folder import save_module
from vocabx.research.kazbyte.stages.inputs import KNOWN, NEW, resumable, training_texts, validation_texts
from vocabx.research.kazbyte.training import train_patcher
from vocabx.stages.project import Project


def run(project: Project) -> None:
    options = project.params.bytes
    new = training_texts(project, NEW)
    known = training_texts(project, KNOWN)
    validation = validation_texts(project)
    keep_freed_memory()
    with resumable(project, "patcher") as checkpoint:
        patcher = train_patcher(new, known, options, best_device(), checkpoint)
        patcher.fit_threshold(validation, options.patch_length, options.batch_bytes)
        with replacing(project.layout.patcher) as file:
            save_module(patcher, file)
