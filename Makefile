PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
MODEL ?= local:/google/flan-t5-base
# The release that the local judge is tested on.
TORCH ?= torch==2.13.0

.PHONY: demo test lint messages

demo: $(VENV)/$(if $(filter local:%,$(MODEL)),.local,.base)
	$(BIN)/judgekit demo --model "$(MODEL)"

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
