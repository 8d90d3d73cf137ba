# `make help` lists the targets. Everything that they install stays under target/, but for `make install`.

NAME    := terraform-provider-kaas
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
OS      := $(shell uname -s | tr A-Z a-z)
ARCH    := $(shell uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
SOURCE  := $(shell cat source-address.txt)
# An address without a host means each CLI's own registry.
SOURCES := $(if $(word 3,$(subst /, ,$(SOURCE))),$(SOURCE),registry.terraform.io/$(SOURCE) registry.opentofu.org/$(SOURCE))
# Both CLIs look in this folder before they ask a registry.
PLUGINS := $(HOME)/.terraform.d/plugins
CONDA   ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
# `--workspace` everywhere, so that all targets share one build of the dependencies.
TEST    := cargo test --locked --workspace
# Every test binary but the libraries' own and that which needs root, the slowest first.
SLOW    := fleet release simulator gates faults end_to_end providers credentials
FOUND   := $(wildcard $(foreach tests,tests tests/lab/tests crates/*/tests,$(tests)/*.rs $(tests)/*/main.rs))
SUITES  := $(SLOW) $(filter-out $(SLOW) nodes,$(sort $(notdir $(basename $(FOUND:/main.rs=)))))
# A test waits for most of its time, so more of them run at once than there are cores.
JOBS    ?= 2
THREADS ?= 5

export CHECKPOINT_DISABLE := 1
# For `zip`, where the machine has none.
export PATH := $(PATH):$(CURDIR)/target/tools/bin

.PHONY: help build install tools demo test test-nodes unit unit-suites unit-simulator lint docs dist bench faults fleet-faults simulate simulate-replay corpus install-corpus fuzz testacc

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' GNUmakefile | expand -t 17

build: ## Build the provider
	cargo build --locked --release

install: build ## Install it under the address in source-address.txt
	for source in $(SOURCES); do \
	  folder="$(PLUGINS)/$$source/$(VERSION)/$(OS)_$(ARCH)"; mkdir -p "$$folder" && \
	  install -m 755 "$${CARGO_TARGET_DIR:-target}/release/$(NAME)" "$$folder/$(NAME)_v$(VERSION)" || exit; \
	done

demo: tools install ## Apply and destroy examples/quickstart in the lab; CHART=<archive> for the real Cilium
	cargo run --locked --quiet -p lab --example demo

test: tools ## Run the unit and acceptance tests; LAB_CRDS=<folder> for upstream's CRDs
	$(TEST) --no-run
	@$(MAKE) --no-print-directory --keep-going --output-sync -j$(JOBS) $(SUITES:%=test-%) test-lib

test-nodes: tools target/node-root/.built ## Run the tests on real kubelets; needs root or sudo, and Debian's packages
	$(TEST) --quiet --test nodes --config 'target."cfg(unix)".runner = "$(CURDIR)/tests/lab/nodes/isolate"' -- --ignored --test-threads $(THREADS)

test-%: tools
	GOMAXPROCS=1 $(TEST) --quiet $(if $(filter lib,$*),--lib --no-fail-fast,--test $*) -- --test-threads $(THREADS)

unit: ## Run the tests that need no cluster and no CLI
	@$(MAKE) --no-print-directory --keep-going --output-sync -j$(JOBS) unit-suites unit-simulator

unit-suites:
	$(TEST) --quiet --lib --test architecture
	$(TEST) --quiet --test protocol --test docs -- --skip lifecycle:: --skip examples::
	$(TEST) --quiet --test fleet --test charts --test render -- replay:: limits::

unit-simulator:
	SIMULATE_SEQUENCES=250 $(TEST) --quiet --test simulator -- --skip in_the_lab

lint: target/lint/.installed ## Check formatting, lints and the dependencies' licences
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	target/lint/bin/cargo-deny --locked check licenses

docs: tools ## Write the reference pages, the schema snapshot and the source address
	KAAS_WRITE_DOCS=1 $(TEST) --test docs

dist: ## Write the release files to target/dist
	.ci/dist

bench: tools target/bench/.installed build ## Measure against hashicorp's providers; CHARTS=<folder> with Cilium, ARGS=--help
	cargo bench --locked --workspace --profile profiling --bench cli -- \
	  --provider "$${CARGO_TARGET_DIR:-target}/release/$(NAME)" $(if $(CHARTS),--charts "$(CHARTS)") $(ARGS)

faults: tools ## Interrupt install, upgrade and destroy at every write; CHART=<archive> for the real Cilium
	$(TEST) --test faults -- --ignored --nocapture whole_matrix

fleet-faults: tools ## The same for the create, rotation and delete of classes, tenants and Cluster API's providers
	$(TEST) --test fleet -- --ignored --nocapture faults::
	$(TEST) --test providers -- --ignored --nocapture faults::

simulate: ## Run SEQUENCES=1000000 simulated sequences of faults and edits, from a new SEED
	SIMULATE_SEQUENCES=$(or $(SEQUENCES),1000000) SIMULATE_SEED=$(or $(SEED),$$(date +%s)000000) \
	  SIMULATE_JOBS=$$(getconf _NPROCESSORS_ONLN) $(TEST) --profile profiling --test simulator -- --nocapture no_sequence_breaks_a_rule

simulate-replay: tools ## Play REPLAYS=40 simulated sequences in the lab, and compare each step
	SIMULATE_REPLAYS=$(or $(REPLAYS),40) SIMULATE_SEED=$(or $(SEED),$$(date +%s)000000) \
	  $(TEST) --test simulator -- --ignored --nocapture many_go_the_same_way

testacc: tools ## Run the Cluster API scenarios on real controllers; needs KUBECONFIG=<file>
	$(if $(filter command,$(origin KUBECONFIG)),,$(error Name the cluster on the command line: make testacc KUBECONFIG=<file>))
	TESTACC_KUBECONFIG="$(abspath $(KUBECONFIG))" $(TEST) --test fleet -- --ignored --test-threads 4 real::

corpus: tools ## Compare our rendering with Helm's on every chart below CHARTS=<folder>
	CHARTS="$(abspath $(CHARTS))" $(TEST) --release --test render -- --ignored --nocapture corpus

# With no network, because an API server calls whatever address a chart's webhook names.
install-corpus: tools ## Install, upgrade and destroy every chart below CHARTS=<folder>, beside Helm 3; Linux only
	$(TEST) --test corpus --no-run
	CHARTS="$(abspath $(CHARTS))" GOMAXPROCS=1 unshare --map-root-user --net \
	  sh -c 'ip link set lo up && $(TEST) --offline --test corpus -- --ignored --nocapture'

fuzz: ## Fuzz each parser, or TARGETS=<names>, for FUZZ_SECONDS=600; needs cargo-fuzz
	fuzz/run $(or $(FUZZ_SECONDS),600) $(TARGETS)

tools: target/tools/.installed target/helm3/.installed ## Install the pinned servers and CLIs under target/

target/node-root/.built: target/tools/.installed target/nodes/.installed $(wildcard tests/lab/nodes/*)
	tests/lab/nodes/build-root target
	touch $@

target/nodes/.installed: tests/lab/environment-nodes.yml
target/tools/.installed: tests/lab/environment.yml
target/helm3/.installed: tests/lab/environment-helm3.yml
target/bench/.installed: tests/lab/environment-bench.yml
target/lint/.installed: tests/lab/environment-lint.yml
target/%/.installed:
ifeq ($(CONDA),)
	$(error The lab's servers and CLIs come from conda-forge. Install micromamba (https://mamba.readthedocs.io), mamba or conda)
endif
	rm -rf $(@D)
	"$(CONDA)" env create --yes --quiet --prefix "$(abspath $(@D))" --file $<
	touch $@
