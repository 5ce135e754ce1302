"""Compare the row initialisers."""

from vocabx.stages import run_stage

if __name__ == "__main__":
    run_stage("inits")
