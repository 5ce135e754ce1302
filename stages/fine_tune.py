"""Train the side that the argument names: adapted or control."""

from vocabx.stages import run_stage

if __name__ == "__main__":
    run_stage("fine-tune")
