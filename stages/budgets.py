"""The predicted cost at caps on either side of the chosen one."""

from vocabx.stages import run_stage

if __name__ == "__main__":
    run_stage("budgets")
