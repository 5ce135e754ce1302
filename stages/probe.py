"""The words and fragments that the base model rebuilds."""

from vocabx.stages import run_stage

if __name__ == "__main__":
    run_stage("probe")
