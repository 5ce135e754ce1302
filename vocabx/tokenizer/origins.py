"""Trace each entry of an adapted vocabulary back to the base's."""

from tokenizers import Tokenizer

from vocabx.tokenizer.base import Base

BROKEN = "\ufffd"


def base_pieces(base: Base, adapted: Tokenizer) -> list[list[int]]:
    """For each id of `adapted`: the same token's base id, or those of its pieces; none for a byte the base lacks."""
    pieces = []
    for number in range(adapted.get_vocab_size()):
        token = adapted.id_to_token(number)
        if token in base.ids:
            ids = [base.ids[token]]
        elif BROKEN in (text := base.family.text_of(token)):  # part of a character
            ids = [piece.id for piece in base.tokenizer.model.tokenize(token)]
        else:
            ids = base.mid_text.encode(text, add_special_tokens=False).ids
        pieces.append([piece for piece in ids if piece < base.own_size])
    return pieces
