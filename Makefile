export RAYMESH_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/raymesh

DEMO_TOOLS := kubernetes-1.34.3 kuberay-1.5.0
TEST_TOOLS := $(DEMO_TOOLS) kuberay-1.4.0
SHELLCHECK := shellcheck-0.11.0

.PHONY: demo test lint generate

# Shows what raymesh does to an unedited RayCluster, on a real API server and the real operator.
demo:
	scripts/install-tools.sh $(DEMO_TOOLS)
	cargo build --locked --bins --examples
	cargo run --locked --quiet --example demo

# ONLY=name runs the tests whose names contain it.
test:
	scripts/install-tools.sh $(TEST_TOOLS)
	cargo test --locked -- $(ONLY)

lint:
	scripts/install-tools.sh $(SHELLCHECK)
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	$(RAYMESH_TOOLS)/$(SHELLCHECK)/bin/shellcheck .ci/run scripts/*.sh

# Rewrites the files that are generated from the code, or captured from the real operator.
generate:
	scripts/install-tools.sh $(TEST_TOOLS)
	RAYMESH_REGENERATE=1 cargo test --locked -- is_current
