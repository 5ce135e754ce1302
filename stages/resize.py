"""The tokenizer and the base model to a model whose rows match."""

from stages import run
from vocabx.files import replacing_folder, write_files
from vocabx.hub import model_folder
from vocabx.layout import Layout
from vocabx.model.resize import resize_model
from vocabx.params import Params
from vocabx.vocabulary.base import Base, load_tokenizer
from vocabx.vocabulary.origins import base_pieces


def resize(params: Params, layout: Layout) -> None:
    weights = model_folder(params.model.name, weights=True)
    base, tokenizer = Base(params.model.name), load_tokenizer(layout.tokenizer)
    own = base.tokenizer.get_vocab()
    new_ids = {own[token]: number for token, number in tokenizer.get_vocab().items() if token in own}
    with replacing_folder(layout.resized) as folder:
        resize_model(weights, base_pieces(base, tokenizer), new_ids, folder)
        write_files(layout.tokenizer.iterdir(), folder)


if __name__ == "__main__":
    run(resize)
