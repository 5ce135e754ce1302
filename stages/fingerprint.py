"""Check the params, and note the code, the logs, the base model and the machine for the other stages."""

from vocabx.stages import run_stage

if __name__ == "__main__":
    run_stage("fingerprint")
