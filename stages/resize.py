"""The tokenizer and the base model to a model whose rows match."""

from stages import run
from vocabx.files import replacing_folder
from vocabx.layout import Layout
from vocabx.model.resize import write_resized
from vocabx.params import Params


def resize(params: Params, layout: Layout) -> None:
    with replacing_folder(layout.resized) as folder:
        write_resized(params.model.name, layout.tokenizer, folder)


if __name__ == "__main__":
    run(resize)
