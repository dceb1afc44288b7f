# Tests against TRL's own data preparation. It needs PyTorch, so it gets an environment of its own.

TRL_ENV := .venv-trl
TRL_VERSION := 1.21.0

.PHONY: test-trl

test-trl: $(TRL_ENV)/.installed-$(TRL_VERSION)
	OMP_NUM_THREADS=1 $(TRL_ENV)/bin/python -m pytest tests/training/test_trl.py

$(TRL_ENV)/.installed-$(TRL_VERSION): pyproject.toml
	test -x $(TRL_ENV)/bin/pip || $(PYTHON) -m venv $(TRL_ENV)
	$(TRL_ENV)/bin/pip install --quiet --disable-pip-version-check '$(TORCH)' trl==$(TRL_VERSION) --editable .
	touch $@
