PYTHON ?= python3
UV_VERSION := 0.14.0
BIOME_VERSION := 2.3.8
WORKER := lib/flowassay/platforms/n8n/engine/worker

# The environment from environment.yml already holds everything; anywhere else we build .venv.
ifdef FLOWASSAY_CONDA
BIN := $(CONDA_PREFIX)/bin
READY :=
else
BIN := .venv/bin
READY := .venv/.ready
endif

export JUPYTER_PREFER_ENV_PATH := 1

.PHONY: setup report test test-install test-engines lint lab bench lock rules results

setup: $(READY)

.venv/.ready: requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "flowassay needs Python 3.11 or newer: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv==$(UV_VERSION)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock -e .
	$(BIN)/python -m compileall -q lib
	touch $@

report: setup
ifdef STUDY
	@name=$$("$(BIN)/flowassay" validate "$(STUDY)" --name) && \
	{ "$(BIN)/flowassay" run "$(STUDY)" --run "data/runs/$$name"; sampled=$$?; [ $$sampled -le 1 ]; } && \
	"$(BIN)/flowassay" report "data/runs/$$name" --out "reports/$$name" && \
	"$(BIN)/flowassay" index reports && exit $$sampled
else
	@for run in data/recorded/*/; do \
		"$(BIN)/flowassay" report "$$run" --out "reports/$$(basename "$$run")" || exit; \
	done
	@"$(BIN)/flowassay" index reports --first n8n
endif

test: setup
	"$(BIN)/pytest" --numprocesses 2 --dist loadscope

# Installs into new environments, so it needs the package index.
test-install: .venv/.ready
	.venv/bin/pytest tests/install

# Installs both engines for this user, which accepts n8n's licence. It gets Node 24 and Python 3.12 from conda-forge if it must.
test-engines: setup
	@set -e; cache=$${XDG_CACHE_HOME:-$$HOME/.cache}/flowassay; \
	from_conda() { \
		conda=$$(command -v micromamba || command -v mamba || command -v conda) || { echo "This needs $$2, or conda to get it." >&2; exit 1; }; \
		"$$conda" create --quiet --yes --prefix "$$cache/$$1" --channel conda-forge "$$2"; \
	}; \
	node=$${FLOWASSAY_NODE:-$$(command -v node || true)}; \
	if ! "$$node" --version 2>/dev/null | grep -q '^v24\.'; then \
		node=$$cache/node24/bin/node; [ -x "$$node" ] || from_conda node24 nodejs=24; \
	fi; \
	export FLOWASSAY_NODE="$$node" PATH="$$(dirname "$$node"):$$PATH"; \
	(cd $(WORKER) && npx --yes @biomejs/biome@$(BIOME_VERSION) ci .); \
	"$(BIN)/flowassay" engine install n8n --yes; \
	if ! "$(BIN)/flowassay" engine install dify; then \
		python=$$cache/python312/bin/python; [ -x "$$python" ] || from_conda python312 python=3.12; \
		"$(BIN)/flowassay" engine install dify --python "$$python"; \
	fi; \
	"$(BIN)/pytest" --numprocesses 2 tests/engines

lint: setup
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache

lab: setup
	"$(BIN)/jupyter" lab --ServerApp.root_dir=. notebooks/00_start_here.ipynb

bench: setup
	"$(BIN)/python" -m compileall -q lib
	PYTHONPATH=tests "$(BIN)/python" -m bench $(ONLY)

rules: setup
	"$(BIN)/python" tests/rules_page.py

lock:
	"$(BIN)/uv" pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.lock

results: setup
	"$(BIN)/python" tests/store_results.py
