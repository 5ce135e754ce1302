"""Tiny tokenizers with each family's exact pipeline, and tiny random models for them."""

import json

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from tests.samples import TRAINING_TEXT

FAMILIES = ("smollm2", "qwen3", "llama3_1", "gemma3", "resaved")
SPLIT = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n THINK{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# As Qwen3's does, given a whole conversation.
THINK = "{% if loop.last and m.role == 'assistant' %}<think>\n\n</think>\n\n{% endif %}"
LLAMA = (
    "{{ bos_token }}{% for m in messages %}<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n{{ m.content | trim }}"
    "<|eot_id|>{% endfor %}{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>\n\n{% endif %}"
)
GEMMA = (
    "{{ bos_token }}{% for m in messages %}<start_of_turn>{{ 'model' if m.role == 'assistant' else 'user' }}\n"
    "{{ m.content | trim }}<end_of_turn>\n{% endfor %}{% if add_generation_prompt %}<start_of_turn>model\n{% endif %}"
)


def write_tokenizer(family, folder):
    makers = {"smollm2": _smollm2, "qwen3": _qwen3, "llama3_1": _llama, "gemma3": _gemma, "resaved": _resaved}
    tokenizer, config = makers[family]()
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def write_model(family, folder, *, kind=None, spare_rows=0, **settings):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    tokenizer = Tokenizer.from_file(str(write_tokenizer(family, folder) / "tokenizer.json"))
    named = json.loads((folder / "tokenizer_config.json").read_text())
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "head_dim": 16}
    ids = {
        f"{name}_id": tokenizer.token_to_id(named.get(name) or "?!") for name in ("bos_token", "eos_token", "pad_token")
    }
    config = AutoConfig.for_model(
        kind or {"qwen3": "qwen3", "gemma3": "gemma3_text"}.get(family, "llama"),
        vocab_size=tokenizer.get_vocab_size() + spare_rows,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=1024,
        **(shape | ids | {"tie_word_embeddings": family != "llama3_1"} | settings),
    )
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


def _trained(pre_tokenizer, alphabet, specials=(), **model):
    tokenizer = Tokenizer(models.BPE(**model))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizer, decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=600, initial_alphabet=alphabet, special_tokens=list(specials), show_progress=False
    )
    tokenizer.train_from_iterator(TRAINING_TEXT, trainer)
    return tokenizer


def _split(digits):
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(SPLIT % digits), "isolated"), byte_level])


def _starting_with(tokenizer, token):
    specials = [(token, tokenizer.token_to_id(token))]
    return processors.TemplateProcessing(
        single=f"{token} $A", pair=f"{token} $A {token}:1 $B:1", special_tokens=specials
    )


def _smollm2():
    steps = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    alphabet = sorted(set(pre_tokenizers.ByteLevel.alphabet()) - {"Ą", "Ć"})  # lacks the bytes 4 and 6
    tokenizer = _trained(pre_tokenizers.Sequence(steps), alphabet, ["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    named = {
        "bos_token": "<|im_start|>",
        "eos_token": "<|im_end|>",
        "pad_token": "<|im_end|>",
        "unk_token": "<|endoftext|>",
    }
    return tokenizer, named | {"tokenizer_class": "GPT2Tokenizer", "chat_template": CHATML.replace(" THINK", "")}


def _resaved():
    """SmolLM2's, as transformers 5 saves it."""
    tokenizer, config = _smollm2()
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return tokenizer, config


def _qwen3():
    tokenizer = _trained(_split(r"\p{N}"), pre_tokenizers.ByteLevel.alphabet())
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("<tool_call>", "<think>", "</think>")])
    named = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    return tokenizer, named | {"tokenizer_class": "Qwen2Tokenizer", "chat_template": CHATML.replace(" THINK", THINK)}


def _llama():
    tokenizer = _trained(_split(r"\p{N}{1,3}"), pre_tokenizers.ByteLevel.alphabet(), ignore_merges=True)
    tokenizer.add_special_tokens(["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"])
    tokenizer.post_processor = processors.Sequence(
        [processors.ByteLevel(trim_offsets=False), _starting_with(tokenizer, "<|begin_of_text|>")]
    )
    named = {"bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>", "clean_up_tokenization_spaces": True}
    return tokenizer, named | {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": LLAMA}


def _gemma():
    words = Regex(r" ?\p{L}+| ?[!-/:-@\[-`{-~]+| +|[\s\S]")
    learned = json.loads(_trained(pre_tokenizers.Split(words, "isolated"), []).to_str())["model"]
    specials, layout = ["<pad>", "<eos>", "<bos>", "<unk>", "<start_of_turn>", "<end_of_turn>"], ["\n", "\n\n", "\t"]
    pieces = [token.replace(" ", "▁") for token in learned["vocab"]]
    tokens = dict.fromkeys([*specials, "<unused0>", *layout, *(f"<0x{byte:02X}>" for byte in range(256)), *pieces])
    merges = [("\n", "\n"), *(tuple(part.replace(" ", "▁") for part in pair) for pair in learned["merges"])]
    ids = {token: number for number, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    tokenizer.add_special_tokens(specials)
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("<unused0>", *layout)])
    tokenizer.post_processor = _starting_with(tokenizer, "<bos>")
    named = {"bos_token": "<bos>", "eos_token": "<eos>", "pad_token": "<pad>", "unk_token": "<unk>"}
    return tokenizer, named | {"tokenizer_class": "GemmaTokenizer", "chat_template": GEMMA}
