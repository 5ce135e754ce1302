"""The words and fragments that the base model rebuilds, if `select.method` asks for them."""

from vocabx.common.files import replacing_folder, write_json
from vocabx.corpus.privacy import Screen
from vocabx.stages.project import Project
from vocabx.vocabulary.lexicon import lexicon

MAX_RECORDS = 50_000  # enough to tell the commonest words


def run(project: Project) -> None:
    params, counts = project.params, {}
    with replacing_folder(project.layout.probe) as folder:
        if params.select.probes:
            from vocabx.model.probe import prober_of  # slow to import
            from vocabx.model.survey import write_survey

            words = lexicon(project.base, project.splits.records("train", MAX_RECORDS), Screen.of(params.protect))
            prober = prober_of(project.base, params.probe)
            counts = write_survey(project.base, prober, words["text"], params.probe.words, folder)
            print(
                f"The model rebuilds {counts['words_rebuilt']:,} of {counts['words']:,} words, and "
                f"{counts['fragments_rebuilt']:,} of their {counts['fragments']:,} fragments."
            )
        write_json(folder / "counts.json", counts)
