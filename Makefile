PYTHON ?= python3
BIN := .venv/bin
# NVIDIA's compiler wheels are large, so they are installed only where there is no nvcc.
ifeq ($(shell command -v nvcc),)
EXTRAS := dev,nvcc
else
EXTRAS := dev
endif

.PHONY: check test lint
check: .venv/installed
	$(BIN)/nfc check

test: .venv/installed
	$(BIN)/pytest --numprocesses=auto

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$(EXTRAS)]'
	touch $@
