# Tools that are missing are fetched into .tools/ by scripts/get.
export PATH := $(PATH):$(CURDIR)/.tools/bin:/usr/sbin

# Tests against Flink mostly wait, so more of them than cores can run at once.
export RUST_TEST_THREADS ?= 4

FLINK_VERSIONS := 2.4.0 1.20.6 1.18.1
SHELL_FILES := .ci/run deploy/debian/postinst deploy/debian/prerm scripts/common.sh $(shell grep -l '^\#!.*bash' scripts/*)
PYTHON_FILES := $(shell git ls-files '*.py' 2>/dev/null)

.PHONY: bench chaos chaos-unfenced bench-takeover bench-autoscaling
.PHONY: dist check-deploy build run run-workers bench-failover test lint lint-web test-tools

build:
	cargo build --workspace --locked

# A real Flink, a job whose load rises and falls and which crashes once, and Weir.
run: build
	@scripts/demo

# A pipeline of plain programs on NATS JetStream, which loses a task and is rescaled.
run-workers: build
	@"$$(scripts/get python)" examples/clicks/demo.py target/debug/weir "$$(scripts/get nats-server)"

# About 45 minutes, on an otherwise idle Linux machine. PARTS picks some of them.
bench:
	cargo build --release --workspace --locked
	@for part in $(or $(PARTS),polling fleet workers interfaces offline month); do target/release/bench $$part || exit; done

# About 25 minutes. PARTS picks some of: exit killed frozen load.
bench-failover:
	cargo build --release --workspace --locked
	target/release/bench-failover $(PARTS)

# A debug build, since a release build has no way to take fencing out.
FAULTS ?= 1000
SEED ?= 1
chaos: build
	target/debug/chaos $(FAULTS) $(SEED)

# Succeeds if the checker finds a violation.
chaos-unfenced: build
	target/debug/chaos $(FAULTS) $(SEED) unfenced

bench-takeover: build
	target/debug/chaos takeover

test: test-tools
	cargo test --workspace --locked

# A tarball and a .deb, in target/dist.
dist:
	cargo build --release --locked --package weir
	@scripts/dist

# Needs micromamba, for Kubernetes' own programs.
check-deploy:
	@scripts/check-deploy

# One varying load on real Flink under each policy, for 15 minutes.
bench-autoscaling: build
	cargo run --locked --example bench_autoscaling -- target/bench-autoscaling.svg

test-tools:
	@for version in $(FLINK_VERSIONS); do scripts/get flink $$version >/dev/null || exit; done
	@for tool in example-jar kafka kafka-example-jar nats-server nats-server-current grpcurl python jaeger prometheus promtool alertmanager minio chromium web-tools; do scripts/get $$tool >/dev/null || exit; done

# The dashboard's JavaScript, whose types are checked against the protos.
lint-web:
	mkdir -p target
	"$$(scripts/get web-tools)/.bin/biome" ci --error-on-warnings
	"$$(scripts/get buf)" build proto --output '-#format=json' | node scripts/api-types.mjs >target/api.d.ts
	"$$(scripts/get web-tools)/.bin/tsc" --project crates/gateway

lint: lint-web
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	"$$(scripts/get buf)" lint proto
	"$$(scripts/get buf)" format --diff --exit-code proto
	"$$(scripts/get shellcheck)" --external-sources $(SHELL_FILES)
ifneq ($(PYTHON_FILES),)
	"$$(scripts/get ruff)" check $(PYTHON_FILES)
	"$$(scripts/get ruff)" format --check $(PYTHON_FILES)
	"$$(scripts/get mypy)" --strict --python-executable "$$(scripts/get python)" $(shell git ls-files '*.py' ':!*test_*.py' ':!*conftest.py')
endif
