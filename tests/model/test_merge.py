"""A merged adapter is the model that peft serves."""

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests import families, tiny
from vocabx import VocabxError
from vocabx.model.classes import load_whole
from vocabx.model.load import is_tied
from vocabx.model.weights import weights_folder
from vocabx.tokenizer.base import Base

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
IDS = torch.arange(5, 45)[None]


def write_adapter(model, folder, **settings):
    """With every trainable weight moved. Returns peft's logits."""
    torch.manual_seed(1)
    tuned = peft.get_peft_model(model, peft.LoraConfig(r=4, task_type="CAUSAL_LM", **settings)).eval()
    with torch.no_grad():
        for weight in tuned.parameters():
            if weight.requires_grad:
                weight += 0.1 * torch.randn_like(weight)
    tuned.save_pretrained(folder)
    return tuned(input_ids=IDS).logits


def merged(adapter):
    return load_whole(weights_folder(str(adapter)))


@pytest.mark.parametrize(
    ("family", "settings", "stays_tied"),
    [
        ("qwen3", {"target_modules": ["v_proj"]}, True),
        ("qwen3", {"target_modules": ["v_proj"], "use_dora": True}, True),
        ("qwen3", {"target_modules": ["v_proj", "lm_head"]}, False),
        ("qwen3", {"target_modules": ["embed_tokens"]}, False),
        ("gemma3", {"target_modules": ["embed_tokens", "lm_head"]}, False),
        ("qwen3", {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}, None),
        ("qwen3", {"target_modules": ["v_proj"], "modules_to_save": ["embed_tokens"]}, False),
        ("qwen3", {"target_modules": ["v_proj"], "modules_to_save": ["lm_head"]}, False),
        ("qwen3", {"target_modules": ["v_proj"], "modules_to_save": ["lm_head"], "ensure_weight_tying": True}, True),
        ("qwen3", {"target_modules": ["v_proj"], "trainable_token_indices": [7, 30]}, True),
    ],
)
def test_an_adapter_on_a_tied_model_gives_the_logits_of_peft(family, settings, stays_tied, tmp_path):
    base = tiny.write_model(family, tmp_path / "base")
    expected = write_adapter(load_whole(base), tmp_path / "adapter", **settings)
    model = merged(tmp_path / "adapter")
    assert torch.allclose(model(IDS).logits, expected, atol=1e-4)
    assert not torch.allclose(load_whole(base)(IDS).logits, expected, atol=1e-2)
    assert stays_tied in (None, is_tied(model))


@pytest.mark.parametrize("spare_rows", [30, 0])
def test_an_adapter_may_have_shrunk_or_grown_the_tables(spare_rows, tmp_path):
    base = tiny.write_model("qwen3", tmp_path / "base", spare_rows=spare_rows)
    tokenizer = AutoTokenizer.from_pretrained(base)
    tokenizer.add_tokens(["<shelf>", "<aisle>"])
    tokenizer.save_pretrained(tmp_path / "adapter")
    model = load_whole(base)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    expected = write_adapter(model, tmp_path / "adapter", target_modules=["k_proj"], modules_to_save=["lm_head"])
    assert Base(str(tmp_path / "adapter")).rows == len(tokenizer)
    assert torch.allclose(merged(tmp_path / "adapter")(IDS).logits, expected, atol=1e-4)


@pytest.mark.parametrize("load", [load_whole, AutoModelForCausalLM.from_pretrained], ids=["whole", "text model"])
def test_an_adapter_keeps_the_vision_tower_of_its_base(load, tmp_path):
    base = families.write_model("qwen3_5", tmp_path / "base")
    expected = write_adapter(load(base), tmp_path / "adapter", target_modules=["up_proj", "lm_head"])
    model = merged(tmp_path / "adapter")
    assert torch.allclose(model(IDS).logits, expected, atol=1e-4)
    assert torch.equal(model.model.visual.pos_embed.weight, load_whole(base).model.visual.pos_embed.weight)


@pytest.fixture
def adapter(tmp_path):
    base = tiny.write_model("qwen3", tmp_path / "base")
    write_adapter(load_whole(base), tmp_path / "adapter", target_modules=["v_proj"])
    return tmp_path / "adapter"


def test_a_merge_that_changes_the_logits_is_refused(adapter, monkeypatch):
    monkeypatch.setattr(peft.tuners.lora.Linear, "merge", lambda *_, **__: None)
    with pytest.raises(VocabxError, match="gives another model than peft serves"):
        merged(adapter)


def test_weights_that_fit_no_layer_are_refused(adapter):
    tensors = load_file(adapter / "adapter_model.safetensors")
    renamed = {name.replace("layers.1.", "layers.7."): tensor for name, tensor in tensors.items()}
    save_file(renamed, adapter / "adapter_model.safetensors")
    with pytest.raises(VocabxError, match=r"2 weights of .* fit no layer of its base"):
        merged(adapter)


def test_an_adapter_for_another_size_of_model_is_refused_with_the_cause(adapter):
    tiny.write_model("qwen3", adapter.with_name("base"), hidden_size=32)
    with pytest.raises(VocabxError, match=r"size mismatch for .*v_proj"):
        merged(adapter)
