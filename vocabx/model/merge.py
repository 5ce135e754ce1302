"""Merge a peft adapter into its base, and prove that the result gives peft's own logits."""

import warnings
from pathlib import Path

import peft
import torch
from transformers import AutoModelForCausalLM, PreTrainedModel

from vocabx.common.errors import VocabxError
from vocabx.common.hub import saved_table_rows
from vocabx.corpus.conversation import Conversation, Message
from vocabx.model.classes import load_whole
from vocabx.model.load import is_tied
from vocabx.tokenizer.codec import Codec

PROBE_REQUESTS = ("Which train leaves first on Sunday?", 'Check this: {"sum": 1250, "paid": false}', "Ça va, 世界?")
PROBED_LAST_ROWS = 16  # where added tokens stand, which no plain request holds
TOLERANCE = 1e-3  # of the largest logit; merging in 32 bits rounds far less


@torch.no_grad()
def merged_model(base: Path, adapter: Path, tokenizer_folder: Path) -> PreTrainedModel:
    """In the base's number type."""
    whole = load_whole(base)
    saved_dtype = whole.dtype
    shapes = {name: tensor.shape for name, tensor in peft.load_peft_weights(str(adapter), device="cpu").items()}
    # An adapter for a vision-language folder may have been trained on its text model alone.
    has_towers = whole.config.get_text_config() is not whole.config
    on_text_model = has_towers and not any(".language_model." in name or ".text_model." in name for name in shapes)
    rows = saved_table_rows(shapes)
    if rows and rows != len(whole.get_input_embeddings().weight):
        whole.resize_token_embeddings(rows, mean_resizing=False)  # the adapter brings all of them
    whole.float()
    trained = _text_model_of(whole) if on_text_model else whole
    was_tied = is_tied(whole)
    head = trained.get_output_embeddings()

    tuned = _with_adapter(trained, adapter)
    prompts = _probe_prompts(tokenizer_folder, len(head.weight))
    expected = [tuned(input_ids=prompt).logits for prompt in prompts]
    if was_tied:  # peft adds a change to the one table that it was trained on, but would merge it into both
        head.weight = torch.nn.Parameter(head.weight.clone())
    with warnings.catch_warnings():  # it sees the clone, which is tied again below if it is unchanged
        warnings.filterwarnings("ignore", "Input and output embeddings are no longer tied")
        merged = tuned.merge_and_unload()
    whole.set_output_embeddings(merged.get_output_embeddings())
    head, embedding = whole.get_output_embeddings(), whole.get_input_embeddings()
    if was_tied and torch.equal(head.weight, embedding.weight):
        head.weight = embedding.weight

    for prompt, logits in zip(prompts, expected, strict=True):
        difference = (whole(input_ids=prompt).logits - logits).abs().max()
        if not difference <= TOLERANCE * logits.abs().max():  # which a NaN fails too
            raise VocabxError(
                f"merging {adapter} gives another model than peft serves: logits of up to {logits.abs().max():.3g} "
                f"differ by {difference:.3g}; name a merged model that you have checked"
            )
    return whole.to(saved_dtype)


def _text_model_of(whole: PreTrainedModel) -> PreTrainedModel:
    """A causal model that shares the decoder and the head of `whole`."""
    with torch.device("meta"):
        text_model = AutoModelForCausalLM.from_config(whole.config.get_text_config())
    setattr(text_model, text_model.base_model_prefix, whole.get_decoder())
    text_model.set_output_embeddings(whole.get_output_embeddings())
    return text_model


def _with_adapter(model: PreTrainedModel, adapter: Path) -> peft.PeftModel:
    tuned = peft.PeftModel.from_pretrained(model, adapter)
    # Only load_adapter tells of weights that found no layer. peft passes over them, and so gives the base's answers.
    unexpected = tuned.load_adapter(adapter, "default", torch_device="cpu").unexpected_keys
    # Beside a resized table it saves copies under these names, which it does not read back.
    unused = [name for name in unexpected if ".modules_to_save." not in name and ".original_module." not in name]
    if unused:
        raise VocabxError(
            f"{len(unused)} weights of {adapter}, such as {unused[0]}, fit no layer of its base; "
            "set base_model_name_or_path in its adapter_config.json to the model that it was trained on"
        )
    return tuned.eval()


def _probe_prompts(tokenizer_folder: Path, rows: int) -> list[torch.Tensor]:
    conversations = [Conversation((Message("user", text),), "") for text in PROBE_REQUESTS]
    prompts = [prompt for prompt, _ in Codec(tokenizer_folder).examples(conversations)]
    prompts.append(list(range(rows - PROBED_LAST_ROWS, rows)))
    return [torch.tensor([[token for token in prompt if token < rows]]) for prompt in prompts]
