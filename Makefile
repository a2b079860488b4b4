PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin

.PHONY: demo test lint schemas benchmarks-env

demo: .venv/installed-demo
	$(BIN)/gearwatch demo $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadgroup $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: .venv/installed-dev
	$(BIN)/python -m agent.messages.kinds docs/schemas

benchmarks-env: .venv/installed-benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
