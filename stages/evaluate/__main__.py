"""Score the models by likelihood."""

from vocabx.stages import run_stage

if __name__ == "__main__":
    run_stage("evaluate")
