"""Have the baseline answer the training requests."""

from vocabx.stages import run_stage

if __name__ == "__main__":
    run_stage("teach")
