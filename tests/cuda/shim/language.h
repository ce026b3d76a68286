// The parts of CUDA C++ that Corten's kernels use, for an ordinary C++ compiler. Standard headers would take longer
// to compile than a kernel does.
#include "runtime.h"

static Runtime* runtime;

#define threadIdx (runtime->threadIdx)
#define blockIdx (runtime->blockIdx)
#define blockDim (runtime->blockDim)
#define gridDim (runtime->gridDim)

#define __global__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(threads)
// Blocks run one at a time.
#define __shared__ static
#define memcpy __builtin_memcpy

inline void __syncthreads() { runtime->meet_block(); }

inline bool __syncthreads_and(bool vote) {
    static bool all;
    __syncthreads(), all = true;
    __syncthreads(), all &= vote;
    return __syncthreads(), all;
}

inline unsigned __shfl_sync(unsigned, unsigned value, int from) { return runtime->meet_warp(value)[from]; }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }

inline unsigned __ballot_sync(unsigned, bool vote) {
    const unsigned* votes = runtime->meet_warp(vote);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; lane++) bits |= votes[lane] << lane;
    return bits;
}

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}

// Threads change only where they meet.
template <class T> void atomicAdd(T* total, T term) { *total += term; }
inline void atomicMax(int* largest, int value) { *largest = value > *largest ? value : *largest; }

inline float widen_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short narrow_to_half(float value) { return __builtin_bit_cast(unsigned short, _Float16(value)); }

// As the PTX manual lays out ldmatrix.
template <bool TRANSPOSED> void load_matrices(unsigned (&words)[4], const void* row) {
    static const unsigned short* rows[1024];
    rows[threadIdx.x] = static_cast<const unsigned short*>(row);
    runtime->meet_warp(0);
    const int lane = threadIdx.x % 32, line = lane / 4, pair = lane % 4 * 2;
    for (int matrix = 0; matrix < 4; matrix++) {
        auto own = rows + (threadIdx.x - lane) + 8 * matrix;
        words[matrix] = TRANSPOSED ? own[pair][line] | unsigned(own[pair + 1][line]) << 16
                                   : own[line][pair] | unsigned(own[line][pair + 1]) << 16;
    }
    runtime->meet_warp(0);
}

template <bool IS_BFLOAT> void multiply_add(float (&sums)[4], const unsigned (&left)[4], const unsigned* right) {
    runtime->multiply_add(IS_BFLOAT, sums, left, right);
}

#define shared_memory (runtime->shared_memory)

inline void meet_block() { __syncthreads(); }

// A copy arrives as late as it may.
struct Copy {
    char* target;
    const void* source;
    unsigned group;
};

static Copy copies[1024][64];
static unsigned copies_started[1024], copies_done[1024], copy_groups[1024];

inline void start_copy(void* shared, const void* global) {
    __builtin_memset(shared, -1, 16);
    copies[threadIdx.x][copies_started[threadIdx.x]++ % 64] = {(char*)shared, global, copy_groups[threadIdx.x]};
}

inline void close_copies() { copy_groups[threadIdx.x]++; }

template <int PENDING> void await_copies() {
    for (unsigned& done = copies_done[threadIdx.x]; done != copies_started[threadIdx.x]; done++) {
        const Copy& copy = copies[threadIdx.x][done % 64];
        if (copy_groups[threadIdx.x] - copy.group <= PENDING) break;
        memcpy(copy.target, copy.source, 16);
    }
}

#define OF_ONE(name)                                              \
    inline float name(float x) { return __builtin_##name##f(x); } \
    inline double name(double x) { return __builtin_##name(x); }
#define OF_TWO(name)                                                          \
    inline float name(float a, float b) { return __builtin_##name##f(a, b); } \
    inline double name(double a, double b) { return __builtin_##name(a, b); }

OF_ONE(fabs)
OF_ONE(rint)
OF_ONE(round)
OF_ONE(floor)
OF_ONE(ceil)
OF_ONE(trunc)
OF_ONE(sqrt)
OF_ONE(cbrt)
OF_ONE(exp)
OF_ONE(exp2)
OF_ONE(expm1)
OF_ONE(log)
OF_ONE(log2)
OF_ONE(log10)
OF_ONE(log1p)
OF_ONE(erf)
OF_ONE(erfc)
OF_ONE(lgamma)
OF_ONE(sin)
OF_ONE(cos)
OF_ONE(tan)
OF_ONE(asin)
OF_ONE(acos)
OF_ONE(atan)
OF_ONE(sinh)
OF_ONE(cosh)
OF_ONE(tanh)
OF_ONE(asinh)
OF_ONE(acosh)
OF_ONE(atanh)
OF_TWO(atan2)
OF_TWO(pow)
OF_TWO(fmod)
OF_TWO(hypot)
OF_TWO(copysign)
OF_TWO(fmax)
OF_TWO(fmin)

inline float ldexp(float x, int exponent) { return __builtin_ldexpf(x, exponent); }
inline double ldexp(double x, int exponent) { return __builtin_ldexp(x, exponent); }
inline float frexp(float x, int* exponent) { return __builtin_frexpf(x, exponent); }
inline double frexp(double x, int* exponent) { return __builtin_frexp(x, exponent); }
template <class T> T sinpi(T x) { return sin(3.141592653589793 * x); }
template <class T> T cospi(T x) { return cos(3.141592653589793 * x); }

inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }

// By bisection, since the C library lacks it.
inline double erfinv(double y) {
    double size = fabs(y), low = 0, high = 7;
    if (!(size < 1)) return size == 1 ? y * __builtin_inf() : __builtin_nan("");
    for (int step = 0; step < 200; step++) {
        double middle = (low + high) / 2;
        ((size > 0.5 ? erfc(middle) > 1 - size : erf(middle) < size) ? low : high) = middle;
    }
    return copysign(low, y);
}

// Unpacks the arguments as a GPU does: in order, each at its own alignment.
template <class... Rest> struct Unpacking {
    static constexpr unsigned long end(unsigned long at) { return at; }
    template <class Function, class... Done>
    static void call(Function function, const char*, unsigned long, Done... done) {
        function(done...);
    }
};

template <class First, class... Rest> struct Unpacking<First, Rest...> {
    static constexpr unsigned long start(unsigned long at) {
        return (at + alignof(First) - 1) / alignof(First) * alignof(First);
    }
    static constexpr unsigned long end(unsigned long at) { return Unpacking<Rest...>::end(start(at) + sizeof(First)); }

    template <class Function, class... Done>
    static void call(Function function, const char* arguments, unsigned long at, const Done&... done) {
        const First& first = *reinterpret_cast<const First*>(arguments + start(at));
        Unpacking<Rest...>::call(function, arguments, start(at) + sizeof(First), done..., first);
    }
};

template <auto ENTRY, class... Parameters> constexpr Kernel describe(void (*)(Parameters...)) {
    return {Unpacking<Parameters...>::end(0), [](Runtime* given, const char* arguments) {
                runtime = given;
                Unpacking<Parameters...>::call(ENTRY, arguments, 0);
            }};
}
