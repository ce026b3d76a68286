// A stand-in for NVIDIA's three libraries, so that tests run the whole back end on a machine without a GPU. It has
// only the functions that Corten calls. Where a GPU would be undefined, it ends the process with the reason.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "runtime.h"

#define REQUIRE(condition, reason) \
    ((condition) ? void() : (std::fprintf(stderr, "CUDA shim: %s\n", reason), std::abort()))

// A GPU, which is also its own context, stream and pool.
struct Gpu;

// What a test reads and sets, through memory that it maps. Shim.java has the same fields in the same order.
struct Panel {
    std::atomic<int64_t> launches, waits, modules, narrow_products, wide_products;

    // So many of the next searches for an algorithm fail, and so many of the algorithms that a search finds.
    std::atomic<int64_t> failing_searches, failing_algorithms;
    // Loading a kernel needs memory: 1 if it is to be had by trimming the pool, and 2 if not at all.
    std::atomic<int64_t> shortage;
    // The status of a kernel that has crashed.
    std::atomic<int64_t> crash;
    // Not zero: every source compiles at once, to a kernel that does nothing.
    std::atomic<int64_t> is_hollow;
    // Not zero: the compute capability, in place of 80.
    std::atomic<int64_t> capability;
};

Panel& panel();

inline int capability() { return panel().capability ? int(panel().capability) : 80; }

// Whether the driver cannot find the memory to load a kernel.
bool is_short_of_memory();

// Whether this copy of the shim lies in a folder of that name, which makes it stand for another of NVIDIA's files.
bool lies_in(const char* folder);

// As 12080 is CUDA 12.8.
inline int release() { return lies_in("cuda11") ? 11080 : lies_in("cuda13") ? 13000 : 12080; }

// Checks that the bytes lie in one live allocation of the GPU.
void require_memory(const Gpu* gpu, const void* address, size_t bytes);

void require_current(const Gpu* gpu);

void run_grid(const Kernel& kernel, unsigned blocks, unsigned threads, unsigned shared_bytes, const char* arguments);
