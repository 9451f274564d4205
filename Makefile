# The first interpreter of version 3.14 or later. 3.14 comes first: onnxruntime, which the tests
# and the benchmarks use, has no build for 3.15.
PYTHON ?= $(shell for python in python3.14 python3 python python3.15; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null \
	&& echo $$python && break; done)
VENV ?= .venv
BIN := $(VENV)/bin
HOW_TO_GET_PYTHON := Get it from https://www.python.org/downloads/ or with `uv python install 3.14`.

# What each target installs, so that `make demo` does not wait for the development tools.
REQUIREMENTS_base := --editable .
REQUIREMENTS_dev := --editable '.[dask,onnx]' --group dev
REQUIREMENTS_torch := --editable '.[torch]'
REQUIREMENTS_bench := --editable '.[dask,onnx,torch]' --group bench

.PHONY: demo test lint docs bench test-hardware test-neon

demo: $(VENV)/installed-base
	$(BIN)/chainrule demo

test: $(VENV)/installed-dev
	$(BIN)/python -m pytest --quiet --numprocesses auto --cov

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed-dev
	$(BIN)/pdoc --docformat numpy --output-directory build/api chainrule
	@echo 'The API reference is in build/api/index.html.'

bench: $(VENV)/installed-bench
	$(BIN)/python benchmarks/training.py

test-hardware: $(VENV)/installed-dev $(VENV)/installed-bench
	$(BIN)/python benchmarks/hardware.py --output build/hardware.md

test-neon:
	tests/neon.sh

$(BIN)/python:
	@test -n '$(PYTHON)' || { echo 'chainrule needs Python 3.14 or later. $(HOW_TO_GET_PYTHON)'; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	@test $* = base || $(BIN)/python -c 'import sys; sys.exit(sys.version_info[:2] != (3, 14))' || { \
		echo 'This target needs Python 3.14, and $(VENV) has another version. $(HOW_TO_GET_PYTHON)'; \
		echo 'Then delete $(VENV) and run make again.'; exit 1; }
	$(BIN)/python -m pip install --quiet $(REQUIREMENTS_$*)
	touch $@
