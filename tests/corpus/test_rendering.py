"""The text is what the server rendered, and `vocabx inspect` shows it."""

import json
import re
import sys

import pytest
from transformers import AutoTokenizer

from benchmarks import templates
from tests import commands, samples, tiny
from tests.corpus.records import ANSWER, CHAT, TURNS, choice, turn
from tests.corpus.test_tools import KNOWS_TOOLS, WEATHER, calling
from vocabx import VocabxError
from vocabx.config.sections.corpus import Corpus
from vocabx.corpus.chat import ChatFormat
from vocabx.corpus.encoding import encode
from vocabx.corpus.readers.logs import LogReader
from vocabx.tokenizer.base import Base

PLAIN = tiny.CHATML.replace(" THINK", "")
THOUGHT = "{% if loop.last and m.role == 'assistant' %}<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"
FREE = tiny.CHATML.replace(" THINK", THOUGHT) + "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
OPENING = "{% if add_generation_prompt %}<think>\n{% endif %}"
# As Qwen3's, its thinking models', and R1's, which leaves reasoning out of a finished chat.
TEMPLATES = {"plain": PLAIN, "free": FREE, "opens": FREE + OPENING, "opens and drops": PLAIN + OPENING}
INLINE = f"<think>\nA lamp.\n</think>\n\n{ANSWER}"


def model_with(template, folder):
    (tiny.write_tokenizer("qwen3", folder) / "chat_template.jinja").write_text(template)
    return Base(str(folder))


def read(base, record, folder, **options):
    [entry] = LogReader(Corpus(**options), base.chat).entries([samples.write_log(folder / "log.jsonl", [record])])
    return base.chat.prompt(entry.conversation.context).text, entry.conversation.answer


@pytest.mark.parametrize("template", TEMPLATES)
@pytest.mark.parametrize("response", [choice(INLINE), choice(reasoning_content="A lamp."), choice(reasoning="A lamp.")])
def test_reasoning_is_answer_in_one_closed_block(template, response, tmp_path):
    base = model_with(TEMPLATES[template], tmp_path)
    prompt, answer = read(base, {"messages": TURNS, "response": response}, tmp_path)
    assert (prompt + answer).partition("assistant\n")[2] == INLINE
    assert "A lamp." in answer


@pytest.mark.parametrize("template", TEMPLATES)
def test_an_answer_without_reasoning_closes_just_the_block_that_the_prompt_opens(template, tmp_path):
    _, answer = read(model_with(TEMPLATES[template], tmp_path), {"messages": CHAT}, tmp_path)
    assert answer == "\n</think>\n\n" * template.startswith("opens") + ANSWER


@pytest.mark.parametrize("within", [None, "extra_body", "model_parameters"])
def test_template_options_are_honoured_but_cannot_replace_the_template(within, tmp_path):
    options = {"chat_template_kwargs": {"enable_thinking": False, "chat_template": "{{ 1 / 0 }}"}}
    record = {"messages": CHAT} | ({within: options} if within else options)
    prompt, answer = read(model_with(FREE, tmp_path), record, tmp_path)
    served = AutoTokenizer.from_pretrained(tmp_path).apply_chat_template
    assert (prompt, answer) == (
        served(TURNS, enable_thinking=False, add_generation_prompt=True, tokenize=False),
        ANSWER,
    )


@pytest.mark.parametrize("in_files", [False, True])
def test_the_template_for_tools_is_the_one_that_transformers_picks(in_files, tmp_path):
    stock = AutoTokenizer.from_pretrained(tiny.write_tokenizer("qwen3", tmp_path))
    stock.chat_template, tools = (
        {"default": PLAIN, "tool_use": KNOWS_TOOLS},
        [{"type": "function", "function": WEATHER}],
    )
    stock.save_pretrained(tmp_path, save_jinja_files=in_files)
    prompt, answer = read(Base(str(tmp_path)), {"messages": [*TURNS, calling("Oslo", 1)], "tools": tools}, tmp_path)
    assert prompt == stock.apply_chat_template(TURNS, tools=tools, add_generation_prompt=True, tokenize=False)
    assert answer == 'CALL weather {"city": "Oslo"}'


