PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock
# Modules are compiled when they are first used, and hundreds of processes then share that.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint format broker differential soak bench lock

demo: .venv/installed
	@$(BIN)/schedaudit demo

# Many tests wait on a real server, so more workers than cores is quicker. The files keep their order, since xdist
# would leave those with a few long tests to the end.
test: .venv/installed-dev
	@tests/install-tools
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

quick: .venv/installed-dev
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder \
		-m 'not (control_plane or broker or browser or monitoring or slow)' $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-dev
	$(BIN)/ruff check --fix --quiet --exit-zero .
	$(BIN)/ruff format .

broker:
	exec $(PYTHON) -I tests/support/broker.py

differential: .venv/installed-dev
	$(BIN)/python -m tests.differential $(ARGS)

soak: .venv/installed-dev
	$(BIN)/python -m tests.soak $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate pyproject.toml \
		--output-file requirements.lock

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --no-compile --editable '.[dev]'
	@touch $@ .venv/installed
