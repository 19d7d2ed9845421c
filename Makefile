PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint deploy/constraints.txt --editable

# Some images set this, and each start of the gateway would then compile all of its source.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow test-browser test-cluster test-servers test-mcp test-specs lint bench chaos soak docs

run: .venv/.run
	@exec $(BIN)/kt-gateway serve $(ARGS)

test: .venv/.test
	$(BIN)/pytest -q -n 3 -m "not slow and not browser" $(ARGS)

test-slow: .venv/.test
	$(BIN)/pytest -q -n 3 -m slow $(ARGS)

test-browser: .venv/.ci
	$(BIN)/pytest -q -m browser $(ARGS)

# The tests start PostgreSQL and Temporal themselves. The second line is other suites, on PostgreSQL.
ON_POSTGRES := tests/end_to_end/test_teams.py \
	$(addprefix tests/engine/,store turn/test_turns.py turn/test_forks.py tools/memory/test_search.py) \
	tests/engine/tools/test_knowledge.py tests/gateway/core/test_outages.py tests/gateway/core/test_floods.py \
	$(addprefix tests/gateway/core/,test_budgets.py test_delivery.py test_runs.py) \
	$(addprefix tests/gateway/maintenance/,test_erase.py test_sessions_cli.py) \
	$(addprefix tests/gateway/,chat/test_commands.py cli/test_knowledge.py web/api/test_routes.py) \
	tests/gateway/web/members tests/gateway/schedules/test_from_chat.py

test-cluster: .venv/.ci
	$(BIN)/pytest -q tests/cluster $(ARGS)
	KT_TEST_DATABASE=postgresql $(BIN)/pytest -q -n 3 $(ON_POSTGRES)

# The tests start the chat servers themselves. Synapse has an environment of its own.
test-servers: .venv/.ci .venv/.synapse
	$(BIN)/pytest -q -n 2 tests/servers $(ARGS)

.venv/.synapse: | $(BIN)/pip
	$(BIN)/python -m venv .venv/synapse
	.venv/synapse/bin/pip install --quiet matrix-synapse==1.163.2
	@touch $@

# The MCP conformance suite needs Node.js 22. The date pins the packages that it depends on.
NODE := $(CURDIR)/.venv/node
WITH_NODE := PATH="$(NODE)/bin:$$PATH"

test-mcp: .venv/.test .venv/.conformance
	$(WITH_NODE) tests/mcp_conformance/run

.venv/.conformance: Makefile | $(BIN)/pip
	micromamba create --quiet --yes --prefix "$(NODE)" --channel conda-forge nodejs=22.22.3
	$(WITH_NODE) npm install --loglevel error --global --prefix "$(NODE)" --ignore-scripts \
		--before 2026-12-01 @modelcontextprotocol/conformance@0.1.16
	@touch $@

test-specs: .venv/.test
	$(BIN)/python -m tests.specs --specs "$(SPECS)" $(ARGS)

lint: .venv/.ci
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.test
	$(BIN)/python -m tests.bench $(ARGS)

chaos: .venv/.test
	$(BIN)/python -m tests.chaos $(ARGS)

soak: .venv/.test
	$(BIN)/python -m tests.chaos.soak $(ARGS)

docs: .venv/.test
	$(BIN)/python -m tests.reference
	$(BIN)/python -m tests.released.surface

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@# The pip that comes with Python 3.11 takes over twice as long to install the rest.
	$(BIN)/python -m pip install --quiet --constraint deploy/constraints.txt pip

.venv/.run: EXTRAS :=
.venv/.test: EXTRAS := [test,otel]
.venv/.ci: EXTRAS := [test,ci,analysis,cluster,desktop,email,heic,matrix,otel,semantic,tui]
.venv/.run .venv/.test .venv/.ci: pyproject.toml deploy/constraints.txt | $(BIN)/pip
	$(INSTALL) '.$(EXTRAS)'
	@# Unlike pip, this uses every core. Like pip, it passes over a file that does not compile.
	@$(BIN)/python -m compileall -qq -j 0 .venv/lib engine adapters gateway || true
	@touch $@
