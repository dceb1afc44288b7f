# Every target does its own set-up, in .venv.

PYTHON ?= python3
BIN := .venv/bin
TF4 := .venv-transformers4
TRANSFORMERS4 := transformers==4.57.6
PINS := pyproject.toml constraints.txt requirements-data.txt

.DEFAULT_GOAL := properties
.PHONY: properties test lint setup bench test-transformers4 constraints

properties: setup
	$(BIN)/python -m pytest properties regressions

# `diff` is tested between the two major versions of transformers, so each suite gets the other's Python.
test: lint $(TF4)/.installed
	CHATFUZZ_OTHER_PYTHON=$(CURDIR)/$(TF4)/bin/python $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 tests
	$(BIN)/python -m pytest properties regressions

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m benchmarks

test-transformers4: setup $(TF4)/.installed
	CHATFUZZ_OTHER_PYTHON=$(CURDIR)/$(BIN)/python $(TF4)/bin/python -m pytest --numprocesses auto --maxprocesses 4 tests
	$(TF4)/bin/python -m pytest properties regressions

setup: .venv/.installed

constraints:
	{ head -n 1 constraints.txt; $(BIN)/pip freeze --exclude-editable | grep -viE '^(llama.models|qwen.agent)=='; } > constraints.new
	mv constraints.new constraints.txt

# $(call install,folder,further arguments of pip)
define install
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "chatfuzz needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(1)/bin/pip || $(PYTHON) -m venv $(1)
	$(1)/bin/pip install --quiet --disable-pip-version-check --no-warn-conflicts --editable '.[dev]' $(2)
	$(1)/bin/pip install --quiet --disable-pip-version-check --no-deps --requirement requirements-data.txt
	touch $(1)/.installed
endef

.venv/.installed: $(PINS)
	$(call install,.venv,--constraint constraints.txt)

# transformers 4 needs older releases of these three; every other pin holds.
$(TF4)/.installed: $(PINS)
	mkdir -p $(TF4)
	grep -viE '^(transformers|tokenizers|huggingface.hub)==' constraints.txt > $(TF4)/constraints.txt
	$(call install,$(TF4),--constraint $(TF4)/constraints.txt '$(TRANSFORMERS4)')

include servers.mk
include training.mk
