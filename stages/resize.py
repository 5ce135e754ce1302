"""The tokenizer and the base model to a model whose rows match."""

from vocabx.stages import run_stage

if __name__ == "__main__":
    run_stage("resize")
