"""Every result to one HTML page."""

from vocabx.stages import run_stage

if __name__ == "__main__":
    run_stage("report")
