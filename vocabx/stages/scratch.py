"""The stages before select, run in a scratch folder and without DVC."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from vocabx.common.errors import VocabxError
from vocabx.common.files import Location, write_files
from vocabx.config.layout import ITEMS, Layout
from vocabx.config.params import FROM_LABELS
from vocabx.config.settings import make_params
from vocabx.stages.main import count, estimate, mine, sample
from vocabx.stages.preflight import check
from vocabx.stages.project import Project


@contextmanager
def counted(
    corpus: Location,
    model: Location,
    test: Location | None,
    settings: Mapping[str, object],
    probe: Location | None = None,
) -> Iterator[Project]:
    """A project whose candidates are mined, counted and estimated. It has no teacher, so it starts from labels."""
    params = make_params({**FROM_LABELS, **settings, "corpus.path": os.fspath(corpus), "model.name": os.fspath(model)})
    if params.distills:
        raise VocabxError("finetune.objective distill needs the baseline's answers; use `vocabx run` in a project")
    if params.select.probes and probe is None:
        raise VocabxError(
            f"select.method {params.select.method} needs the table that the probe stage writes from the model's "
            "weights; use `vocabx run` in a project, or give --probe that project's data/probe"
        )
    table = None if probe is None else Path(probe).expanduser() / ITEMS
    if table and not table.is_file():
        raise VocabxError(f"there is no {table}; run `vocabx run probe --set select.method=fragmend` in that project")
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        project = Project(params, Layout(Path(scratch)))
        project.base = check(params)
        write_files([table] if table else [], project.layout.probe)
        sample.run(project, test=None if test is None else Path(test).expanduser())
        for stage in (mine, count, estimate):
            stage.run(project)
        yield project
