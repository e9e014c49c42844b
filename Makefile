# Needs only Python 3.11+ and make; `lint` and `extension` also need Node 20+. Python packages go into .venv.
PYTHON ?= python3
BIN := .venv/bin
DEMO := build/demo
QUESTION := Which category sold best in EMEA, by revenue?

.PHONY: demo test lint extension bench soak eval clean

demo: .venv/installed-local
	@rm -rf $(DEMO) && mkdir -p $(DEMO) && touch $(DEMO)/pyproject.toml
	@$(BIN)/python notebooks/sample_sales.py $(DEMO)/sales.csv
	@if $(BIN)/modelnb config model --json | grep -q '"value": null'; then export MODELNB_MODEL=local; fi; \
	set -x; $(BIN)/modelnb ask "$(QUESTION)" --data $(DEMO)/sales.csv -o $(DEMO)/report.ipynb
	$(BIN)/modelnb replay $(DEMO)/report.ipynb

# A sandbox cannot write bytecode, so without compileall each kernel of an editable install would compile the guest.
test: .venv/installed-dev
	$(BIN)/python -m compileall -q kernel
	$(BIN)/python -m pytest -n auto --maxprocesses 4 $(ARGS)

lint: .venv/installed-dev extension/node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd extension && npm run --silent lint

# The bundle is committed, so that installing needs no Node.
extension: extension/node_modules/.installed
	cd extension && npm run --silent build
	$(PYTHON) extension/digest.py > extension/bundle/sources.sha256

bench: .venv/installed-dev
	PYTHONPATH=tests $(BIN)/python -m bench $(ARGS)

# Needs Linux, and user namespaces for the disk that it fills.
soak: .venv/installed-dev
	PYTHONPATH=tests $(BIN)/python -m soak $(ARGS)

eval: .venv/installed-dev
	PYTHONPATH=tests $(BIN)/python -m evaluation $(DIR) $(ARGS)

clean:
	rm -rf .venv build dist extension/lib extension/node_modules

$(BIN)/python:
	$(PYTHON) -m venv .venv

# An editable install copies the bundle, so a new bundle needs a new install.
# rfc3987-syntax is optional, and adds two seconds to each start of papermill or Jupyter: that would slow the tests, and
# flatter us in the benchmarks.
.venv/installed-%: pyproject.toml extension/bundle/sources.sha256 | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@$(BIN)/python -m pip uninstall --yes -qq rfc3987-syntax
	@touch $@

extension/node_modules/.installed: extension/package-lock.json
	cd extension && npm ci --no-audit --no-fund --ignore-scripts
	@touch $@
