# `make run` and `make test` do all their own set-up, in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
FLOORS := .venv-floors

.PHONY: run ui test lint docs floors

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

# The manual as a site, in build/docs. Any warning fails the build.
docs: $(VENV)/.tests
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

# The oldest versions that pyproject.toml admits, with the newest of what they need in turn, and
# then with the oldest SQLAlchemy series that MLflow admits. The venv is built anew each time, on
# our oldest Python, for which they have wheels. uv downloads torch (3 GB) only the first time.
floors:
	python3.11 -m venv --clear $(FLOORS)
	$(FLOORS)/bin/python tests/floors/pins.py > $(FLOORS)/floors.txt
	$(FLOORS)/bin/python -m pip install --quiet uv
	$(FLOORS)/bin/python -m uv pip install --quiet --constraint $(FLOORS)/floors.txt \
		--editable ".[hf,vision,medical,datasets,onnx,lightning,launchers]" hypothesis pytest
	$(FLOORS)/bin/python -m pytest tests/floors/main_job.py $(ARGS)
	$(FLOORS)/bin/python -m uv pip install --quiet alembic "sqlalchemy<2"
	$(FLOORS)/bin/python -m pytest tests/floors/main_job.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runs: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) torch==2.13.0
	$(INSTALL) --editable .
	touch $@

$(VENV)/.tests: $(VENV)/.runs
	$(INSTALL) --editable ".[dev,hf,medical,datasets,onnx,lightning,launchers]"
	touch $@
