PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
NATIVE := $(wildcard src/jitscope/recorder/native/* src/jitscope/frameworks/cupti/*.c)
BENCHMARKS := startup builds libraries explaining scale traps verdicts cache_numba cache_dace
MATRIX_TESTS ?= tests/frameworks tests/recorder tests/api tests/buildcache

.PHONY: demo test lint bench bench-all test-gpu test-ndsl test-matrix clean

demo: $(VENV)/.demo
	$(BIN)/jitscope demo

test: $(VENV)/.dev
	PATH="$(BIN):$$PATH" pytest -n 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	PATH="$(BIN):$$PATH" python benchmarks/calls.py

bench-all: bench
	for each in $(BENCHMARKS); do PATH="$(BIN):$$PATH" python benchmarks/$$each.py || exit; done

# In the active environment, which needs jitscope and the GPU builds of the frameworks; see docs/cuda.md.
test-gpu:
	$(PYTHON) -c 'import ctypes; assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0, "there is no usable GPU"'
	$(PYTHON) -m pytest -m gpu $(shell find tests -name "*_gpu.py") tests/frameworks/test_accidents.py
	$(PYTHON) benchmarks/gpu.py
	for suite in stream stencils; do for kind in cuda opencl; do $(PYTHON) -m jitscope bench $$suite -k $$kind || exit; done; done

# In the active environment too, since NDSL has to be installed from its source.
test-ndsl:
	$(PYTHON) -c 'import ndsl'
	$(PYTHON) -m pytest -m ndsl tests/frameworks/ndsl

# $(1) is a dependency group, $(2) its Python, and $(3) the tests.
define matrix
	$(2) -m venv $(VENV)-$(1)
	$(VENV)-$(1)/bin/python -m pip install --quiet 'pip>=25.1'
	$(VENV)-$(1)/bin/python -m pip install --quiet -e . --group $(1)
	PATH="$(abspath $(VENV))-$(1)/bin:$$PATH" pytest -n 2 --dist loadfile $(3)
endef

test-matrix: matrix-oldest matrix-dace1 matrix-newest
matrix-oldest:
	$(call matrix,oldest,python3.11,$(MATRIX_TESTS))
matrix-dace1:
	$(call matrix,dace1,python3.11,tests/frameworks/dace/test_adapter.py)
matrix-newest:
	$(call matrix,newest,python3.13,$(MATRIX_TESTS))

clean:
	rm -rf $(VENV) $(VENV)-* build dist src/*.egg-info src/jitscope/recorder/*.so src/jitscope/frameworks/cupti/*.so

$(VENV)/.pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	touch $@

$(VENV)/.demo: $(VENV)/.pip pyproject.toml setup.py $(NATIVE)
	$(BIN)/python -m pip install --quiet -e '.[numba]'
	touch $@

# In two steps: given everything at once, pip backtracks for minutes.
$(VENV)/.dev: $(VENV)/.pip pyproject.toml setup.py $(NATIVE)
	$(BIN)/python -m pip install --quiet -e '.[numba,opencl,loopy,dace,gt4py,jax,triton,mpi]'
	$(BIN)/python -m pip install --quiet --group test --group lint
	touch $@

$(VENV)/.bench: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --group bench
	touch $@
