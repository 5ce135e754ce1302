"""Start a token from the hidden state in which the model has rebuilt it from its pieces.

Tokens2Words looks at the token alone. FragMend also looks at it as the end of longer prefixes of words. The state is
turned into rows by its layer's orthogonal maps. A token that no layer rebuilds starts at its pieces' mean.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import torch

from vocabx.config.sections.research import Probe
from vocabx.model.rows.mixtures import mean
from vocabx.model.rows.start import InitContext, Initialiser, Rows
from vocabx.research.fragmend.controls import run_controls
from vocabx.research.fragmend.items import Hit
from vocabx.research.fragmend.probe import Prober, Query
from vocabx.training.resized import INITS

PREFIXES_PER_TOKEN = 2
MAX_TOKENS_BEFORE = 4  # in such a prefix, counted in the new vocabulary


def all_inits(options: Probe, known_hits: Sequence[Hit] = ()) -> dict[str, Initialiser]:
    """The main path's values of `resize.init`, and these. What the probe stage has found is not asked again."""
    return INITS | {
        "tokens2words": partial(tokens2words, options=options, known_hits=known_hits),
        "fragmend": partial(fragmend, options=options, known_hits=known_hits),
    }


def tokens2words(context: InitContext, options: Probe, known_hits: Sequence[Hit]) -> Rows:
    prober = _prober(context, options)
    queries = _tokens_alone(context, prober)
    answered = {Query(hit.ids, (hit.text,)) for hit in known_hits}
    hits = [*known_hits, *prober.probe([query for query in queries if query not in answered])]
    wanted = set(queries)
    return _rows_from(context, prober, [hit for hit in hits if Query(hit.ids, (hit.text,)) in wanted])


def fragmend(context: InitContext, options: Probe, known_hits: Sequence[Hit]) -> Rows:
    prober = _prober(context, options)
    queries = [*_tokens_alone(context, prober), *_tokens_in_words(context, prober)]
    found_texts = {hit.text for hit in known_hits}
    hits = [*known_hits, *prober.probe([query for query in queries if query.texts[0] not in found_texts])]
    return _rows_from(context, prober, hits)


def _prober(context: InitContext, options: Probe) -> Prober:
    prober = Prober.of(context.base, context.model, options)
    return run_controls(prober, context.base, options).prober if options.mapped == "auto" else prober


def _tokens_alone(context: InitContext, prober: Prober) -> list[Query]:
    return [Query(tuple(pieces), (prober.bytes_of(pieces),)) for pieces in context.new_pieces]


def _tokens_in_words(context: InitContext, prober: Prober) -> Iterator[Query]:
    """Each new token at the end of the commonest prefixes of words that lead up to it."""
    token_bytes = [prober.bytes_of(pieces) for pieces in context.pieces]
    prefix_counts = defaultdict[int, Counter[tuple[int, ...]]](Counter)
    for ids in context.training_ids():
        word_start = 0
        for position, token in enumerate(ids):
            if _opens_word(token_bytes[token]):
                word_start = position
            elif len(context.pieces[token]) > 1 and 0 < position - word_start <= MAX_TOKENS_BEFORE:
                prefix_counts[token][tuple(ids[word_start : position + 1])] += 1
    for token, counts in prefix_counts.items():
        for prefix, _ in counts.most_common(PREFIXES_PER_TOKEN):
            base_ids = tuple(piece for prefix_token in prefix for piece in context.pieces[prefix_token])
            yield Query(base_ids, (token_bytes[token],))


def _opens_word(text: bytes) -> bool:
    return text[:1].isascii() and not text[:1].isalpha()


def _rows_from(context: InitContext, prober: Prober, hits: Sequence[Hit]) -> Rows:
    row_index_of = {prober.bytes_of(pieces): index for index, pieces in enumerate(context.new_pieces)}
    hits_by_row = defaultdict[int, list[Hit]](list)
    for hit in sorted(hits, key=lambda hit: hit.layer):
        index = row_index_of.get(hit.text)
        if index is not None and (context.options.reduce == "mean" or index not in hits_by_row):
            hits_by_row[index].append(hit)
    print(
        f"The model rebuilds {len(hits_by_row):,} of the {len(row_index_of):,} new tokens; "
        "the others start at the mean."
    )
    rows = mean(context)
    mapped = _mapped_rows(prober, [hit for row_hits in hits_by_row.values() for hit in row_hits])
    for index, row_hits in hits_by_row.items():
        candidates = list(islice(mapped, len(row_hits)))
        rows.input[index] = _mean_direction([candidate.input for candidate in candidates])
        rows.output[index] = _mean_direction([candidate.output for candidate in candidates])
    return rows


def _mapped_rows(prober: Prober, hits: Sequence[Hit]) -> Iterator[Rows]:
    """The input row and the output row that each hit gives."""
    layers = (hit.layer for hit in hits)
    for states in prober.states([hit.ids for hit in hits]):
        input_rows = prober.row_maps.input.apply(states).cpu()
        output_rows = prober.row_maps.output.apply(states).cpu()
        for index in range(len(states)):
            layer = next(layers)
            yield Rows(input_rows[index, layer], output_rows[index, layer])


def _mean_direction(rows: Sequence[torch.Tensor]) -> torch.Tensor:
    """As long as each of them."""
    return torch.nn.functional.normalize(torch.stack(list(rows)).mean(0), dim=0) * rows[0].norm()
