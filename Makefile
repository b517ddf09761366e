PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/base
	$(BIN)/suffstat fit normal examples/simulated_sensors.csv --column temperature --by sensor

test: .venv/test
	$(BIN)/pytest -q -n auto

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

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
