"""Candidates, prices and a budget to a tokenizer and its predicted cost."""

from vocabx.stages import run_stage

if __name__ == "__main__":
    run_stage("select")
