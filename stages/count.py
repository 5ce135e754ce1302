"""Candidates to exact tallies over the training set."""

from stages import run
from vocabx.steps import Steps

if __name__ == "__main__":
    run(lambda params, layout: Steps(params, layout).count())
