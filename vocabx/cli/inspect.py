"""`vocabx inspect`."""

import json
from typing import Annotated

from typer import Option

from vocabx.cli.options import Corpus, Model, Settings
from vocabx.config.settings import make_params, parse_settings
from vocabx.report import tables


def inspect(
    logs: Corpus,
    model: Model,
    records: Annotated[int, Option(min=0, metavar="N", help="How many examples to show.")] = 3,
    as_json: Annotated[bool, Option("--json", help="Print what was found as one JSON object.")] = False,
    settings: Settings = None,
) -> None:
    """Show what is understood of the logs, and the first examples just as the model will read and write them."""
    from vocabx.corpus.readers.logs import LogReader
    from vocabx.operating import inspection
    from vocabx.tokenizer.base import Base

    options = make_params(parse_settings(settings or ()) | {"corpus.path": str(logs)}).corpus
    base = Base(model)
    found = inspection.inspect(LogReader(options, base.chat), base, records)
    if as_json:
        print(json.dumps(found.model_dump()))
        return
    print(found.summary)
    for number, example in enumerate(found.examples, start=1):
        print(f"\n--- {number}. The model reads:\n{tables.printable(example.prompt)}")
        print(f"--- and writes:\n{tables.printable(example.answer + base.chat.end_token)}")
