"""Both models on the same held-out requests, to measured cost and quality."""

from vocabx.stages import run_stage

if __name__ == "__main__":
    run_stage("serve-benchmark")
