PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint clients test-intercept pin

demo: $(VENV)/.base
	$(BIN)/limpet demo

# Tests that need the real clients, Chromium or PostgreSQL are skipped where those are missing.
test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m "not intercept" $(ARGS)

# Needs Python 3.12 or later: make test-intercept PYTHON=python3.12 VENV=.venv312
test-intercept: $(VENV)/.intercept
	$(BIN)/pytest -m intercept tests/proxy/transports/test_intercept.py tests/released $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clients: .clients/.installed

pin: $(VENV)/.dev
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		--quiet --output-file constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Limpet needs Python 3.11+: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev,postgres,train]'
	@touch $@ $(VENV)/.base

$(VENV)/.intercept: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[intercept]' hypothesis pytest pytest-asyncio pytest-timeout trustme
	@touch $@

.clients/.installed: clients.txt
	npm install --prefix .clients --no-fund --no-audit --no-package-lock --loglevel error $$(cat clients.txt)
	@touch $@
