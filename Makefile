export RAYMESH_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/raymesh

KUBERNETES := kubernetes-1.34.3
KUBERAY := kuberay-1.8.0
OLDER_KUBERAY := kuberay-1.5.0
ISTIO := istio-20260827124520
ISTIO_CRDS := istio-crds-20260827124520
HELM := helm-3.19.0
NODE := node-1.34.3

DEMO_TOOLS := $(KUBERNETES) $(KUBERAY)
TEST_TOOLS := $(DEMO_TOOLS) $(OLDER_KUBERAY) $(ISTIO_CRDS) $(HELM) kubernetes-server-1.20.3
FAULT_TOOLS := $(DEMO_TOOLS) $(ISTIO_CRDS) $(HELM) $(NODE) kubernetes-server-1.20.3 promtool-debian
LAB_TOOLS := $(DEMO_TOOLS) $(HELM) $(NODE) $(ISTIO) envoy-1.40.2 ray-2.61.0
MESH_TOOLS := $(LAB_TOOLS) ray-torch-2.61.0
# Only the mesh scenarios that .ci/run leaves out need these.
EXTRA_MESH_TOOLS := ray-2.46.0 ray-libraries-2.61.0 redis-7.4.7 raymesh-3883d2d raymesh-1e6edb4 prometheus-operator-0.92.1
# These are built from source, which takes minutes each. They are in the order in which .ci/run needs them.
GO_TOOLS := $(KUBERAY) $(OLDER_KUBERAY) $(ISTIO)
GO := go-1.26.3
BENCH_TOOLS := $(DEMO_TOOLS) $(ISTIO_CRDS) $(HELM) $(GO) opa-1.22.4
SHELLCHECK := shellcheck-0.11.0
DENY := cargo-deny-0.19.0
RUFF := ruff-0.16.9
MYPY := mypy-2.3.0
ACTIONLINT := actionlint-1.7.12
IN_GO_PEER := env -u GOROOT CGO_ENABLED=0 GOTOOLCHAIN=local $(RAYMESH_TOOLS)/$(GO)/bin/go -C benches/peers/controller-runtime

.PHONY: demo lab test test-mesh test-faults bench bench-mesh lint generate go-tools ci-downloads

# Shows what raymesh does to an unedited RayCluster, on a real API server and the real operator.
demo:
	scripts/install-tools.sh $(DEMO_TOOLS)
	cargo build --locked --bins --examples
	cargo run --locked --quiet --example demo

# The same on a real node, with Istio and Ray. It needs root, and ends in a shell that has kubectl.
lab:
	scripts/install-node-packages.sh
	scripts/install-tools.sh $(LAB_TOOLS)
	cargo build --locked --bins --examples
	cargo run --locked --quiet --example lab

# ONLY=name runs the tests whose names contain it.
test:
	scripts/install-tools.sh $(TEST_TOOLS)
	cargo test --locked -- $(ONLY)

# Real Ray, Istio and Envoy on a real node. It needs root. THREADS=2 runs two scenarios at once.
# With ONLY, RAYMESH_PART=name runs only those parts of a scenario whose names contain it.
test-mesh:
	scripts/install-node-packages.sh
	scripts/install-tools.sh $(MESH_TOOLS) $(EXTRA_MESH_TOOLS)
	cargo test --locked --test mesh -- --test-threads $(or $(THREADS),1) $(ONLY)

# raymesh on a real node, installed by its chart, while things go wrong. It needs root.
test-faults:
	scripts/install-node-packages.sh
	scripts/install-tools.sh $(FAULT_TOOLS)
	cargo test --locked --test faults -- --test-threads 1 $(ONLY)

# raymesh beside its peers. ONLY=admission, size, scale-up, fleet or fairness runs one part.
bench:
	scripts/install-tools.sh $(BENCH_TOOLS)
	$(IN_GO_PEER) build -o $(RAYMESH_TOOLS)/controller-runtime-peer/bin/peer
	cargo bench --locked --bench bench -- $(or $(ONLY),admission size scale-up fleet fairness)

# What the mesh costs Ray and istiod, and how fast adoption is. It needs root. ONLY=start, for one, runs that part alone.
bench-mesh:
	scripts/install-node-packages.sh
	scripts/install-tools.sh $(MESH_TOOLS)
	cargo bench --locked --bench bench -- $(or $(ONLY),mesh large busy many libraries start push adoption)

lint:
	scripts/install-tools.sh $(SHELLCHECK) $(ACTIONLINT) $(RUFF) $(MYPY) $(DENY) $(GO)
	$(RAYMESH_TOOLS)/$(DENY)/bin/cargo-deny --locked check licenses bans sources
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	cargo clippy --locked --test mesh --test faults -- --deny warnings
	$(RAYMESH_TOOLS)/$(SHELLCHECK)/bin/shellcheck .ci/run scripts/*.sh tests/rig/config/*.sh
	$(RAYMESH_TOOLS)/$(ACTIONLINT)/bin/actionlint -shellcheck $(RAYMESH_TOOLS)/$(SHELLCHECK)/bin/shellcheck -pyflakes= .github/workflows/*.yaml
	$(IN_GO_PEER) vet
	$(RAYMESH_TOOLS)/$(RUFF)/bin/ruff check --no-cache
	$(RAYMESH_TOOLS)/$(RUFF)/bin/ruff format --no-cache --check
	$(RAYMESH_TOOLS)/$(MYPY)/bin/mypy --strict --ignore-missing-imports --cache-dir=/dev/null src/verify/probe.py

# Rewrites the files that are generated from the code, or captured from the real operator.
generate:
	scripts/install-tools.sh $(TEST_TOOLS)
	RAYMESH_REGENERATE=1 cargo test --locked -- is_current

# Builds the tools that are slow to install.
go-tools:
	scripts/install-tools.sh $(GO_TOOLS)

# Installs the other tools that .ci/run needs, which it does while those build.
ci-downloads:
	scripts/install-node-packages.sh
	scripts/install-tools.sh $(filter-out $(GO_TOOLS),$(TEST_TOOLS) $(FAULT_TOOLS) $(MESH_TOOLS))
