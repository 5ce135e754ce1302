"""Candidates to exact tallies over the training set."""

from vocabx.stages import run_stage

if __name__ == "__main__":
    run_stage("count")
