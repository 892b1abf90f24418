PYTHON ?= python3
BIN = .venv/bin

.PHONY: train test lint board

train: .venv/.installed
	$(BIN)/python scripts/train.py model=relu

test: .venv/.installed
	$(BIN)/pytest

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

board: .venv/.installed
	$(BIN)/tensorboard --logdir logs

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -qq --disable-pip-version-check uv

.venv/.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -e '.[dev]'
	touch $@
