# Each target sets up what it needs. Only Python 3.11 or newer has to be there.
PYTHON ?= python3
VENV ?= .venv
CACHE ?= .cache
ARGS ?=

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: help run demo test test-intercept test-packaging test-live lint docs bench lock
.PHONY: fuzz test-crashes
.DELETE_ON_ERROR:

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{printf "make %-15s %s\n", $$1, $$2}'

run: $(VENV)/.has-toolrein ## Serve with ./rules
	$(BIN)/toolrein serve $(ARGS)

demo: $(VENV)/.has-toolrein ## Watch a scripted agent go through the proxy
	@$(BIN)/toolrein demo $(ARGS)

test: $(VENV)/.has-dev ## Run the tests
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

test-packaging: $(VENV)/.has-dev ## Install from a wheel and from git, then run what was installed
	$(BIN)/pytest -n 2 -m packaging tests/test_packaging.py $(ARGS)

.PHONY: test-nodes
test-nodes: $(VENV)/.has-dev ## Put two nodes on PostgreSQL through crowds, kills, failovers and an upgrade
	$(BIN)/pytest -m crowd tests/nodes $(ARGS)

.PHONY: bench-nodes
bench-nodes: $(VENV)/.has-dev $(VENV)/.has-bench ## Measure two nodes on PostgreSQL; needs it and PgBouncer
	PYTHONPATH=tests:$$PYTHONPATH $(BIN)/python -m benchmarks.nodes $(ARGS)

.PHONY: test-crashes fuzz
test-crashes: $(VENV)/.has-dev ## Kill the proxy under load 20 times, then check the audit
	$(BIN)/pytest -m crashes tests/faults $(ARGS)

fuzz: $(VENV)/.has-dev ## Fuzz the SSE framer, the dialects and the rule loader
	$(INSTALL) --requirement fuzz/requirements.txt
	PYTHONPATH=tests:$$PYTHONPATH $(BIN)/python -m fuzz $(ARGS)

# mitmproxy needs Python 3.12. If $(PYTHON) is older, a newer one gets an environment of its own.
IS_NEW := -c 'import sys; sys.exit(sys.version_info < (3, 12))'
NEW_PYTHON ?= $(shell for python in python3.13 python3.12 python3.14 $(PYTHON) \
	"$$(pyenv root 2>/dev/null)"/versions/3.1[2-9]*/bin/python; do \
	"$$python" $(IS_NEW) 2>/dev/null && { echo "$$python"; break; }; done)

test-intercept: | $(BIN)/python ## Test the mitmproxy door over TLS, on Python 3.12 or newer
	@if $(BIN)/python $(IS_NEW); then $(MAKE) intercept-tests; \
	else python='$(NEW_PYTHON)'; \
		test -n "$$python" || { echo 'Name a Python 3.12 or newer: make test-intercept NEW_PYTHON=...' >&2; exit 1; }; \
		$(MAKE) intercept-tests PYTHON="$$python" VENV=$(CACHE)/intercept; fi

.PHONY: intercept-tests
intercept-tests: $(VENV)/.has-dev
	TOOLREIN_REQUIRE_INTERCEPT=1 $(BIN)/pytest tests/intercept $(ARGS)

lint: $(VENV)/.has-dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.PHONY: lint-chart
CHART := charts/toolrein --set image=toolrein:local,serviceMonitor.enabled=true,dashboards.enabled=true

lint-chart: ## Lint and render the Helm chart; needs helm
	helm lint --strict $(CHART) $(ARGS)
	helm template toolrein $(CHART) $(ARGS) >/dev/null

docs: $(VENV)/.has-toolrein ## Write docs/reference from the code
	$(BIN)/python scripts/reference.py

# The other gateways, each in an environment of its own. Portkey needs Node.js and npm.
PEERS := $(CACHE)/peers
LITELLM := 1.108.22
PORTKEY := 1.15.2
SMG := 1.13.0

bench: $(VENV)/.has-bench $(if $(findstring --target,$(ARGS)),,bench-peers) ## Measure toolrein beside a bare relay, LiteLLM, Portkey and SMG
	$(BIN)/python -m benchmarks --peers $(PEERS) $(ARGS)

.PHONY: endurance
endurance: $(VENV)/.has-bench ## Measure 2,000 streams, a large request, a long log and a 10-minute soak
	for check in streams neighbours long-log soak; do $(BIN)/python -m benchmarks.endurance $$check || exit; done

.PHONY: bench-peers
bench-peers: $(PEERS)/litellm/.has-$(LITELLM) $(PEERS)/portkey/.has-$(PORTKEY) $(PEERS)/smg/.has-$(SMG) ## Install LiteLLM, Portkey and SMG for make bench

$(PEERS)/smg/.has-$(SMG):
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --only-binary smg 'smg==$(SMG)'
	@touch $@

$(PEERS)/litellm/.has-$(LITELLM):
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check 'litellm[proxy]==$(LITELLM)'
	@touch $@

# With a newer @hono/node-server, Portkey answers every stream with a 500.
$(PEERS)/portkey/.has-$(PORTKEY):
	rm -rf $(@D) && mkdir -p $(@D)
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix $(@D) \
		@portkey-ai/gateway@$(PORTKEY) @hono/node-server@1.13.8 @hono/node-ws@1.2.0
	@touch $@

