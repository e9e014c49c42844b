# Needs only Python 3.11+ and make. Everything is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
DEMO := build/demo
QUESTION := Which category sold best in EMEA, by revenue?

.PHONY: demo test lint bench clean

demo: .venv/installed-local
	@rm -rf $(DEMO) && mkdir -p $(DEMO) && touch $(DEMO)/pyproject.toml
	@$(BIN)/python notebooks/sample_sales.py $(DEMO)/sales.csv
	@if $(BIN)/modelnb config model --json | grep -q '"value": null'; then export MODELNB_MODEL=local; fi; \
	set -x; $(BIN)/modelnb ask "$(QUESTION)" --data $(DEMO)/sales.csv -o $(DEMO)/report.ipynb
	$(BIN)/modelnb replay $(DEMO)/report.ipynb

test: .venv/installed-dev
	$(BIN)/python -m pytest -n auto --maxprocesses 4 -m "not real_model" $(ARGS)
	$(BIN)/python -m pytest -m real_model

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	PYTHONPATH=tests $(BIN)/python -m bench $(ARGS)

clean:
	rm -rf .venv build dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
