# A thin front on Gradle and Cargo.

# Without these, DJL contacts a cloud metadata address, and its tokenizers may download a CUDA build.
export OPT_OUT_TRACKING := true
export RUST_FLAVOR := cpu

# Cargo would take make's number of jobs for its own.
unexport MAKEFLAGS MFLAGS

GRADLE := gradle/find-gradle --console=plain
JAVA := $(if $(JAVA_HOME),"$(JAVA_HOME)/bin/java",java) --enable-native-access=ALL-UNNAMED
RUFF := .tools/ruff/bin/ruff
CLANG_FORMAT := .tools/clang-format/bin/clang-format
CXX_SOURCES := $(wildcard native/cuda/kernels/* tests/cuda/shim/*)
PYTHON ?= .tools/peers/bin/python

# Read by the shell from the environment, so that quotes in a question need no escaping.
override DIR := $(patsubst ~/%,$(HOME)/%,$(value DIR))
override QUERY := $(value QUERY)
export DIR QUERY

.PHONY: build demo example test test-native test-java test-checkpoints cuda-check gpu-bundle soak fuzz fuzz-build guard
.PHONY: lint lint-native lint-java format install bench bench-kernels references clean

build:
	$(GRADLE) --quiet assemble stage

demo: build
	@$(JAVA) -cp 'java/examples/build/lib/*' dev.corten.examples.Search "$${DIR:-docs}" $${QUERY:+"$$QUERY"}

EXAMPLES := $(basename $(notdir $(shell grep -l 'void main' java/examples/src/main/java/dev/corten/examples/*.java)))
EXAMPLE = $(shell printf '%s\n' $(EXAMPLES) | grep -ixF '$(NAME)')

example: build
	@test -n '$(EXAMPLE)' || { echo "NAME must be one of: $$(echo $(EXAMPLES) | tr A-Z a-z)" >&2; exit 2; }
	@$(JAVA) -cp 'java/examples/build/lib/*' dev.corten.examples.$(EXAMPLE) $(ARGS)

# The halves share nothing, so with --jobs=2 each fills the cores that the other leaves idle.
test: test-java test-native

test-native: lint-native
	cargo test --workspace --locked

test-java: lint-java
	$(GRADLE) test testNewestDjl
ifeq ($(shell uname),Linux)
	$(MAKE) cuda-check
endif

SHIM := target/cuda/shim/libcuda.so
NVRTC_PYTHON := .tools/nvrtc/bin/python

cuda-check: $(SHIM) $(NVRTC_PYTHON)
	$(GRADLE) testCuda $(if $(CASES),-Pcases=$(CASES))
	$(NVRTC_PYTHON) tests/cuda/compile.py target/cuda/kernels

# Kernels that an older shim built, or that are of older sources, go with it.
$(SHIM): $(CXX_SOURCES) $(wildcard native/cuda/src/*)
	rm -rf target/cuda
	mkdir -p target/cuda/shim target/cuda/kernels
	$(CXX) -std=c++17 -O2 -Wall -Wextra -Werror -shared -fPIC -o $@ tests/cuda/shim/*.cpp -ldl -DCOMPILER='"$(CXX)"' \
		-DSHIM_FOLDER='"$(CURDIR)/tests/cuda/shim"' -DKERNEL_FOLDER='"$(CURDIR)/target/cuda/kernels"'
	ln -s libcuda.so target/cuda/shim/libnvrtc.so
	ln -s libcuda.so target/cuda/shim/libcublasLt.so

gpu-bundle:
	rm -rf target/gpu-bundle
	$(GRADLE) --quiet gpuBundle
	strip --strip-unneeded target/gpu-bundle/runtime/lib/server/libjvm.so
	@du -sm target/gpu-bundle | awk '{ print $$2 " has " $$1 " MiB."; exit $$1 >= 50 }'

test-checkpoints:
	$(GRADLE) testCheckpoints

MINUTES ?= 10

soak:
	$(GRADLE) --quiet soak -Pminutes=$(MINUTES)

# Naming the target keeps the instrumentation out of build scripts.
HOST = $(shell rustc --print host-tuple)
COVERAGE := -Cpasses=sancov-module $(addprefix -Cllvm-args=-sanitizer-coverage-,level=3 inline-8bit-counters pc-table trace-compares)

fuzz: fuzz-files fuzz-indexing

fuzz-build:
	RUSTFLAGS='$(COVERAGE) --cfg fuzzing' cargo build --locked --package corten-checks --features fuzz --target $(HOST) --target-dir target/fuzz

fuzz-%: fuzz-build
	mkdir -p target/fuzz/corpus/$*
	target/fuzz/$(HOST)/debug/$* -max_total_time=$$((60 * $(MINUTES))) -timeout=30 -artifact_prefix=target/fuzz/ \
		target/fuzz/corpus/$* $(wildcard tests/reference/$*)

guard:
	cargo test --locked --workspace --exclude corten-checks --features corten-cpu/guard-pages
	cargo build --locked --workspace --exclude corten-checks --features corten-cpu/guard-pages
	$(GRADLE) testGuarded

lint: lint-native lint-java

lint-native: $(RUFF) $(CLANG_FORMAT)
	cargo fmt --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(RUFF) check
	$(RUFF) format --check
	$(CLANG_FORMAT) --dry-run --Werror $(CXX_SOURCES)

lint-java:
	$(GRADLE) checkFormat checkstyleMain checkstyleTest checkstyleTestFixtures

format: $(RUFF) $(CLANG_FORMAT)
	cargo fmt
	$(RUFF) format
	$(CLANG_FORMAT) -i $(CXX_SOURCES)
	$(GRADLE) --quiet format

install:
	$(GRADLE) publishToMavenLocal

bench: build $(PYTHON)
	cargo build --quiet --release --locked --package corten-machine --target-dir target
	$(GRADLE) --quiet stagePyTorch || echo "DJL's PyTorch engine did not install, and is left out." >&2
	test -d .tools/llama || micromamba create --quiet --yes --prefix "$$PWD/.tools/llama" --channel conda-forge 'llama.cpp=9222=cpu*' || \
		echo "llama.cpp did not install, and is left out." >&2
	$(PYTHON) -m java.benchmarks.compare $(JAVA)

bench-kernels:
	cargo bench --package corten --bench kernels -- $(ARGS)

references: $(PYTHON)
	$(PYTHON) tests/generate/bert.py
	$(PYTHON) -m tests.generate.models
	$(PYTHON) tests/generate/files.py
	$(PYTHON) tests/generate/training.py
	$(PYTHON) -m tests.generate.operations

clean:
	cargo clean
	$(GRADLE) --quiet clean

$(RUFF):
	python3 -m venv .tools/ruff
	.tools/ruff/bin/pip install --quiet ruff==0.17.8

$(CLANG_FORMAT):
	python3 -m venv .tools/clang-format
	.tools/clang-format/bin/pip install --quiet clang-format==21.1.8

$(NVRTC_PYTHON):
	python3 -m venv .tools/nvrtc
	.tools/nvrtc/bin/pip install --quiet nvidia-cuda-nvrtc-cu12==12.8.93

.tools/peers/bin/python: tests/requirements.txt
	python3 -m venv .tools/peers
	.tools/peers/bin/pip install --quiet --requirement $<
	touch $@
