"""`vocabx generate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vocabx import api
from vocabx.common.errors import VocabxError
from vocabx.config.layout import ADAPTED, Layout


def generate(
    prompt: Annotated[str, Argument(help="The request.")],
    model: Annotated[
        str | None, Option(metavar="NAME_OR_FOLDER", help="A model or a byte adapter. [default: models/adapted]")
    ] = None,
    drafter: Annotated[Path | None, Option(metavar="DIR", help="Its drafter, such as models/drafters/adapted.")] = None,
    system: Annotated[
        str | None, Option(metavar="TEXT", help="The system prompt. [default: in a project, that of its logs]")
    ] = None,
    plain: Annotated[bool, Option("--plain", help="Continue PROMPT as text, with no chat template.")] = False,
    max_tokens: Annotated[int, Option(metavar="N", help="Cut the answer off here.")] = api.MAX_TOKENS,
    temperature: Annotated[float, Option(metavar="T", help="0 is greedy.")] = 0.0,
    seed: Annotated[int, Option(metavar="N", help="For sampling.")] = 0,
) -> None:
    """Stream a model's answer to one request. A drafter makes the same answer come sooner."""
    from vocabx.corpus.splits import Splits

    layout = Layout()
    if model is None:
        adapted = layout.models / ADAPTED
        if not adapted.is_dir():
            raise VocabxError(f"there is no model at {adapted}; run `vocabx run fine-tune`, or give --model")
        model = str(adapted)
    if system is None and not plain:
        splits = layout.byte_texts / "task" if api.is_byte_adapter(Path(model)) else layout.splits
        system = Splits(splits).usual_system_prompt()
    pieces = api.generate(
        prompt,
        model=model,
        drafter=drafter,
        system=system,
        plain=plain,
        max_tokens=max_tokens,
        temperature=temperature,
        seed=seed,
    )
    for piece in pieces:
        print(piece, end="", flush=True)
    print()
