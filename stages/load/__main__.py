"""Measure both models on a busy server."""

from vocabx.stages import run_stage

if __name__ == "__main__":
    run_stage("load")