lock: | $(BIN)/python ## Pin dependencies in constraints.txt; ARGS=--upgrade moves the pins
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip compile --quiet --system-certs --python $(BIN)/python --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make lock' --output-file constraints.txt \
		--extra dev pyproject.toml benchmarks/requirements.txt $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo 'toolrein needs Python 3.11 or newer. Name one: make PYTHON=python3.11 ...' >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-toolrein: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.has-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/.has-toolrein

$(VENV)/.has-bench: benchmarks/requirements.txt $(VENV)/.has-toolrein
	$(INSTALL) --requirement $<
	@touch $@

# A real model. With TOOLREIN_LIVE_URL set, nothing is downloaded.
LIVE := $(CACHE)/live
CONDA ?= $(firstword $(shell command -v micromamba; command -v mamba; command -v conda))
LLAMA_SERVER ?= $(LIVE)/llama/bin/llama-server
GGUF ?= $(LIVE)/smollm2.gguf

test-live: $(VENV)/.has-dev $(if $(TOOLREIN_LIVE_URL),,$(LLAMA_SERVER) $(GGUF)) ## Test against a real model
	LLAMA_SERVER=$(LLAMA_SERVER) GGUF=$(GGUF) $(BIN)/pytest -v -m live --timeout 900 tests/live $(ARGS)

$(LIVE)/llama/bin/llama-server:
	@test -n '$(CONDA)' || \
		{ echo 'Install micromamba, or set LLAMA_SERVER to a llama-server or TOOLREIN_LIVE_URL to a model.' >&2; exit 1; }
	$(CONDA) create --quiet --yes --prefix $(abspath $(LIVE)/llama) --override-channels --channel conda-forge \
		'llama.cpp=9222=cpu*'

$(LIVE)/smollm2.gguf: tests/live/build_model.py
	$(PYTHON) -m venv $(LIVE)/converter
	$(LIVE)/converter/bin/pip install --quiet --disable-pip-version-check --requirement tests/live/requirements.txt
	$(LIVE)/converter/bin/python $< $@

# Agent frameworks, in an environment of their own. Needs Node.js and npm.
CLIENTS := $(CACHE)/clients

.PHONY: test-clients
test-clients: $(VENV)/.has-dev $(CLIENTS)/.installed ## Run agents of four frameworks through the proxy
	CLIENTS=$(abspath $(CLIENTS)) $(BIN)/pytest -v tests/clients $(ARGS)

$(CLIENTS)/.installed: tests/clients/requirements.txt tests/clients/package.json
	$(PYTHON) -m venv $(CLIENTS)/python
	$(CLIENTS)/python/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	mkdir -p $(CLIENTS)/node && cp tests/clients/package.json $(CLIENTS)/node
	cd $(CLIENTS)/node && npm install --silent --no-audit --no-fund
	@touch $@

# The coding agents. They call home, so they run in a network namespace with loopback alone, and every
# process that they leave ends with the run. Needs Linux, unshare, ip, git, Node.js and npm.
AGENTS := $(abspath $(CACHE)/agents)
OFFLINE_PYTEST := unshare --map-root-user --net --pid --kill-child --mount-proc sh -c \
	'PATH=$$PATH:/usr/sbin:/sbin ip link set lo up && env -i PATH=/usr/bin:/bin "$$@"' - \
	AGENTS=$(AGENTS) $(BIN)/pytest -v --basetemp $(AGENTS)/run

.PHONY: test-agents test-mcp-servers
test-agents: $(VENV)/.has-dev $(AGENTS)/.installed ## Run Claude Code, Codex, Gemini CLI and opencode under the coding preset
	$(OFFLINE_PYTEST) tests/agents/test_coding_agents.py $(ARGS)

test-mcp-servers: $(VENV)/.has-dev $(AGENTS)/.installed $(AGENTS)/python/.installed ## Run three real MCP servers behind two SDKs and Claude Code
	$(OFFLINE_PYTEST) tests/agents/test_mcp_servers.py $(ARGS)

$(AGENTS)/python/.installed: tests/agents/requirements.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

$(AGENTS)/.installed: tests/agents/package.json
	mkdir -p $(@D) && cp $< $(@D)
	cd $(@D) && npm install --silent --no-audit --no-fund
	@touch $@

# The official MCP conformance suite, directly and through toolrein. Needs npm, and Node.js 22 or newer.
MCP_SUITE := $(abspath $(CACHE)/conformance)
MCP_SUITE_VERSION := 0.2.0-alpha.12
NODE ?= node

.PHONY: test-mcp-conformance
test-mcp-conformance: $(VENV)/.has-dev $(MCP_SUITE)/.has-$(MCP_SUITE_VERSION) ## Compare the MCP conformance suite's results, direct and proxied
	MCP_SUITE=$(MCP_SUITE) NODE=$(NODE) $(BIN)/pytest -s -m mcp_suite tests/mcp/test_official_suite.py $(ARGS)

$(MCP_SUITE)/.has-$(MCP_SUITE_VERSION):
	mkdir -p $(@D)
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix $(@D) \
		@modelcontextprotocol/conformance@$(MCP_SUITE_VERSION)
	@touch $@
