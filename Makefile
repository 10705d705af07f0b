PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: run install lint test bench

run: .venv/core
	$(BIN)/benchopt run . --config configs/quickstart.yml

install: .venv/extras

lint: .venv/extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# benchopt test starts the first python on the PATH, so it needs the environment activated.
test: lint
	$(BIN)/pytest -q
	. $(BIN)/activate && benchopt test . --skip-env -q

bench: .venv/extras
	$(BIN)/python -m benchmark_ngm.bench.race $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/extras: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[torch,peers,cluster,dev]'
	touch .venv/core $@
