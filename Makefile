PYTHON ?= python3
BIN := .venv/bin
CORES ?= all

.PHONY: demo test lint kaldi

demo: .venv/installed
	$(BIN)/snakemake --cores $(CORES) --configfile demo/config.yaml

test: .venv/installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakemake --lint
	$(BIN)/snakefmt --check Snakefile workflow

# Kaldi's own programs, for the tests that compare with them. Needs micromamba.
kaldi: .kaldi

.kaldi:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.kaldi" --channel conda-forge 'kaldi=5.5.1172=cpu*'

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
