"""Fit the prices to an engine: time it on prompts, answers and heads of several sizes, and regress.

seconds = request + system * system tokens + user * other tokens + answer * written * (1 - h + h * rows / base rows)
"""

import itertools
import random
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import astuple
from pathlib import Path

import numpy as np
from sklearn.linear_model import LinearRegression

from vocabx.common.errors import VocabxError
from vocabx.common.progress import tracked
from vocabx.config.layout import ADAPTED, CONTROL, SIDES
from vocabx.config.params import Params
from vocabx.config.sections.serving import Serve
from vocabx.config.sections.vocabulary import Prices
from vocabx.config.settings import make_params
from vocabx.corpus.conversation import Conversation, Message
from vocabx.corpus.encoding import encode
from vocabx.evaluation.results import Calibration, Probe
from vocabx.evaluation.timing import timed
from vocabx.model.load import free_device_memory
from vocabx.model.weights import weights_folder
from vocabx.serving.engines.table import ENGINES
from vocabx.serving.exchange import Request, Served
from vocabx.tokenizer.base import Base, text_config
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.edit import Edit, tokenizer_of
from vocabx.tokenizer.folder import write_tokenizer
from vocabx.training.resized import write_resized
from vocabx.vocabulary.selection.prune import essential_tokens, keeping

# As multiples of the task's mean lengths. A new vocabulary makes each part shorter, so the grid leans that way.
SYSTEM_SCALES, USER_SCALES, ANSWER_SCALES = (0.1, 1.5), (0.5, 1, 2), (0.2, 0.5, 1)
SMALL_HEAD_SHARE = 0.2
MIN_LENGTH = 10
FIRST_TOKENS = 10_000  # where common words are looked for
REPEATS = 3
MIN_USER_SHARE = 1e-4  # of a written token's price; the other prices are stated in read tokens, so it cannot be 0


def calibrate(params: Params, base: Base, conversations: Sequence[Conversation], models: Path) -> Calibration:
    options = params.serve
    with tempfile.TemporaryDirectory(prefix="vocabx-") as scratch:
        if options.engine == "openai":  # only the heads that the user serves are at hand
            folders = {side: weights_folder(str(models / side)) for side in SIDES}
        else:
            folders = {ADAPTED: _small_headed(base, Path(scratch)), CONTROL: weights_folder(base.name)}
        probes = list(_probes(base, folders, conversations, options))
    return fit(probes, options)


def fit(probes: list[Probe], options: Serve) -> Calibration:
    """Non-negative least squares on the relative error. Without a cache, all read tokens share a price."""
    system_apart = options.prefix_cache or (options.engine == "transformers" and options.concurrency > 1)
    system, user, written, rows, seconds = np.array([astuple(probe) for probe in probes]).T
    read = (system, user) if system_apart else (system + user,)
    features = np.column_stack((np.ones(len(probes)), *read, written, written * rows))
    model = LinearRegression(positive=True, fit_intercept=False).fit(features, seconds, sample_weight=seconds**-2)
    request, *per_read, body, head = model.coef_.tolist()
    if not body:
        raise VocabxError(
            "the timings do not grow with the answer's length; "
            "calibrate on an idle machine, with a server that obeys logit_bias"
        )
    unit = max(per_read[-1], MIN_USER_SHARE * (body + head))
    errors = 100 * np.abs(model.predict(features) / seconds - 1)
    prices = Prices(
        system=round(per_read[0] / unit, 3) if system_apart else 1,
        answer=max(round((body + head) / unit, 3), 0.001),
        request=round(request / unit, 3),
        head_share=min(round(head / (body + head), 3), 0.999),
    )
    error = {"mean": round(errors.mean(), 1), "worst": round(errors.max(), 1)}
    price = round(1000 * unit, 4)
    return Calibration(serve=options, prices=prices, milliseconds_per_user_token=price, error=error, probes=probes)


def _small_headed(base: Base, scratch: Path) -> Path:
    """The base model with only its first tokens."""
    merges = base.spec["model"]["merges"]
    kept = essential_tokens(base) | set(map("".join, merges[: int(SMALL_HEAD_SHARE * len(merges))]))
    kept |= {token for token in base.tokens if len(token) == 1}
    for name in ("tokenizer", "model"):
        (scratch / name).mkdir()
    write_tokenizer(base, tokenizer_of(base, keeping(Edit.of(base), kept)), scratch / "tokenizer")
    params = make_params({"resize.init": "mean", "finetune.objective": "labels"})  # which leaves the head tied
    write_resized(base, scratch / "tokenizer", scratch / "model", params)
    free_device_memory()  # which the servers will want
    return scratch / "model"


