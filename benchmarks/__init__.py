"""Scripts behind the figures in docs/. Run them as `python -m benchmarks.NAME --help`.

CORPUS is a folder with train.jsonl.gz and test.jsonl.gz, and CORPORA a folder of those.
TOKENIZERS is a folder with one tokenizer folder for each of qwen3, llama3_1 and gemma3.
"""
