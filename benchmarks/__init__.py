"""Scripts behind the figures in docs/. Run them as `python -m benchmarks.NAME --help`.

CORPORA is a folder of corpora, each a folder with train.jsonl.gz and test.jsonl.gz.
TOKENIZERS is a folder with one tokenizer folder for each of qwen3, llama3_1 and gemma3.
"""
