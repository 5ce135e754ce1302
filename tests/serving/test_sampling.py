"""A request's temperature and seed."""

import pytest

from tests import tiny
from tests.serving.test_llama_cpp import CONVERSATIONS, needs_server, without_parts_of_characters
from vocabx.config.sections.serving import Serve
from vocabx.serving.engines.table import ENGINES
from vocabx.serving.exchange import Served, requests_for
from vocabx.tokenizer.codec import Codec


@pytest.mark.parametrize("engine", ["transformers", pytest.param("llama.cpp", marks=needs_server)])
def test_a_seed_fixes_a_sample_whatever_its_batch(engine, tmp_path):
    folder = without_parts_of_characters(tiny.write_model("llama3_1", tmp_path, initializer_range=0.2))
    codec = Codec(folder)
    greedy = requests_for(codec, CONVERSATIONS[:1] * 6, 2)
    sampled = requests_for(codec, CONVERSATIONS[:1] * 6, 2, temperature=0.5)
    with ENGINES[engine](Served.of("adapted", folder, greedy), Serve(engine=engine)) as running:

        def texts(requests, concurrency):
            return [reply.text for reply in running.answer(requests, concurrency)]

        assert len(set(texts(greedy, 1))) == 1
        assert len(set(texts(sampled, 1))) > 3
        assert texts(sampled, 1) == texts(sampled[::-1], 4)[::-1]
