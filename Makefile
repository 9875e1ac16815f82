PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: quickstart test lint install tables benchmark

quickstart: install
	$(BIN)/python examples/quickstart.py

test: .venv/installed-dev
	$(BIN)/python -m pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "cdelib needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ .venv/installed

# Retrains the book's tables, resumably. Table 3 ends with status 1 where CLIP or GroupViT cannot be downloaded.
tables: .venv/installed-dev
	$(BIN)/cdelib sweep sweeps/table1.toml --out runs/table1 --publish $(FLAGS)
	$(BIN)/cdelib sweep sweeps/table2.toml --out runs/table2 --publish $(FLAGS)
	-$(BIN)/cdelib sweep sweeps/table3.toml --out runs/table3 --publish $(FLAGS)
	$(BIN)/python book/refresh.py

benchmark: install
	$(BIN)/python -m benchmarks --publish
	$(BIN)/python book/refresh.py
