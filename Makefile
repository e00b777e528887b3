# Outside the checkout, so that every clone shares one build.
CARGO_TARGET_DIR ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/takt/target
export CARGO_TARGET_DIR

DATA ?= ../shared/data
ONLY ?=
SECONDS_EACH ?= 60
FAULTS ?= 500
SEED ?= 1

DEV := $(CARGO_TARGET_DIR)/debug
RELEASE := $(CARGO_TARGET_DIR)/release

.PHONY: demo test check fuzz eval bench soak dist test-cluster programs release
.NOTPARALLEL:

demo:
	cargo build --locked --profile demo -p takt
	"$(CARGO_TARGET_DIR)/demo/takt" demo

# Building the tests with the programs gives both one set of features, so nothing compiles twice.
test:
	cargo build --locked --workspace --bins --tests
	"$(DEV)/takt" setup
	cargo test --locked --workspace
	TAKT_BIN="$(DEV)" tests/run test -m "not alone" --numprocesses 3 --dist loadfile
	TAKT_BIN="$(DEV)" tests/run test -m alone

check:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	tests/run check

fuzz:
	tests/fuzz $(SECONDS_EACH) $(ONLY)

eval: programs
	TAKT_BIN="$(RELEASE)" tests/run eval --data "$(DATA)" $(ONLY)

bench: release
	TAKT_BIN="$(RELEASE)" tests/run bench $(ONLY)

soak: release
	TAKT_BIN="$(RELEASE)" tests/run soak --faults $(FAULTS) --seed $(SEED)

dist: release
	archive=$$(deploy/dist "$(RELEASE)" target/dist) \
		&& TAKT_TEST_DIST=$$archive tests/run test -q tests/release && echo $$archive

test-cluster: release
	TAKT_BIN="$(RELEASE)" tests/run cluster

# DataFusion takes as long to build as all the rest, and changes the features of what it shares.
programs:
	cargo build --locked --release --workspace --exclude takt-sql --bins --examples
	"$(RELEASE)/takt" setup

release: programs
	cargo build --locked --release --workspace --bin takt-sql