def test_a_control_that_the_template_writes_before_a_call_is_one_token(tmp_path):
    base = model_with(KNOWS_TOOLS.replace("CALL", "<|endoftext|>"), tmp_path)
    log = samples.write_log(tmp_path / "log.jsonl", [{"messages": [*TURNS, calling("Oslo", 1)]}])
    [encoded] = encode(
        base.tokenizer, base.chat, [entry.conversation for entry in LogReader(chat=base.chat).entries([log])]
    )
    assert encoded.answer[0] == base.ids["<|endoftext|>"]


def test_parts_are_joined_as_the_engine_or_the_template_joins_them(tmp_path):
    record = {"messages": [turn("user", [{"type": "text", "text": text} for text in "ab"]), CHAT[-1]]}
    looping = "{{ m.content if m.content is string else m.content | map(attribute='text') | join }}"
    assert "\na\nb<" in read(model_with(PLAIN, tmp_path), record, tmp_path)[0]
    assert "\na b<" in read(model_with(PLAIN, tmp_path), record, tmp_path, part_separator=" ")[0]
    assert "\nab<" in read(model_with(PLAIN.replace("{{ m.content }}", looping), tmp_path), record, tmp_path)[0]


def test_a_prefill_is_continued_and_a_completion_has_no_template(tmp_path):
    base = Base(str(tiny.write_tokenizer("llama3_1", tmp_path)))
    prompt, _ = read(base, {"messages": [*TURNS, turn("assistant", "{")], "response": choice(ANSWER[1:])}, tmp_path)
    assert prompt.endswith("assistant<|end_header_id|>\n\n{")
    completion = {"prompt": "Desk:", "choices": [{"text": " post", "index": 0}]}
    assert read(base, completion, tmp_path) == ("<|begin_of_text|>Desk:", " post")


def test_a_model_without_a_template_takes_a_pair_as_it_stands(tmp_path):
    base = Base(str(tiny.write_tokenizer("gptoss", tmp_path)))
    assert read(base, {"prompt": "Desk:", "completion": " post"}, tmp_path) == ("Desk:", " post")
    assert read(base, {"messages": CHAT}, tmp_path)[0] == "".join(f"{message['content']}</s>" for message in TURNS)


def test_text_in_a_markup_that_cannot_be_taken_apart_is_refused(tmp_path):
    with pytest.raises(VocabxError, match=r"line 1: .*markup"):
        read(Base(str(tiny.write_tokenizer("llama2", tmp_path))), {"text": "[INST] a [/INST] b</s>"}, tmp_path)


