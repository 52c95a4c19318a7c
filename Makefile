PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint bench chaos screenshots docs

run: $(VENV)/.runs
	$(BIN)/party-tui

test: $(VENV)/.tests
	$(BIN)/pytest -q -n auto

lint: $(VENV)/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.tests
	$(BIN)/python -m bench

chaos: $(VENV)/.tests
	$(BIN)/python -m tests.chaos

screenshots: $(VENV)/.tests
	$(BIN)/python -m scripts.screenshots
	$(BIN)/python -m scripts.web_screenshots

docs: $(VENV)/.tests
	$(BIN)/python -m scripts.cli_reference
	$(BIN)/python -m scripts.protocol_reference
	UPDATE_DOCS=1 $(BIN)/pytest -q tests/tui/test_table.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runs: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	@touch $@

$(VENV)/.tests: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[dev]'
	@touch $@ $(VENV)/.runs
