"""Logs to train, validation and test conversations."""

from vocabx.stages import run_stage

if __name__ == "__main__":
    run_stage("sample")
