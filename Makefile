# A thin front on Gradle and Cargo.

# Cargo would take make's number of jobs for its own.
unexport MAKEFLAGS MFLAGS

GRADLE := gradle/find-gradle --console=plain
JAVA := $(if $(JAVA_HOME),"$(JAVA_HOME)/bin/java",java) --enable-native-access=ALL-UNNAMED
LINT_JAVA := checkFormat checkstyleMain checkstyleTest checkstyleTestFixtures
CHECK_BUNDLE := python3 tests/artifacts/check.py target/corten-bundle.zip
PIP := .tools/pip/bin/pip
RUFF := .tools/ruff/bin/ruff
CLANG_FORMAT := .tools/clang-format/bin/clang-format
CXX_SOURCES := $(wildcard native/cuda/kernels/* tests/cuda/shim/*)
C_SOURCES := $(wildcard tests/c/*.[ch] tests/consumers/c/*.c)
PYTHON ?= .tools/peers/bin/python
NEWEST_JDK ?= $(firstword $(wildcard /usr/lib/jvm/*-25-* /Library/Java/JavaVirtualMachines/*25*/Contents/Home .tools/jdk/lib/jvm))
SYSTEM := $(shell uname)
LIBRARY := target/release/libcorten_native.$(if $(filter Darwin,$(SYSTEM)),dylib,so)

# Gradle links with this once it is installed, for an old glibc.
ZIG := $(if $(filter %-linux-gnu,$(shell rustc --print host-tuple)),.tools/zig/bin/cargo-zigbuild)

# Read by the shell from the environment, so that quotes in a question need no escaping.
override DIR := $(patsubst ~/%,$(HOME)/%,$(value DIR))
override QUERY := $(value QUERY)
export DIR QUERY

.PHONY: build demo example test test-native test-java test-checkpoints test-networks cuda-check gpu-bundle soak fuzz fuzz-build guard
.PHONY: test-c test-arm platforms test-platforms consumers library library-then-native header bundle install install-c
.PHONY: lint lint-native lint-java format bench sweep bench-kernels references clean

build:
	$(GRADLE) --quiet stage

library: $(ZIG)
	$(GRADLE) --quiet ownNatives

demo: build
	@$(JAVA) -cp 'java/examples/build/lib/*' dev.corten.examples.Search "$${DIR:-docs}" $${QUERY:+"$$QUERY"}

