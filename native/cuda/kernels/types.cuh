// The element types, under the names of their dtypes, and the conversions between them.
// Kernels include no headers, since NVRTC is given no paths. Every function runs on the device.
// An `Index` has 32 bits, or 64 in a launch with a huge size.

using Word = unsigned long long;

using boolean = bool;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned int;
using uint64 = Word;
using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using float32 = float;
using float64 = double;
struct float16 {
    uint16 bits;
};
struct bfloat16 {
    uint16 bits;
};
struct alignas(8) complex64 {
    float re, im;
};

// (high + low) times a power of two. See extended.cuh.
struct Extended {
    float high, low;
    int exponent;
};

template <class T> Extended extend(T x);
inline float rounded(Extended x);

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_narrow_float = same<T, float16> || same<T, bfloat16>;
template <class T> constexpr bool is_float = same<T, float> || same<T, double>;
template <class T> constexpr bool is_complex = same<T, complex64>;
template <class T> constexpr bool is_signed = same<T, int8> || same<T, int16> || same<T, int32> || same<T, int64>;
template <class T> constexpr bool is_integer =
    is_signed<T> || same<T, uint8> || same<T, uint16> || same<T, uint32> || same<T, uint64>;

template <bool FIRST, class A, class B> struct Choice {
    using Type = A;
};
template <class A, class B> struct Choice<false, A, B> {
    using Type = B;
};
template <bool FIRST, class A, class B> using Either = typename Choice<FIRST, A, B>::Type;

// What a type is computed in.
template <class T> using Wide = Either<is_narrow_float<T>, float, T>;

template <class To, class From> To reinterpret(From value) {
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}

#ifdef __CUDA_ARCH__
float widen_half(uint16 bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

uint16 narrow_to_half(float value) {
    uint16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#endif

inline uint16 narrow_to_bfloat(float value) {
#if __CUDA_ARCH__ >= 800
    uint16 bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    uint32 bits = reinterpret<uint32>(value);
    return value != value ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

template <class T> T highest() {
    if constexpr (is_float<T>) return reinterpret<float>(0x7f800000u);
    else return T(~0ull >> (64 - 8 * sizeof(T) + is_signed<T>));
}

template <class T> T lowest() {
    if constexpr (is_float<T>) return -highest<T>();
    else if constexpr (is_signed<T>) return -highest<T>() - 1;
    else return T(0);
}

template <class T> bool is_finite(T x) { return fabs(x) < highest<T>(); }

// Integers wrap. Floats truncate and saturate, with NaN giving 0. Complex numbers lose their imaginary part.
template <class To, class From> To convert(From x) {
    if constexpr (same<To, From>) return x;
    else if constexpr (same<From, float16>) return convert<To>(widen_half(x.bits));
    else if constexpr (same<From, bfloat16>) return convert<To>(reinterpret<float>(uint32(x.bits) << 16));
    else if constexpr (is_complex<From> && same<To, bool>) return x.re != 0 || x.im != 0;
    else if constexpr (is_complex<From>) return convert<To>(x.re);
    else if constexpr (same<From, Extended>) return convert<To>(rounded(x));
    else if constexpr (same<To, Extended>) return extend(x);
    else if constexpr (is_complex<To>) return {float(x), 0};
    else if constexpr (same<To, float16>) return {narrow_to_half(float(x))};
    else if constexpr (same<To, bfloat16>) return {narrow_to_bfloat(float(x))};
    else if constexpr (is_float<From> && is_integer<To>) {
        if (x != x) return 0;
        return x <= From(lowest<To>()) ? lowest<To>() : x >= From(highest<To>()) ? highest<To>() : To(x);
    } else return To(x);
}

template <class T> Wide<T> widen(T x) { return convert<Wide<T>>(x); }
