PYTHON ?= python3
BIN := .venv/bin
PYTEST := -q -n auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-oldest lint bench docs

demo: .venv/base
	$(BIN)/suffstat fit normal examples/simulated_sensors.csv --column temperature --by sensor

test: .venv/test
	$(BIN)/pytest $(PYTEST)

# The same tests, with each dependency at the version that pyproject.toml gives as its least.
test-oldest:
	$(PYTHON) -m venv .venv/oldest
	sed -n 's/^    "\(.*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > .venv/oldest/pins.txt
	.venv/oldest/bin/pip install -q -c .venv/oldest/pins.txt -e '.[test]'
	NUMBA_CACHE_DIR=$(CURDIR)/.venv/oldest/kernels .venv/oldest/bin/pytest $(PYTEST)

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Runs the manual's code to refresh its printed output and its figures, then builds site/.
docs: .venv/docs
	$(BIN)/python docs/pages.py
	$(BIN)/mkdocs build --strict

# These two variables would hold NumPy, and so the peers, to a slow kernel.
bench: .venv/bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ONLY)

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	@touch $@

.venv/%: .venv/base
	$(BIN)/pip install -q -e '.[$*]'
	@touch $@
