"""Tallies and a sample to each candidate's own share of its saving."""

from stages import run
from vocabx.steps import Steps

if __name__ == "__main__":
    run(lambda params, layout: Steps(params, layout).estimate())
