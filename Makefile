PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint deploy/constraints.txt --editable

.PHONY: run test test-browser lint bench

run: .venv/.run
	@exec $(BIN)/kt-gateway serve $(ARGS)

test: .venv/.test
	$(BIN)/pytest -q -n 3 $(ARGS)

test-browser: .venv/.ci
	$(BIN)/pytest -q -m browser $(ARGS)

lint: .venv/.ci
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.test
	$(BIN)/python -m tests.bench $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.run: EXTRAS :=
.venv/.test: EXTRAS := [test]
.venv/.ci: EXTRAS := [test,ci,cluster,desktop,semantic,tui]
.venv/.run .venv/.test .venv/.ci: pyproject.toml deploy/constraints.txt | $(BIN)/pip
	$(INSTALL) '.$(EXTRAS)'
	@touch $@
