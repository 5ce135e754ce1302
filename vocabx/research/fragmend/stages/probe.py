"""The words and fragments that the base model rebuilds, if `select.method` asks for them."""

import sys
from itertools import islice
from pathlib import Path

from vocabx.common.files import replacing_folder, write_json
from vocabx.corpus.privacy import Screen
from vocabx.corpus.splits import records_of
from vocabx.research.fragmend.lexicon import count_words
from vocabx.stages.project import Project

MAX_RECORDS = 50_000  # enough to tell the commonest words


def run(project: Project) -> None:
    with replacing_folder(project.layout.probe) as folder:
        counts = _survey(project, folder) if project.params.select.probes else {}
        write_json(folder / "counts.json", counts)


def _survey(project: Project, folder: Path) -> dict[str, int]:
    # torch is slow to import, and most projects do not probe.
    from vocabx.model.load import load_model
    from vocabx.model.weights import weights_folder
    from vocabx.research.fragmend.controls import run_controls
    from vocabx.research.fragmend.probe import Prober
    from vocabx.research.fragmend.survey import write_survey

    params = project.params
    base = project.base
    in_counting_order = (record for shard in project.splits.shards("train") for record in records_of(shard))
    words = count_words(base, islice(in_counting_order, MAX_RECORDS), Screen.of(params.protect))
    model = load_model(weights_folder(base.name))
    prober, controls = run_controls(Prober.of(base, model, params.probe), base, params.probe)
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
    counts = write_survey(base, prober, words["text"], params.probe.words, folder)
    print(
        f"The model rebuilds {counts.words_rebuilt:,} of {counts.words:,} words, and "
        f"{counts.fragments_rebuilt:,} of their {counts.fragments:,} fragments."
    )
    return {**counts._asdict(), **controls._asdict(), "controls_passed": not controls.failures}
