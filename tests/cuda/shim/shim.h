// A stand-in for NVIDIA's three libraries, so that tests run the whole back end on a machine without a GPU. It has
// only the functions that Corten calls. Where a GPU would be undefined, it ends the process with the reason.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "runtime.h"

#define REQUIRE(condition, reason) \
    ((condition) ? void() : (std::fprintf(stderr, "CUDA shim: %s\n", reason), std::abort()))

// A GPU, which is also its own context, stream and pool.
struct Gpu;

// Checks that the bytes lie in one live allocation of the GPU.
void require_memory(const Gpu* gpu, const void* address, size_t bytes);

void require_current(const Gpu* gpu);

void run_grid(const Kernel& kernel, unsigned blocks, unsigned threads, const char* arguments);
