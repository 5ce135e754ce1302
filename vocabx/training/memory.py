"""How much work fits on the device at once, from the memory that is free once the model is loaded."""

import psutil
import torch
from transformers import PreTrainedModel

from vocabx.model.load import attention_span
from vocabx.training.sharding import local_shard

ACTIVATION_BYTES = 100  # kept for the backward pass, for each token, layer and unit of width
TRAINED_BYTES = 16  # of a weight that trains: itself, its gradient and two moments, in 32 bits
GPU_SHARE, CPU_SHARE = 0.5, 0.25  # of the free memory
# Beyond these, a pass gains no speed: a packed row's attention grows with the square of its length.
MAX_GPU_TOKENS, MAX_CPU_TOKENS = 4096, 1024
MAX_GPU_REQUESTS, MAX_CPU_REQUESTS = 512, 128
MIN_TOKENS = 128


def microbatch_tokens(
    model: PreTrainedModel, chosen: int | None = None, *, gradient_checkpointing: bool = False
) -> int:
    """The most tokens in one training pass. Examples share a row only as far as attention is plainly causal."""
    if chosen:
        return min(chosen, attention_span(model))
    config = model.config.get_text_config()
    kept_layers = 2 if gradient_checkpointing else config.num_hidden_layers
    trained = sum(local_shard(weight).numel() for weight in model.parameters() if weight.requires_grad)
    fitting = _usable_bytes(model.device, TRAINED_BYTES * trained) // (
        ACTIVATION_BYTES * kept_layers * config.hidden_size
    )
    most = MAX_CPU_TOKENS if model.device.type == "cpu" else MAX_GPU_TOKENS
    return min(_power_of_two_below(max(fitting, MIN_TOKENS)), most, attention_span(model))


def decoding_batch_size(model: PreTrainedModel, positions: int) -> int:
    """The most requests to decode at once, if each takes up to so many `positions`."""
    config = model.config.get_text_config()
    cache_bytes = 2 * model.dtype.itemsize * config.num_hidden_layers * config.hidden_size  # at most; keys and values
    prefill_bytes = ACTIVATION_BYTES * config.hidden_size
    fitting = _usable_bytes(model.device) // ((cache_bytes + prefill_bytes) * positions)
    most = MAX_CPU_REQUESTS if model.device.type == "cpu" else MAX_GPU_REQUESTS
    return min(_power_of_two_below(max(fitting, 1)), most)


def _usable_bytes(device: torch.device, reserved: int = 0) -> int:
    """From the total, not from what happens to be free, so that a rerun on one machine batches alike."""
    if device.type == "cpu":
        return int(CPU_SHARE * (psutil.virtual_memory().total - reserved))
    total = torch.cuda.get_device_properties(device).total_memory
    return int(GPU_SHARE * (total - torch.cuda.memory_allocated(device) - reserved))


def _power_of_two_below(number: int) -> int:
    return 1 << (number.bit_length() - 1)
