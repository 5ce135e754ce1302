PYTHON ?= python3
BIN := .venv/bin
export DO_NOT_TRACK := 1
export DVC_NO_ANALYTICS := 1
export PREFECT_SERVER_ANALYTICS_ENABLED := false
export VOCABX_TOKENIZERS ?= $(CURDIR)/.venv/tokenizers

.PHONY: run test quick docs gpu install

run: install
	@$(BIN)/vocabx run

test: install $(addprefix .venv/tokenizers/,smollm2 gpt2 olmo2 pythia)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

quick: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m "not slow"

docs: install
	$(BIN)/python -m docs.generate

# Needs only torch, transformers and peft, and no network, so it installs nothing.
gpu:
	HF_HUB_OFFLINE=1 $(if $(wildcard .venv/installed),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	@# A torch that is already installed, such as a CUDA build, is kept, with what it pins.
	if $(BIN)/pip show --quiet torch 2>/dev/null; then grep -Ev '^(torch|triton|sympy|mpmath)==' constraints.txt; \
	else cat constraints.txt; fi > .venv/constraints.txt
	$(BIN)/pip install --constraint .venv/constraints.txt --editable ".[test]"
	touch $@

hub_smollm2 := HuggingFaceTB/SmolLM2-135M-Instruct
hub_gpt2 := openai-community/gpt2
hub_olmo2 := allenai/OLMo-2-0425-1B-Instruct
hub_pythia := EleutherAI/pythia-70m

.venv/tokenizers/%: | install
	$(BIN)/python -m tests.fetch_tokenizer $(hub_$*) $@
