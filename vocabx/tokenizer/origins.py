"""Trace each entry of an adapted vocabulary back to the base's."""

from tokenizers import Tokenizer

from vocabx.tokenizer.base import Base

REPLACEMENT_CHARACTER = "\ufffd"


def base_pieces(base: Base, adapted: Tokenizer) -> list[list[int]]:
    """For each id of `adapted`: the same token's base id, or those of its pieces; none for a byte the base lacks."""
    pieces = []
    for token_id in range(adapted.get_vocab_size()):
        base_ids = _base_ids(base, adapted.id_to_token(token_id))
        pieces.append([base_id for base_id in base_ids if base_id < base.own_size])
    return pieces


def _base_ids(base: Base, token: str) -> list[int]:
    if token in base.ids:
        return [base.ids[token]]
    text = base.family.text_of(token)
    if REPLACEMENT_CHARACTER in text:  # the token holds part of a character, so only the BPE model can split it
        return [piece.id for piece in base.tokenizer.model.tokenize(token)]
    return list(base.mid_text.encode(text, add_special_tokens=False).ids)
