PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run demo lint test test-n8n test-docker bench screenshots example

run: $(INSTALLED)
	$(BIN)/n8n-advisor $(ARGS)

demo: $(INSTALLED)
	$(BIN)/n8n-advisor demo $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/python -m tests.lab.install servers
	$(BIN)/pytest --numprocesses 3 $(ARGS)

test-n8n: $(INSTALLED)
	$(BIN)/python -m tests.lab.install servers n8n
	$(BIN)/pytest -m n8n $(ARGS)

test-docker: $(INSTALLED)
	$(BIN)/python -m tests.lab.install servers docker n8n
	$(BIN)/pytest -m docker $(ARGS)

bench: $(INSTALLED)
	$(BIN)/python -m tests.lab.install servers
	$(BIN)/python -m tests.benchmarks $(ARGS)

screenshots: $(INSTALLED)
	$(BIN)/python -m tests.screenshots

example: export SAVE_EXAMPLE_AS := $(CURDIR)/checklists/examples/cutover-signed.toml
example:
	$(MAKE) test-n8n ARGS=tests/n8n/test_cutover.py

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade --editable . --group dev
	touch $@
