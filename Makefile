PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The demo's model, if not its own local one, and more options, as in ARGS="--lang ja".
MODEL ?=
ARGS ?=
# The release that the local judge is tested on.
TORCH ?= torch==2.13.0

.PHONY: demo test lint messages

demo: $(VENV)/$(if $(filter-out local:%,$(MODEL)),.base,.local)
	$(BIN)/judgekit demo $(if $(MODEL),--model "$(MODEL)") $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest -q -n 2

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Updates the translations' catalogue, and lists what is untranslated. FROM=FILE fills it in.
messages: $(VENV)/.dev
	@$(BIN)/python -m tools.catalogue $(FROM)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: EXTRAS = .
$(VENV)/.dev: EXTRAS = ".[dev]"
$(VENV)/.local: EXTRAS = ".[local]" "$(TORCH)"
$(VENV)/.base $(VENV)/.dev $(VENV)/.local: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e $(EXTRAS)
	touch $@
