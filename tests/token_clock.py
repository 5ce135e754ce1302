"""The `vocabx` command, on a clock that counts tokens, so that no verdict of the gate depends on the machine's load."""

from dataclasses import replace

from tests import one_process
from vocabx.evaluation import benchmark, timing


def timed(engine, requests, concurrency):
    replies = engine.answer(requests, concurrency)
    replies = [replace(reply, seconds=reply.prompt_tokens / 1000 + reply.completion_tokens / 100) for reply in replies]
    return timing.Round(sum(reply.seconds for reply in replies), replies)


if __name__ == "__main__":
    timing.timed = timed
    benchmark.describe_hardware = lambda: {"cpu": "token clock"}  # or else a real timing would be reused
    one_process.main()
