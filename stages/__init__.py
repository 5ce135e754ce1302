"""One module for each DVC stage. Run them as `python -m stages.NAME`, so that they import this checkout."""

from collections.abc import Callable

from vocabx.errors import plain_errors
from vocabx.layout import Layout
from vocabx.params import Params
from vocabx.settings import load_params


def run(stage: Callable[[Params, Layout], object]) -> None:
    layout = Layout()
    with plain_errors():
        stage(load_params(layout.params), layout)
