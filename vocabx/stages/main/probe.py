"""The words and fragments that the base model rebuilds, if `select.method` asks for them."""

import sys

from vocabx.common.files import replacing_folder, write_json
from vocabx.corpus.privacy import Screen
from vocabx.stages.project import Project
from vocabx.vocabulary.lexicon import lexicon

MAX_RECORDS = 50_000  # enough to tell the commonest words


def run(project: Project) -> None:
    params, counts = project.params, {}
    with replacing_folder(project.layout.probe) as folder:
        if params.select.probes:
            from vocabx.model.controls import checked  # slow to import
            from vocabx.model.probe import prober_of
            from vocabx.model.survey import write_survey

            words = lexicon(project.base, project.splits.records("train", MAX_RECORDS), Screen.of(params.protect))
            prober, controls = checked(prober_of(project.base, params.probe), project.base, params.probe)
            print(
                f"Controls, on {'mapped' if controls.mapped else 'raw'} states: the model reads back "
                f"{controls.tokens_read} of {controls.tokens} tokens, rebuilds {controls.english_rebuilt} of "
                f"{controls.english} split English words, and {controls.english_mistaken} from another word's state."
            )
            if controls.failures:
                print(
                    f"warning: under the probe, {params.model.name} does not {', or '.join(controls.failures)}, so "
                    "what it finds means little. Take a larger model, or set select.method to vocabx.",
                    file=sys.stderr,
                )
            counts = write_survey(project.base, prober, words["text"], params.probe.words, folder)
            counts |= controls._asdict() | {"controls_passed": not controls.failures}
            print(
                f"The model rebuilds {counts['words_rebuilt']:,} of {counts['words']:,} words, and "
                f"{counts['fragments_rebuilt']:,} of their {counts['fragments']:,} fragments."
            )
        write_json(folder / "counts.json", counts)
