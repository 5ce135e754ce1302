"""The model that trains, with the teacher beside it.

The teacher's states are computed anew for each batch. Stored, they would take 5 kB a token at 4B, which is 123 GB for
100,000 answers of 240 tokens, and a varied request would have none.
"""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import nn
from transformers import PreTrainedModel

from vocabx.distill.align import TokenAligner
from vocabx.distill.head import MacroHead
from vocabx.model.load import layers_of, mask_for, mixed_precision
from vocabx.training.body import BodyConfig
from vocabx.training.packing import PackedBatch
from vocabx.training.trainable import adapters_off, trainable_body, trainable_embeddings


@dataclass
class Student:
    model: PreTrainedModel
    head: MacroHead
    body_weights: list[nn.Parameter]
    macro_embeddings: nn.ParameterList
    teacher_copy: nn.Module | None  # None if the teacher is the same weights with the adapter off

    def states(self, batch: PackedBatch) -> torch.Tensor:
        """The last hidden state before each token of the answers."""
        return self._states(self.model.get_decoder(), batch)

    @torch.no_grad()
    def teacher_states(self, batch: PackedBatch) -> torch.Tensor:
        if self.teacher_copy is not None:
            return self._states(self.teacher_copy, batch)
        with adapters_off(self.model):
            return self.states(batch)

    def _states(self, decoder: nn.Module, batch: PackedBatch) -> torch.Tensor:
        mask = mask_for(self.model, batch.attention_mask)
        with mixed_precision(self.model.device):
            output = decoder(batch.input_ids, position_ids=batch.position_ids, attention_mask=mask, use_cache=False)
        return output.last_hidden_state[0, batch.label_positions]


@contextmanager
def student_of(model: PreTrainedModel, aligner: TokenAligner, config: BodyConfig, *, alone: bool) -> Iterator[Student]:
    """`model` is the teacher with rows for the macros. Afterwards it is an ordinary model, with all that it learned."""
    model.eval()  # dropout would only blur the match with the teacher
    for layer in layers_of(model):
        layer.training = True  # which is all that gradient checkpointing asks for
    teacher_copy = copy.deepcopy(model.get_decoder()) if config.mode == "full" else None
    head = MacroHead(model, aligner)
    with ExitStack() as stack:
        body_weights = stack.enter_context(trainable_body(model, config, alone=alone))
        macro_embeddings = stack.enter_context(trainable_embeddings(model, list(aligner.macros.values())))
        yield Student(model, head, body_weights, nn.ParameterList([macro_embeddings]), teacher_copy)
    head.write_into(model)
