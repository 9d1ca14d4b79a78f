PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export PYTHONPATH := $(CURDIR)
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test lint bench build clean
.PRECIOUS: $(VENV)/%.installed

demo: $(VENV)/demo.installed build
	$(BIN)/python examples/flights.py

test: $(VENV)/test.installed build
	$(BIN)/python -m pytest -q -n 2

lint: $(VENV)/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint fastlr/_core/*.pyx fastlr/_core/*.pxd
	$(BIN)/mypy

bench: $(VENV)/bench.installed build
	-$(BIN)/python -m pip install -q --group peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m pytest bench -q $(ARGS)

build: $(VENV)/build.installed $(VENV)/runtime.installed
	$(BIN)/python setup.py -q build_ext --inplace

clean:
	rm -rf build dist wheelhouse fastlr/_core/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q "pip>=25.1"

# One stamp for each dependency group of pyproject.toml.
$(VENV)/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --group $*
	touch $@
