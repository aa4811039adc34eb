PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Under worksteal, neighbouring tests stay in one process and share their fixtures.
PYTEST := $(BIN)/pytest -n auto --dist worksteal

.PHONY: demo test test-slow lint benchmark docs

demo: $(VENV)/.run
	$(BIN)/fspipe data=wine

test: $(VENV)/.test
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/.test
	$(BIN)/python -m compileall -q fspipe  # or each process that a test starts may do it again
	$(PYTEST) -m slow

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.benchmark
	$(BIN)/python -m pip install --quiet --no-deps skfeature-gli  # its own pins are too old
	$(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks.process wine start tall wide huge
	[ -z "$$FSPIPE_TEST_DATA" ] || $(BIN)/python -m benchmarks.quality
	[ -z "$$FSPIPE_TEST_DATA" ] || $(BIN)/python -m benchmarks.boosted
	[ -z "$$FSPIPE_TEST_DATA" ] || $(BIN)/python -m benchmarks.survival

docs: $(VENV)/.run
	$(BIN)/fspipe methods --markdown > docs/methods.md

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	@touch $@

# Any other marker installs the extra of its name.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	@touch $@ $(VENV)/.run
