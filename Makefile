PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-windows benchmark signatures

demo: .venv/installed
	$(BIN)/streameval demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2

test-windows: | $(BIN)/python
	PYTHON=$(BIN)/python .ci/windows

benchmark: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

# After the tests, if they say that a kernel's argument types are not listed.
signatures: .venv/installed-dev
	$(BIN)/python -m tests.signatures

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
