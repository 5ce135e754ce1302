"""Tallies and a sample to each candidate's own share of its saving."""

from vocabx.stages import run_stage

if __name__ == "__main__":
    run_stage("estimate")