def _probes(base: Base, folders: dict[str, Path], logged: Sequence[Conversation], options: Serve) -> Iterator[Probe]:
    encoded = encode(base.tokenizer, base.chat, logged)
    lengths = [(ids.system_tokens, len(ids.prompt) - ids.system_tokens, len(ids.answer)) for ids in encoded]
    means = [max(MIN_LENGTH, statistics.fmean(column)) for column in zip(*lengths, strict=True)]
    scales_by_role = zip(means, (SYSTEM_SCALES, USER_SCALES, ANSWER_SCALES), strict=True)
    tried_lengths = [[round(mean * scale) for scale in scales] for mean, scales in scales_by_role]
    cells = list(itertools.product(*tried_lengths))
    codecs = {side: Codec(folder) for side, folder in folders.items()}
    rows = {side: text_config(folder)["vocab_size"] / base.rows for side, folder in folders.items()}
    maker = _RequestMaker(list(codecs.values()))
    count = options.concurrency * (1 if options.concurrency == 1 else 2)
    with ExitStack() as stack:
        engines = {}
        for side, folder in folders.items():
            longest = [maker.request(codecs[side], *cells[-1])[0]]
            engines[side] = stack.enter_context(ENGINES[options.engine](Served.of(side, folder, longest), options))
        for system, user, answer in tracked(cells, "calibrating", len(cells)):
            runs: dict[str, list[Probe]] = {side: [] for side in folders}
            for repeat, side in itertools.product(range(REPEATS + 1), folders):
                # The first of each only warms the engine and its prefix cache.
                made = [maker.request(codecs[side], system, user, answer if repeat else 1) for _ in range(count)]
                result = timed(engines[side], [request for request, _ in made], options.concurrency)
                failures = [reply.failure for reply in result.replies if reply.failure]
                if failures:
                    raise VocabxError(f"a request of the calibration failed with: {failures[0]}")
                read, written = np.mean(
                    [(reply.prompt_tokens, reply.completion_tokens) for reply in result.replies], axis=0
                ).tolist()
                seconds = float(result.shares()[:, 0].mean())
                _, system_tokens = made[0]
                if repeat:
                    runs[side].append(Probe(system_tokens, read - system_tokens, written, rows[side], seconds))
            for repeats in runs.values():
                yield sorted(repeats, key=lambda probe: probe.seconds)[REPEATS // 2]


class _RequestMaker:
    """Requests of chosen lengths, from words that every side keeps whole. Only the system prompt recurs."""

    def __init__(self, codecs: Sequence[Codec]) -> None:
        spelled = codecs[-1].tokenizer.decode_batch([[number] for number in range(FIRST_TOKENS)])
        lengths = {
            word: max(len(codec.reader.encode(word, add_special_tokens=False)) for codec in codecs)
            for word in spelled
            if word.startswith(" ") and word[1:].isalpha()
        }
        shortest = min(lengths.values())
        self.words = [word for word, length in lengths.items() if length == shortest]
        self.random = random.Random(0)

    def request(self, codec: Codec, system: int, user: int, written: int) -> tuple[Request, int]:
        """A request whose two parts have about these lengths, template included, and its system tokens."""
        [bare] = codec.encoded([Conversation(self._context(codec, 1, 1), "")])
        context = self._context(codec, max(1, system), max(1, user + 1 - len(bare.prompt) + bare.system_tokens))
        [encoded] = codec.encoded([Conversation(context, "")])
        filler = codec.tokenizer.token_to_id("a")
        if context:
            return Request(context, "", encoded.prompt, written, filler), encoded.system_tokens
        lead = "".join(self.random.choices(self.words, k=user))
        return Request((), lead, codec.reader.encode(lead).ids, written, filler), 0

    def _context(self, codec: Codec, system: int, user: int) -> tuple[Message, ...]:
        fixed = random.Random(system).choices(self.words, k=system)
        fresh = self.random.choices(self.words, k=user)
        turns = Message("system", "".join(fixed).strip()), Message("user", "".join(fresh).strip())
        return turns if codec.chat.template else ()
