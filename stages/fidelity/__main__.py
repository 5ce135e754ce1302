"""Compare the two models beyond the logs."""

from vocabx.stages import run_stage

if __name__ == "__main__":
    run_stage("fidelity")
