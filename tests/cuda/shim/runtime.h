// What the shim gives a running kernel.
#pragma once

struct Dimensions {
    unsigned x;
};

struct Runtime {
    Dimensions threadIdx, blockIdx, blockDim, gridDim;
    void (*meet_block)();
    // Returns the values that the 32 threads of the warp brought.
    const unsigned* (*meet_warp)(unsigned value);
    // The warp's instruction for matrices, which is too slow unless optimized.
    void (*multiply_add)(bool is_bfloat, float* sums, const unsigned* left, const unsigned* right);
    void* shared_memory;
};

// What a compiled kernel gives the shim.
struct Kernel {
    unsigned long argument_bytes;
    void (*run_thread)(Runtime* runtime, const char* arguments);
};
