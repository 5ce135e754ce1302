"""A project of format 2 keeps its recipe, and can take up the parts of today's."""

import shutil

from vocabx.config.layout import Layout
from vocabx.config.settings import changed, editing, load_params
from vocabx.operating.template import TEMPLATE, add_missing
from vocabx.stages.preflight import outgrown

DISTILL = {
    **{"records": None, "varied_share": 0.1, "prefill_share": 0.1, "label_weight": 0.5, "untie": True, "epochs": 2},
    **{"batch_size": 8, "learning_rate": 1e-4, "new_row_rate": 3e-3},
    **{"renamed_share": 0, "keeps": "sampled", "temperature": 1, "frozen_share": None, "head_rate": None},
    "known_keys": False,
}


def test_it_distils_as_it_did_and_its_teach_stage_is_told_of_a_new_param(tmp_path):
    layout = Layout(tmp_path)
    layout.params.write_text("format: 2\nfinetune: {objective: distill}")
    with editing(shutil.copyfile(Layout(TEMPLATE).pipeline, layout.pipeline)) as pipeline:
        pipeline["stages"]["teach"]["params"].remove("distill.renamed_share")
    params = load_params(layout.params)
    assert (params.distill.model_dump(), params.corpus.turns, outgrown(params, layout)) == (DISTILL, "all", False)
    assert (params.selection.write_only, params.prices.system, params.resize.row_multiple) == (False, 1, 1)
    assert (params.protect.copies, params.estimate.recurrence, params.estimate.reading) == (True, False, False)
    with editing(layout.pipeline) as pipeline:
        del pipeline["stages"]["probe"]
    assert not outgrown(params, layout)
    assert outgrown(renaming := changed(params, {"distill.renamed_share": 0.1}), layout)
    add_missing(layout, stages=True)
    assert not outgrown(renaming, layout)
