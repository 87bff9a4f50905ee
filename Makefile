# Every task of the project. `make help` lists them; docs/testing.md has the details.

TOOLS ?= .tools
ARCH ?= x86_64
# Each worker starts a bed of its own. A running bed takes one test at a time.
WORKERS ?= $(if $(BED_DIR),0,2)
override TOOLS := $(abspath $(TOOLS))
export TOOLS

BIN := "$(TOOLS)/bin"
PYTHON := PYTHONPATH=tests:scripts $(BIN)/python
PYTEST := $(BIN)/pytest $(if $(SAMPLE),-m "not long") $(PYTEST_ARGS)
SHELL_SCRIPTS = $(shell grep -lE '^.!/usr/bin/env bash|shell=bash' -d skip scripts/* .ci/*)
LAMBDA_TARGET_x86_64 := --x86-64
LAMBDA_TARGET_arm64 := --arm64
# With full RELRO, rustc calls other crates through the GOT, whose 70,000 entries every start must relocate. So ask rustc
# for partial RELRO, which makes those calls direct, and the linker for `-z now`, which makes it full again.
DIRECT_CALLS := -C relro-level=partial -C link-arg=-Wl,-z,now

.PHONY: help preflight tools build up down demo test e2e cdk conformance faults upgrade bench lint fmt machines audit dist deploy acceptance clean needs-charts
.NOTPARALLEL:

help: ## List the tasks
	@awk -F ':.*## ' '/^[a-z0-9]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' Makefile

preflight:
	@scripts/preflight

needs-charts:
	@test -d "$(CHARTS)/catalog" || { echo "error: pass CHARTS=DIR, a folder of real charts; see docs/testing.md" >&2; exit 1; }

tools: preflight ## Install the pinned tools into .tools
	@scripts/install-tools bed

# Always the whole workspace: one package alone selects other features, and so rebuilds the AWS SDK.
build: preflight ## Build gco and the functions, unoptimised, into target/debug
	cargo build --workspace --locked

up: tools ## Start the test bed, leave it running and write .local/env
	@scripts/bed up

down: ## Stop the test bed
	@if [ -d .local/bed ]; then scripts/bed down; else echo "No test bed is running."; fi

demo: tools build ## Deploy, update and delete add-ons on the test bed (CHARTS=DIR: the real catalog; KEEP=1: stay up)
	@$(PYTHON) -m bed.demo $(if $(filter-out 0 no false,$(KEEP)),--keep)

test: tools build ## Run the unit tests and the main end-to-end paths
	@scripts/install-tools workflows
	cargo test --workspace --locked --no-run
	scripts/bed run -- cargo test --workspace --locked --no-fail-fast
	$(PYTEST) --numprocesses $(WORKERS) --dist loadfile tests/main

e2e: tools build ## Run the longer scenarios
	@scripts/install-registry
	@scripts/install-tools peers $(if $(SAMPLE),,apiservers)
	$(PYTEST) tests/e2e

cdk: tools build ## Try the CDK library in apps outside the checkout (PACKAGES=dist: the packages of `make dist`)
	@scripts/install-tools jsii cdk
	$(PYTEST) tests/cdk

conformance: needs-charts tools build ## Compare with Helm over CHARTS=DIR, and run the real catalog
	@scripts/install-registry
	@scripts/install-tools peers
	$(PYTEST) tests/conformance

faults: tools build ## Kill the workers at every write, and run seeded schedules of faults
	$(PYTEST) tests/faults

upgrade: tools build ## Install with the released commit, move to this one, and check that nothing is rewritten
	scripts/build-released
	$(PYTEST) tests/upgrade

bench: needs-charts tools dist ## Measure gco beside its peers, over CHARTS=DIR (BENCH=NAME: only tests/bench/NAME.py)
	@scripts/install-tools cdk peers
	@status=0; for bench in tests/bench/$(or $(BENCH),[a-z]*).py; do \
	  echo "== $$bench"; $(PYTHON) $$bench || status=1; \
	done; exit $$status

lint: tools ## Run the linters
	cargo fmt --all --check
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/shellcheck $(SHELL_SCRIPTS)
	scripts/lint-aws
	scripts/lint-cdk
	scripts/lint-workflows
	$(PYTEST) tests/lint
	scripts/lint-security
	cargo clippy --workspace --all-targets --locked -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --workspace --no-deps --locked --document-private-items

fmt: tools ## Format the Rust, the Python and the TypeScript
	cargo fmt --all
	$(BIN)/ruff format
	scripts/lint-cdk --fix

machines: preflight ## Write sam/converge.asl.json and sam/teardown.asl.json from the table of steps
	WRITE_MACHINES=1 cargo test --workspace --locked --lib the_machines_in_sam

audit: preflight ## Check the dependencies' licences, sources and advisories
	@scripts/install-tools audit
	$(BIN)/cargo-deny check

# cargo-lambda's own optimisations set panic=abort, and a panic must unwind for CloudFormation to get its answer.
dist: preflight ## Build the release into dist/ (ARCH=arm64 for Graviton)
	$(if $(LAMBDA_TARGET_$(ARCH)),,$(error ARCH is "$(ARCH)"; use x86_64 or arm64))
	@scripts/install-tools dist jsii
	PATH="$(TOOLS)/cross/bin:$$PATH" RUSTFLAGS="$(DIRECT_CALLS) $$RUSTFLAGS" \
	  cargo lambda build --release $(LAMBDA_TARGET_$(ARCH)) --disable-optimizations --workspace
	@"$(TOOLS)/cross/bin/python" scripts/dist.py $(ARCH)
	@$(PYTHON) scripts/cdk_packages.py dist/release dist

deploy: ## Deploy to a real AWS account (CLUSTER=NAME; scripts/deploy lists the other settings)
	@scripts/deploy --check
	@$(MAKE) --no-print-directory tools dist
	@scripts/deploy

acceptance: ## Try gco in a real AWS account, remove it again and write a report (CLUSTER=NAME)
	@scripts/acceptance --check
	@$(MAKE) --no-print-directory tools dist
	@scripts/acceptance

clean: down ## Remove what was built; the tools stay
	rm -rf target dist .local