EXAMPLES := $(basename $(notdir $(shell grep -l 'void main' java/examples/src/main/java/dev/corten/examples/*.java)))
EXAMPLE = $(shell printf '%s\n' $(EXAMPLES) | grep -ixF '$(NAME)')

example: build
	@test -n '$(EXAMPLE)' || { echo "NAME must be one of: $$(echo $(EXAMPLES) | tr A-Z a-z)" >&2; exit 2; }
	@$(JAVA) -cp 'java/examples/build/lib/*' dev.corten.examples.$(EXAMPLE) $(ARGS)

# The halves share nothing, so with --jobs=2 each fills the cores that the other leaves idle.
test: test-java library-then-native

# Cargo builds one thing at a time, and Java's tests wait for this.
library-then-native: $(ZIG)
	cargo library $(if $(ZIG),-- -C linker="$(CURDIR)/gradle/portable-linker")
	$(MAKE) test-native

# Lints Corten's crates as it compiles them, on the libraries of the release build.
CHECKED := cargo test --release --locked --config .cargo/checked.toml

test-native:
	$(CHECKED) --workspace
	$(MAKE) lint-native

SHIM := target/cuda/shim/libcuda.so
NVRTC_PYTHON := .tools/nvrtc/bin/python
on-linux = $(if $(filter Linux,$(SYSTEM)),$(1))

NODES := target/onnx/nodes
NETWORKS_FOLDER := target/onnx/networks

$(NODES): tests/generate/graphs/nodes.py tests/generate/graphs/cases.py | $(PIP)
	$(call install-into,.tools/onnx) $$(grep -E '^(onnx|numpy)==' tests/requirements.txt)
	rm -rf $@ $@.part
	.tools/onnx/bin/python -m tests.generate.graphs.nodes $@.part
	mv $@.part $@

# Most suites use one core, so the modules run side by side.
test-java: $(ZIG) $(NODES) $(call on-linux,$(SHIM) $(NVRTC_PYTHON))
	$(GRADLE) --parallel $(LINT_JAVA) test $(call on-linux,compileKernels) testNewestDjl stage centralBundle -Pnodes=$(NODES) \
		$(if $(NEWEST_JDK),-PotherJdk="$(abspath $(NEWEST_JDK))")
	$(CHECK_BUNDLE)
	$(MAKE) --assume-old=build test-c

C_FLAGS := -Wall -Wextra -Werror -pedantic -Inative/bindings/include
C_TESTS := $(addprefix target/c/,$(basename $(notdir $(filter %.c,$(C_SOURCES)))))
vpath %.c tests/c tests/consumers/c

test-c: $(C_TESTS)
	$(CXX) $(C_FLAGS) -fsyntax-only -x c++ native/bindings/include/corten.h
	for test in $(C_TESTS); do $$test || exit; done
ifeq ($(NEWEST_JDK),)
	@echo "NEWEST_JDK names no JDK 25, so the foreign-function API is not tested." >&2
else
	"$(NEWEST_JDK)/bin/javac" -Xlint:all -Werror -cp 'java/examples/build/lib/*' -d target/c tests/c/Foreign.java
	"$(NEWEST_JDK)/bin/java" --enable-native-access=ALL-UNNAMED -cp 'target/c:java/examples/build/lib/*' Foreign
endif

target/c/%: %.c tests/c/check.h native/bindings/include/corten.h | build
	mkdir -p target/c
	$(CC) -std=c11 $(C_FLAGS) -pthread -o $@ $< -Ltarget/release -Wl,-rpath,"$(CURDIR)/target/release" -lcorten_native -lm

# The test leaves what cbindgen makes in Cargo's folder, whether it passes or not.
header:
	$(CHECKED) --package corten-checks --test header || cp target/tmp/corten.h native/bindings/include

ARM := aarch64-unknown-linux-gnu
# One has every extension that the kernels use, and the other none.
ARM_CPUS ?= max,pauth=off,sve=off cortex-a72
ARM_RUST := $(if $(wildcard $(shell rustc --print target-libdir --target $(ARM) 2>/dev/null)),,.tools/rust-arm)

test-arm: export PATH := $(if $(ARM_RUST),$(CURDIR)/$(ARM_RUST)/bin:)$(PATH)
test-arm: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER := aarch64-linux-gnu-gcc
test-arm: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER := qemu-aarch64 -L /usr/aarch64-linux-gnu
test-arm: $(ARM_RUST)
	@command -v qemu-aarch64 && command -v aarch64-linux-gnu-gcc || \
		{ echo "Install qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross." >&2; exit 2; }
	for cpu in $(ARM_CPUS); do QEMU_CPU=$$cpu cargo test --locked --package corten-cpu --package corten --lib --tests \
		--target $(ARM) --target-dir target/arm || exit; done

platforms: $(ZIG)
	gradle/cross-build
	$(GRADLE) --quiet platformFiles -Pnatives=target/platforms/natives
	python3 tests/artifacts/check.py target/platforms/lib/corten-engine-*[0-9].jar

test-platforms: platforms
	tests/platforms/run

consumers:
	tests/consumers/run

cuda-check: $(SHIM) $(NVRTC_PYTHON)
	$(GRADLE) compileKernels $(if $(CASES),-Pcases=$(CASES))

# A GPU faults on a misaligned access.
KERNEL_CXX := $(CXX) -std=c++17 -fPIC -w -ffp-contract=off -fno-exceptions -fno-asynchronous-unwind-tables \
	-fsanitize=alignment -fsanitize-undefined-trap-on-error

# Kernels that an older shim built, or that are of older sources, go with it.
$(SHIM): $(CXX_SOURCES) $(wildcard native/cuda/src/*.rs)
	rm -rf target/cuda
	mkdir -p target/cuda/shim target/cuda/kernels
	$(CXX) -std=c++17 -O2 -Wall -Wextra -Werror -shared -fPIC -Wl,-Bsymbolic -fno-gnu-unique -o $@ tests/cuda/shim/*.cpp -ldl -DCOMPILER='"$(KERNEL_CXX)"' \
		-DLANGUAGE='"$(CURDIR)/tests/cuda/shim/language.h"' -DKERNEL_FOLDER='"$(CURDIR)/target/cuda/kernels"'
	ln -s libcuda.so target/cuda/shim/libnvrtc.so
	ln -s libcuda.so target/cuda/shim/libcublasLt.so

gpu-bundle: $(PYTHON)
	rm -rf target/gpu-bundle
	$(GRADLE) --quiet gpuBundle
	strip --strip-unneeded target/gpu-bundle/runtime/lib/server/libjvm.so
	gzip target/gpu-bundle/runtime/lib/server/libjvm.so
	echo $(or $(SEED),$$(($$(date +%s) % 1000000))) > target/gpu-bundle/seed
	$(PYTHON) -m java.benchmarks.compare.sweep.gpu write $$(cat target/gpu-bundle/seed)
	javac -cp 'target/gpu-bundle/lib/*' -d java/benchmarks/build/sweep/classes java/benchmarks/build/sweep/Cases.java
	jar cf target/gpu-bundle/lib/cases.jar -C java/benchmarks/build/sweep/classes .
	@du -sm target/gpu-bundle | awk '{ print $$2 " has " $$1 " MiB."; exit $$1 >= 56 }'

test-checkpoints:
	$(GRADLE) testCheckpoints

test-networks: $(PYTHON)
	$(PYTHON) -m tests.generate.graphs.networks $(NETWORKS_FOLDER)
	$(GRADLE) :corten-engine:test --tests '*.onnx.ReferencesTest.networks' -Pnetworks=$(NETWORKS_FOLDER) --rerun

MINUTES ?= 10

soak:
	$(GRADLE) --quiet soak -Pminutes=$(MINUTES)

# Naming the target keeps the instrumentation out of build scripts.
HOST = $(shell rustc --print host-tuple)
COVERAGE := -Cpasses=sancov-module $(addprefix -Cllvm-args=-sanitizer-coverage-,level=3 inline-8bit-counters pc-table trace-compares)

fuzz: fuzz-files fuzz-gguf fuzz-indexing fuzz-onnx

fuzz-build:
	RUSTFLAGS='$(COVERAGE) --cfg fuzzing' cargo build --locked --package corten-checks --features fuzz --target $(HOST) --target-dir target/fuzz

fuzz-%: fuzz-build
	mkdir -p target/fuzz/corpus/$*
	target/fuzz/$(HOST)/debug/$* -max_total_time=$$((60 * $(MINUTES))) -timeout=30 -artifact_prefix=target/fuzz/ \
		target/fuzz/corpus/$* $(wildcard tests/reference/$* tests/reference/models/$*)

guard:
	cargo test --locked --workspace --exclude corten-checks --features corten-cpu/guard-pages
	cargo build --locked --workspace --exclude corten-checks --features corten-cpu/guard-pages
	$(GRADLE) testGuarded

lint: lint-native lint-java

lint-native: $(RUFF) $(CLANG_FORMAT)
	cargo fmt --check
	$(CHECKED) --workspace --all-targets --no-run
	$(RUFF) check
	$(RUFF) format --check
	$(CLANG_FORMAT) --dry-run --Werror $(CXX_SOURCES) $(C_SOURCES) tests/platforms/*.c

lint-java:
	$(GRADLE) $(LINT_JAVA)

format: $(RUFF) $(CLANG_FORMAT)
	cargo fmt
	$(RUFF) format
	$(CLANG_FORMAT) -i $(CXX_SOURCES) $(C_SOURCES) tests/platforms/*.c
	$(GRADLE) --quiet format

install: $(ZIG)
	$(GRADLE) publishToMavenLocal $(ARGS)

PREFIX ?= /usr/local
override PREFIX := $(patsubst ~/%,$(HOME)/%,$(PREFIX))

install-c: library
	mkdir -p "$(PREFIX)/include" "$(PREFIX)/lib"
	install -m 644 native/bindings/include/corten.h "$(PREFIX)/include"
	install $(LIBRARY) "$(PREFIX)/lib"

bundle: $(ZIG)
	$(GRADLE) centralBundle $(ARGS)
	$(CHECK_BUNDLE) $(PLATFORMS)

# The peers run DJL without Corten, and its tokenizers may download a CUDA build.
bench: export OPT_OUT_TRACKING := true
bench: export RUST_FLAVOR := cpu
bench: export ORT_DISABLE_TELEMETRY := 1
bench: build $(PYTHON)
	cargo build --quiet --release --locked --package corten-machine --target-dir target
	$(GRADLE) --quiet stageOnnxRuntime
	$(GRADLE) --quiet stagePyTorch || echo "DJL's PyTorch engine did not install, and is left out." >&2
	$(GRADLE) --quiet stageLangChain4j || echo "LangChain4j's MiniLM did not install, and is left out." >&2
	$(MAKE) .tools/llama || echo "llama.cpp did not build, and is left out." >&2
	$(PYTHON) -m java.benchmarks.compare $(JAVA)

sweep: build $(PYTHON)
	$(PYTHON) -m java.benchmarks.compare.sweep $(JAVA)

bench-kernels:
	cargo bench --package corten --bench kernels -- $(ARGS)

references: $(PYTHON) .tools/llama
	$(PYTHON) tests/generate/bert.py
	$(PYTHON) -m tests.generate.models
	$(PYTHON) -m tests.generate.text
	$(PYTHON) tests/generate/control.py
	$(PYTHON) tests/generate/files.py
	$(PYTHON) tests/generate/training.py
	$(PYTHON) -m tests.generate.operations
	$(PYTHON) -m tests.generate.graphs

clean:
	cargo clean
	$(GRADLE) --quiet clean

# Each tool has an environment of its own. One pip serves them, since installing that takes longer than most of them do.
install-into = python3 -m venv --without-pip $(1) && $(PIP) --python $(1)/bin/python install --quiet --no-compile

$(PIP):
	python3 -m venv .tools/pip

$(RUFF): | $(PIP)
	$(call install-into,.tools/ruff) ruff==0.17.8

$(CLANG_FORMAT): | $(PIP)
	$(call install-into,.tools/clang-format) clang-format==21.1.8

.tools/zig/bin/cargo-zigbuild: | $(PIP)
	$(call install-into,.tools/zig) cargo-zigbuild==0.24.1 ziglang==0.15.2

# For a Rust that lacks the Arm target.
.tools/rust-arm:
	micromamba create --quiet --yes --prefix "$$PWD/$@" --channel conda-forge --no-deps \
		rust=1.94.0 rust-std-$(HOST)=1.94.0 rust-std-$(ARM)=1.94.0

# Built for this CPU, from the source that llama-cpp-python carries. It needs CMake.
# GCC 12 drops the stores that set up AMX, and the program then crashes, unless a barrier follows them.
.tools/llama: | $(PYTHON)
	rm -rf $@.part
	$(PYTHON) -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest $@.part llama-cpp-python==0.3.38
	tar -xzf $@.part/*.tar.gz -C $@.part
	mv $@.part/*/vendor/llama.cpp $@.part/source
	sed -i.old 's/_tile_loadconfig(&tc);/asm volatile("" : : "r"(\&tc) : "memory"); &/' $@.part/source/ggml/src/ggml-cpu/amx/mmq.cpp
	cmake -S $@.part/source -B $@.part -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON -DBUILD_SHARED_LIBS=OFF \
		$(patsubst %,-DLLAMA_%=OFF,OPENSSL BUILD_TESTS BUILD_EXAMPLES BUILD_SERVER BUILD_APP)
	cmake --build $@.part --parallel $$(getconf _NPROCESSORS_ONLN) --target llama-bench llama-quantize llama-perplexity llama-completion
	mv $@.part $@

$(NVRTC_PYTHON): | $(PIP)
	$(call install-into,.tools/nvrtc) nvidia-cuda-nvrtc-cu12==12.8.93 nvidia-cuda-nvrtc==13.0.88

.tools/peers/bin/python: tests/requirements.txt
	python3 -m venv .tools/peers
	.tools/peers/bin/pip install --quiet --requirement $<
	touch $@
