PYTHON ?= python3
VENV ?= .venv
# Where `make test` gets the compiled core: build, or core-from-wheel.
CORE ?= build
BIN := $(VENV)/bin
export PYTHONPATH := $(CURDIR)
export MPLBACKEND := Agg
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test lint docs bench build wheel core-from-wheel check-installs clean
.PHONY: test-sanitize test-clang test-plain-c test-neon test-wine test-oldest test-sklearn
.PRECIOUS: $(VENV)/%.installed

demo: $(VENV)/demo.installed build
	$(BIN)/python examples/flights.py

test: $(VENV)/test.installed $(CORE)
	$(BIN)/python -m pytest -q -n 2 $(ARGS)

# scikit-learn's own tests, on fastlr.linear_model: make test-sklearn ARGS="test_ridge -k sparse"
test-sklearn: $(VENV)/test.installed $(CORE)
	$(BIN)/python tools/sklearn_tests.py $(ARGS)

lint: $(VENV)/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint fastlr/_core/*/*.pyx fastlr/_core/*/*.pxd
	$(BIN)/lint-imports
	$(BIN)/mypy

docs: $(VENV)/docs.installed
	$(BIN)/mkdocs build
	@echo "To read it, with search: $(PYTHON) -m http.server -b localhost -d build/site"

bench: $(VENV)/bench.installed build
	-$(BIN)/python -m pip install -q --group peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m pytest bench -q $(ARGS)

build: $(VENV)/build.installed $(VENV)/runtime.installed
	$(BIN)/python setup.py -q build_ext --inplace

wheel: $(VENV)/package.installed
	PYTHON=$(abspath $(BIN))/python tools/check_install.sh wheel

# Takes the modules from the wheel that `make wheel` built last, in place of compiling them again.
core-from-wheel: | $(BIN)/python
	$(BIN)/python tools/unpack_core.py

check-installs: $(VENV)/package.installed
	EXTRAS=yes PYTHON=$(abspath $(BIN))/python tools/check_install.sh wheel sdist git

test-sanitize test-clang test-plain-c: test-%: $(VENV)/test.installed
	PYTHON=$(abspath $(BIN))/python tools/test_build.sh $* $(ARGS)

test-neon: $(VENV)/test.installed
	PYTHON=$(abspath $(BIN))/python tools/test_neon.sh $(ARGS)

test-wine: $(VENV)/build.installed $(VENV)/runtime.installed
	PYTHON=$(abspath $(BIN))/python tools/test_wine.sh

# Give it the oldest Python: make test-oldest PYTHON=python3.10
test-oldest:
	PIP_CONSTRAINT=$(CURDIR)/tools/oldest.txt $(MAKE) test VENV=build/oldest

clean:
	rm -rf build dist wheelhouse fastlr/_core/*/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q "pip>=25.1"

# One stamp for each dependency group of pyproject.toml.
$(VENV)/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --group $*
	touch $@
