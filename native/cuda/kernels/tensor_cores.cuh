// A warp's instructions for 16-bit matrices, from compute capability 8.0 on. Of each 8 × 8 matrix, lane `l` holds the
// columns `2 (l % 4)` and the next of row `l / 4`, in one word. The shim has its own.

#if __CUDA_ARCH__ >= 800
// Four such matrices from shared memory, transposed if flagged. Lane `l` names row `l % 8` of matrix `l / 8`.
template <bool TRANSPOSED> __forceinline__ void load_matrices(uint32 (&words)[4], const void* row) {
    const uint32 address = uint32(__cvta_generic_to_shared(row));
#define LOAD(kind)                                                                          \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" kind ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])           \
                 : "r"(address)                                                             \
                 : "memory")
    if constexpr (TRANSPOSED) LOAD(".trans");
    else LOAD("");
}

// Adds a product to 16 × 8 sums. The left factor is 16 × 16, with its quarters by columns, and the right one is given
// as its transpose.
template <bool IS_BFLOAT>
__forceinline__ void multiply_add(float (&sums)[4], const uint32 (&left)[4], const uint32* right) {
#define MULTIPLY(type)                                                             \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type            \
                 ".f32 "                                                           \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])      \
                 : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]))
    if constexpr (IS_BFLOAT) MULTIPLY("bf16");
    else MULTIPLY("f16");
}
#endif

template <class T> __forceinline__ uint32 word_of(float first, float second) {
#if __CUDA_ARCH__ >= 800
    uint32 word;
    if constexpr (same<T, bfloat16>) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
    else asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
    return word;
#else
    return convert<T>(first).bits | uint32(convert<T>(second).bits) << 16;
#endif
}

// Exact enough for a result that is rounded to 16 bits.
__forceinline__ float rough_exp(float x) {
#ifdef __CUDA_ARCH__
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.4426950408889634f));
    return x;
#else
    return exp(x);
#endif
}
