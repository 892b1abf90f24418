PYTHON ?= python3
BIN = .venv/bin
INSTALL = $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt
COMPILE = $(BIN)/python -m compileall -q src # uv compiles no editable install.
CHECK_VERSION = -c 'import sys; sys.exit(0 if sys.version_info >= (3, 15) else sys.argv[1])'

.PHONY: train quick test lint board

train: .venv/.base
	$(BIN)/python scripts/train.py model=relu

board: .venv/.base
	$(BIN)/tensorboard --logdir logs

quick: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal -m 'not slow and not hub'

# httpcore2 2.19 raises "timeout is too large" if the environment's HF_HUB_ETAG_TIMEOUT is much above this one.
test: .venv/.dev
	OMP_NUM_THREADS=1 HF_HUB_ETAG_TIMEOUT=1500000 $(BIN)/pytest -n 2 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

.venv/.python3.15:
	@test -e .venv || $(PYTHON) $(CHECK_VERSION) 'Kindling needs Python 3.15. Name one: make PYTHON=python3.15'
	test -e .venv || $(PYTHON) -m venv .venv
	@$(BIN)/python $(CHECK_VERSION) '.venv has a Python older than 3.15. Delete it (rm -r .venv) and run make again.'
	test -e $(BIN)/uv || $(BIN)/python -m pip install -qq --disable-pip-version-check -c constraints.txt uv
	touch $@

.venv/.base: pyproject.toml constraints.txt | .venv/.python3.15
	$(INSTALL) -e .
	$(COMPILE)
	touch $@

.venv/.dev: pyproject.toml constraints.txt | .venv/.python3.15
	$(INSTALL) -e '.[dev]'
	$(COMPILE)
	touch $@ .venv/.base
