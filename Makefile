# Each target makes the environment that it needs, from $(PYTHON), under $(VENV).
PYTHON ?= python3
VENV ?= .venv
# More requirements for that environment, such as 'jax==0.10.*' or '.[cuda]'.
WITH ?=
# Arguments for pytest, `jupyter execute` or the benchmark.
ARGS ?=

BIN = $(VENV)/bin

.PHONY: demo test lint docs notebooks bench demo-table

demo: $(VENV)/.has-base
	@$(BIN)/gibbsjax demo

test: $(VENV)/.has-test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.has-docs
	$(BIN)/zensical build --strict --clean

notebooks: $(VENV)/.has-docs
	$(BIN)/jupyter-execute $(ARGS) notebooks/*.ipynb

bench: $(VENV)/.has-bench
	@$(BIN)/python -m bench $(ARGS)

demo-table: $(VENV)/.has-table
	$(BIN)/python -m bench.make_demo_table

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

.PRECIOUS: $(VENV)/.has-%
$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(if $(filter-out base,$*),[$*])' $(WITH)
	@touch $@
