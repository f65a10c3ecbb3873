# `make run` and `make test` do all their own set-up, in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run ui test lint

run: $(VENV)/.runs
	$(BIN)/python -m honesteval.run $(ARGS)

ui: $(VENV)/.runs
	$(BIN)/python -m honesteval ui $(ARGS)

test: $(VENV)/.tests
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: $(VENV)/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runs: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) torch==2.13.0
	$(INSTALL) --editable .
	touch $@

$(VENV)/.tests: $(VENV)/.runs
	$(INSTALL) --editable ".[dev,hf,lightning,launchers]"
	touch $@