DATED = (
    "{% macro month() %}{{ strftime_now('%B') }}{% endmacro %}"
    "{% if strftime_now is defined %}{{ month() }} {{ strftime_now('%Y-%m-%d')[8:] | int }}, "
    "{{ strftime_now('%d %b %Y') }}{% endif %}\n"
)
WITH_IDS = KNOWS_TOOLS.replace("CALL", "CALL {{ call.id }}").replace(
    "{{ m.content }}", "{{ m.content }}{% if m.role == 'tool' %} FOR {{ m.tool_call_id }}{% endif %}"
)
NINE_ONLY = WITH_IDS.replace("CALL", "{{ raise_exception('nine, please') if call.id | length != 9 else 'CALL' }}")
QUIRKS = {
    "a date": "  " + DATED + KNOWS_TOOLS,
    "a blank first line and a date": "\n  {% set a = 1 %}" + DATED + KNOWS_TOOLS,
    "call ids": NINE_ONLY,
    "names": KNOWS_TOOLS.replace("{{ m.role }}", "{{ m.name or m.role }}"),
    "arguments as text": KNOWS_TOOLS.replace(
        "{{ call.function.arguments | tojson }}", "{{ '' + call.function.arguments }}"
    ),
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_prompts_are_those_of_transformers(quirk, qwen, tmp_path):
    stock = AutoTokenizer.from_pretrained(qwen)

    def verdicts(template):
        chat = ChatFormat("model", template, {}, ["<|im_end|>"])
        log = tmp_path / "log.jsonl"
        return {templates.compare(stock, QUIRKS[quirk], chat, record, log) for record in templates.CHATS.values()}

    assert verdicts(QUIRKS[quirk]) == {templates.SAME}
    assert verdicts(QUIRKS[quirk] + ".") == {templates.DIFFERENT}


def test_a_date_follows_from_the_request(tmp_path):
    base = model_with(DATED + PLAIN, tmp_path)
    prompts = [read(base, samples.chat(f"Parcel {number}?", "Late."), tmp_path)[0] for number in (1, 2, 3, 1)]
    dates = [re.match(r"[A-Z][a-z]+ \d+, \d\d \w{3} 202\d", prompt)[0] for prompt in prompts]
    assert (dates[0], len(set(dates))) == (dates[3], 3)


@pytest.mark.parametrize(
    ("template", "logged", "wanted"),
    [
        (WITH_IDS, "call_Hq72kd91LmZ0", "call_Hq72kd91LmZ0"),
        (NINE_ONLY, "call_Hq72kd91LmZ0", "2kd91LmZ0"),
        (NINE_ONLY, "c_1", "[0-9a-f]{9}"),
        (NINE_ONLY, None, "[0-9a-f]{9}"),
    ],
    ids=["any", "long", "short", "none"],
)
def test_a_call_and_its_result_share_an_id_that_the_template_takes(template, logged, wanted, tmp_path):
    call = turn("assistant", None, tool_calls=[{"id": logged, "function": {"name": "weather", "arguments": "{}"}}])
    record = {"messages": [*TURNS, call, turn("tool", "dry", tool_call_id=logged), CHAT[-1]]}
    prompt, _ = read(model_with(template, tmp_path), record, tmp_path, turns="last")
    assert re.search(rf"CALL ({wanted}) weather.*dry FOR \1<", prompt, re.DOTALL)


def test_a_template_that_writes_tools_but_no_calls_gets_just_the_calls_as_text(tmp_path):
    base = model_with("{% if tools %}OFFERED {{ tools | tojson }}{% endif %}" + PLAIN, tmp_path)
    record = {"messages": [*TURNS, calling("Oslo", 1), turn("tool", "dry"), CHAT[-1]], "tools": [WEATHER]}
    prompt, _ = read(base, record, tmp_path, turns="last")
    assert all(text in prompt for text in ("OFFERED", "<tool_call>", "<|im_start|>tool\ndry"))
    assert "<tools>" not in prompt


def test_a_template_may_work_only_with_tools(tmp_path):
    base = model_with("{{ tools | length }}" + KNOWS_TOOLS, tmp_path)
    assert read(base, {"messages": CHAT, "tools": [WEATHER]}, tmp_path)[1] == ANSWER
    assert base.chat.end_token == "<|im_end|>"


def test_a_template_that_demands_reasoning_gets_it_empty(tmp_path):
    demand = "{{ raise_exception('no reasoning') if m.role == 'assistant' and m.reasoning_content is undefined }}"
    base = model_with(PLAIN.replace("{{ m.content }}", demand + "{{ m.content }}"), tmp_path)
    assert read(base, {"messages": CHAT}, tmp_path)[1] == ANSWER


@pytest.mark.slow
def test_inspect_shows_what_was_understood_without_torch(qwen, tmp_path):
    records = [
        {"messages": CHAT, "note": "kept \x1b", "temperature": 0.7},
        {"messages": CHAT, "label": False},
        {"messages": CHAT},
    ]
    arguments = "inspect", samples.write_log(tmp_path / "log.jsonl", records), "--model", qwen, "--records", "1"
    run = commands.command(sys.executable, "-X", "importtime", "-m", "vocabx", *arguments, "--json")
    prompt = AutoTokenizer.from_pretrained(qwen).apply_chat_template(TURNS, add_generation_prompt=True, tokenize=False)
    wanted = {"records": 2, "left_out": {"rejected": 1}, "unread": ["note"], "users": 0, "temperature": 0.7}
    assert json.loads(run.stdout) == wanted | {"examples": [{"prompt": prompt, "answer": ANSWER}]}
    imported = {line.split()[-1] for line in run.stderr.splitlines()}
    assert imported & {"torch", "tokenizers"} == {"tokenizers"}
    shown = commands.vocabx(*arguments)
    assert all(
        text in shown.stdout + shown.stderr for text in ("2 answers in 3", "1 rejected", "is 0.7", '"note"', prompt)
    )
