"""Read a token as the state that its pieces give after the first layer, just as the probe shows a state to the model.

A state is many times the size of a row, and no use as an output row, so the model needs a head of its own.
"""

from dataclasses import replace

import torch

from vocabx.model.rows.mixtures import weighted
from vocabx.model.rows.start import Rows, Start


def state(start: Start) -> Rows:
    prober = replace(start.prober, depth=1)
    states = torch.cat(list(prober.states([start.pieces[number] for number in start.new_ids])))
    scale = float(getattr(prober.model.get_input_embeddings(), "embed_scale", 1))
    return start.rows(states[:, 0].float().cpu() / scale, weighted(start).output)
