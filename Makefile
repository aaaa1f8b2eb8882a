PYTHON ?= python3
BIN := .venv/bin
CONFIG ?=

.PHONY: reproduce quick sweep compare ui bench test lint

reproduce: .venv/.core  ## every experiment, figure and verdict, into results/
	$(BIN)/gbbench reproduce

quick: .venv/.core  ## the same at a small size, into results/quick/
	$(BIN)/gbbench reproduce --quick

sweep: .venv/.core  ## make sweep [CONFIG=my.yaml]
	$(BIN)/gbbench sweep "$(or $(CONFIG),configs/sweeps/default.yaml)"

# Only a config of your own can need the other libraries.
compare: .venv/$(if $(CONFIG),.peers,.core)  ## make compare [CONFIG=my.yaml]
	$(BIN)/gbbench compare "$(or $(CONFIG),configs/comparisons/boosters.yaml)"

ui: .venv/.core  ## browse the runs in MLflow
	$(BIN)/gbbench ui

bench: .venv/.peers  ## time gbbench beside the other libraries
	$(BIN)/gbbench bench

# Many tests start processes, which would each compile the source where Python writes no bytecode.
test: .venv/.dev
	$(BIN)/python -m compileall -q gbbench
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 15) else "gbbench needs Python 3.11 to 3.14: make PYTHON=python3.13")'
	$(PYTHON) -m venv .venv

.venv/.core .venv/.peers .venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e ".$(filter-out [core],[$(subst .,,$(@F))])"
	touch $(sort .venv/.core $@)
