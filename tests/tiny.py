"""Tiny tokenizers with each family's exact pipeline, and tiny random models for them."""

import json

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from tests.samples import TRAINING_TEXT

FAMILIES = ("smollm2", "qwen3", "llama3_1", "gemma3", "resaved")
# Pipelines that only the tokenizer's own tests take.
OTHERS = ("deepseek_v3", "gptoss", "llama2", "mistral", "olmo2", "patchwork")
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
    makers |= dict(zip(OTHERS, (_deepseek, _gptoss, _llama2, _mistral, _olmo, _patchwork), strict=True))
    makers |= {"qwen3_5": _qwen3_5, "tekken": _tekken}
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
    shape |= {"num_key_value_heads": 2}
    ids = {
        f"{name}_id": tokenizer.token_to_id(named.get(name) or "?!") for name in ("bos_token", "eos_token", "pad_token")
    }
    config = AutoConfig.for_model(
        kind or {"qwen3": "qwen3", "gemma3": "gemma3_text"}.get(family, "llama"),
        vocab_size=tokenizer.get_vocab_size() + spare_rows,
        num_attention_heads=4,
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
    return _split_at(SPLIT % digits)


def _split_at(pattern):
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), byte_level])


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


def _qwen3_5():
    """Qwen3's, but that a word keeps its combining marks."""
    tokenizer, config = _qwen3()
    words = (SPLIT % r"\p{N}").replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
    tokenizer.pre_tokenizer = _split_at(words)
    return tokenizer, config | {"tokenizer_class": "PreTrainedTokenizerFast"}


def _tekken():
    """Mistral's since NeMo, which cuts a word where its case changes."""
    tokenizer, config = _llama()
    lead = r"[^\r\n\p{L}\p{N}]?"
    upper = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
    lower = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    others = r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    tokenizer.pre_tokenizer = _split_at(f"{lead}{upper}*{lower}+|{lead}{upper}+{lower}*|{others}")
    return tokenizer, config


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
    specials = ["<pad>", "<eos>", "<bos>", "<unk>", "<start_of_turn>", "<end_of_turn>"]
    layout = ["\n", "\n\n", "\t"]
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


def _chained(*patterns, **options):
    steps = [pre_tokenizers.Split(Regex(pattern), **{"behavior": "isolated"} | options) for pattern in patterns]
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return _trained(pre_tokenizers.Sequence([*steps, byte_level]), pre_tokenizers.ByteLevel.alphabet(), ["<s>", "</s>"])


def _named(template):
    turns = "{{ bos_token }}{% for m in messages %}" + template + "{% endfor %}"
    return {"bos_token": "<s>", "eos_token": "</s>", "chat_template": turns}


def _deepseek():
    words = (
        r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    tokenizer = _chained(r"\p{N}{1,3}", "[一-龥]+", words)
    tokenizer.normalizer = normalizers.Sequence([])
    tokenizer.add_tokens(["<User>", "<Bot>"])
    return tokenizer, _named(
        "{% if m.role == 'user' %}<User>{{ m.content }}<Bot>{% else %}{{ m.content }}{% endif %}"
        "{% if m.role == 'assistant' %}</s>{% endif %}"
    )


def _gptoss():
    upper = r"[\p{Lu}\p{Lo}\p{M}]"
    lower = r"[\p{Ll}\p{Lo}\p{M}]"
    lead = r"[^\r\n\p{L}\p{N}]?"
    clitic = "(?i:'s|'t|'re)?"
    words = f"{lead}{upper}*{lower}+{clitic}|{lead}{upper}+{lower}*{clitic}|{lead}\\p{{L}}+"
    tokenizer = _chained(words + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+")
    tokenizer.model.ignore_merges = True
    return tokenizer, {"bos_token": "<s>", "eos_token": "</s>"}


def _olmo():
    config = _named("<|{{ m.role }}|>\n{{ m.content }}{{ '</s>' if m.role == 'assistant' }}{{ '\n' }}")
    config["chat_template"] += "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
    return _chained(SPLIT % r"\p{N}{1,3}", behavior="removed", invert=True), config


def _llama2():
    model = json.loads(_gemma()[0].to_str())["model"]
    layout = ("\n", "\n\n", "\t")
    ids = {
        token: number for number, token in enumerate(["<s>", "</s>", *(t for t in model["vocab"] if t not in layout)])
    }
    merges = [tuple(pair) for pair in model["merges"] if pair[0] not in layout]
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.add_special_tokens(["<s>", "</s>", "<unk>"])
    tokenizer.post_processor = _starting_with(tokenizer, "<s>")
    return tokenizer, _named(
        "{{ ' ' + m.content + '</s>' if m.role == 'assistant' else '[INST] ' + m.content + ' [/INST]' }}"
    )


def _mistral():
    tokenizer, config = _llama2()
    tokenizer.normalizer = normalizers.Sequence([])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.add_special_tokens(["[INST]", "[/INST]"])
    return tokenizer, config | {"chat_template": config["chat_template"].replace(" [/INST]", "[/INST]")}


def _patchwork():
    """Falcon's steps, some of which follow the bytes; another normaliser; and controls that take blanks, as Phi-3's."""
    steps = [pre_tokenizers.Punctuation("contiguous"), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    steps += [pre_tokenizers.Digits(), pre_tokenizers.Split(Regex("[0-9][0-9][0-9]"), "isolated")]
    tokenizer = _trained(pre_tokenizers.Sequence(steps), pre_tokenizers.ByteLevel.alphabet())
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.add_special_tokens([AddedToken("<|im_start|>", lstrip=True), AddedToken("<|im_end|>", rstrip=True)])
    return tokenizer, {"eos_token": "<|im_end|>", "chat_template": CHATML.replace(" THINK", "")}
