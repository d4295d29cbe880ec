PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
NATIVE := $(wildcard src/jitscope/recorder/native/* src/jitscope/frameworks/cupti/*.c)

.PHONY: demo test lint bench clean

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
	for each in startup calls builds libraries cache_numba cache_dace; do PATH="$(BIN):$$PATH" python benchmarks/$$each.py || exit; done

clean:
	rm -rf $(VENV) build dist src/*.egg-info src/jitscope/recorder/*.so src/jitscope/frameworks/cupti/*.so

$(VENV)/.pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	touch $@

$(VENV)/.demo: $(VENV)/.pip pyproject.toml setup.py $(NATIVE)
	$(BIN)/python -m pip install --quiet -e '.[numba]'
	touch $@

$(VENV)/.dev: $(VENV)/.pip pyproject.toml setup.py $(NATIVE)
	$(BIN)/python -m pip install --quiet -e '.[numba,opencl,loopy,dace,gt4py,jax,triton]' --group test --group lint
	touch $@

$(VENV)/.bench: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --group bench
	touch $@
