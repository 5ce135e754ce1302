"""KazByte as proposed, and with each aid, on validation text, in a project whose `patcher` stage has run."""

import argparse
import time
from pathlib import Path

import polars as pl

from benchmarks.cells import print_table
from vocabx.config.layout import Layout
from vocabx.config.settings import load_params, parse_settings
from vocabx.evaluation.likelihood import answer_bytes
from vocabx.model.load import load_model
from vocabx.model.weights import weights_folder
from vocabx.research.kazbyte.base_tokens import BaseTokens
from vocabx.research.kazbyte.folder import load_patcher
from vocabx.research.kazbyte.scores import byte_bits
from vocabx.research.kazbyte.stages.inputs import KNOWN, NEW, held_out, training_texts
from vocabx.research.kazbyte.training import new_model, stage_a, stage_b
from vocabx.stages.project import Project

PLAIN = {"new_share": 0.9, "warm_start": False, "token_rows": False, "imitation_steps": 0, "alignment": 0.0}
BOLMO = {"token_rows": True, "imitation_steps": 20}
RECIPES = {
    "as-written": PLAIN | {"new_share": 0.0, "alignment": 1.0},
    "mixed": PLAIN,
    "mixed-bolmo": PLAIN | BOLMO,
    "warm": PLAIN | {"warm_start": True},
    "warm-rows": PLAIN | {"warm_start": True, "token_rows": True},
    "warm-bolmo": PLAIN | BOLMO | {"warm_start": True},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, metavar="PROJECT")
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    layout = Layout(arguments.project)
    project = Project(load_params(layout.params, parse_settings(arguments.set)), layout)
    new = training_texts(project, NEW)
    known = training_texts(project, KNOWN)
    validation = held_out(project, NEW, "validation")
    validation_bytes = answer_bytes(validation).sum()
    base_tokens = BaseTokens(project.base)
    rows = []
    for name in arguments.recipes:
        options = project.params.bytes.model_copy(update=RECIPES[name])
        started = time.perf_counter()
        base = load_model(weights_folder(project.params.model.name))
        patcher = load_patcher(layout.patcher, options.width, options.layers, base.device, whole_words=options.spelling)
        model = new_model(patcher, base, base_tokens, options)
        stage_a(model, new, known, options)
        row = {"recipe": name, "after A": f"{byte_bits(model, validation).sum() / validation_bytes:.3f}"}
        stage_b(model, new, options)
        row |= {"after B": f"{byte_bits(model, validation).sum() / validation_bytes:.3f}"}
        rows.append(row | {"seconds": round(time.perf_counter() - started)})
        print(rows[-1], flush=True)
    print_table(pl.DataFrame(rows))


if __name__ == "__main__":
    main()
