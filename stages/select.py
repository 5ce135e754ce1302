"""Candidates, prices and a budget to a tokenizer and its predicted cost."""

from stages import run
from vocabx.steps import Steps

if __name__ == "__main__":
    run(lambda params, layout: Steps(params, layout).select())
