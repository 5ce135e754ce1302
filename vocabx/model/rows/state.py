"""Start a token's input row as the hidden state that its pieces give after the first layer.

A state is many times the size of a row, and no use as an output row, so the model needs an untied head.
"""

import torch

from vocabx.model.hidden_states import embedding_scale, last_token_states
from vocabx.model.rows.mixtures import weighted
from vocabx.model.rows.start import InitContext, Rows


def state(context: InitContext) -> Rows:
    batches = last_token_states(context.model, context.start_id, context.new_pieces, depth=1)
    first_layer_states = torch.cat(list(batches))[:, 0]
    input_rows = first_layer_states.float().cpu() / embedding_scale(context.model)
    return context.averaged_if_tied(Rows(input_rows, weighted(context).output))
