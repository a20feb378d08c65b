PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The tests start Python hundreds of times, and images often forbid it to keep its bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test quick-test lint system-test lowest format constraints

demo: install
	$(BIN)/demur demo

install: $(VENV)/.installed

# Lint keeps only one core busy, so it runs beside the tests.
test: $(VENV)/.installed-dev
	$(MAKE) -j 2 lint quick-test

quick-test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs PostgreSQL, PgBouncer, HAProxy, Chromium, curl, Java and Node; .ci/run installs them.
system-test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal -m system

# The main job, on the lowest versions of the direct dependencies, installed as a user would.
lowest: $(BIN)/uv
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT \
		&& $(BIN)/uv venv -q --python $(BIN)/python "$$folder" \
		&& $(BIN)/uv pip install -q --system-certs --python "$$folder" --resolution lowest-direct \
			--reinstall-package demur '.[onnx,text,postgres]' \
		&& "$$folder/bin/python" -m tests.deployment.main_job

format: $(VENV)/.installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

constraints: $(BIN)/uv
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --all-extras --no-annotate \
		--no-header --upgrade pyproject.toml -o constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q uv

# uv installs in seconds what takes pip minutes. It is told to trust what the system trusts.
INSTALL = $(BIN)/uv pip install -q --system-certs --compile-bytecode --python $(BIN)/python -c constraints.txt -e
# uv leaves an editable project uncompiled, which slows each start where Python may not write.
COMPILE = $(BIN)/python -m compileall -q src app core migrations

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) .
	$(COMPILE)
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[dev]'
	$(COMPILE)
	touch $@
