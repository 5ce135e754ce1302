PYTHON ?= python3
BIN := .venv/bin
export DO_NOT_TRACK := 1
export DVC_NO_ANALYTICS := 1
export PREFECT_SERVER_ANALYTICS_ENABLED := false
export VOCABX_TOKENIZERS ?= $(CURDIR)/.venv/tokenizers

.PHONY: run test quick docs install

run: install
	@$(BIN)/vocabx run

test: install .venv/tokenizers/smollm2
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

quick: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -m "not slow"

docs: install
	$(BIN)/python -m docs.generate

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[test]"
	touch $@

.venv/tokenizers/smollm2: | install
	$(BIN)/python -m tests.fetch_tokenizer HuggingFaceTB/SmolLM2-135M-Instruct $@
