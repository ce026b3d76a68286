// The bodies of elementwise operations, under their names. Operands have a type that the dtype rule allows.
// An operation that is one expression, and that nothing here calls, can have that in its row of the table instead.

namespace op {

// Signed overflow is undefined, so integers are computed without a sign.
template <class T> using Wrapping = Either<is_integer<T>, Either<sizeof(T) == 8, uint64, uint32>, T>;

template <class T> T add(T a, T b) { return T(Wrapping<T>(a) + Wrapping<T>(b)); }
template <class T> T sub(T a, T b) { return T(Wrapping<T>(a) - Wrapping<T>(b)); }
template <class T> T mul(T a, T b) { return T(Wrapping<T>(a) * Wrapping<T>(b)); }
template <class T> T div(T a, T b) { return a / b; }
template <class T> T neg(T x) { return T(-Wrapping<T>(x)); }
template <class T> T conj(T x) { return x; }
template <class T> bool eq(T a, T b) { return a == b; }
template <class T> bool isNaN(T x) { return x != x; }

template <class T> T abs(T x) {
    if constexpr (is_float<T>) return ::fabs(x);
    else if constexpr (is_signed<T>) return x < 0 ? neg(x) : x;
    else return x;
}

template <class T> T sign(T x) {
    if constexpr (is_float<T> || is_signed<T>) return x > 0 ? T(1) : x < 0 ? T(-1) : abs(x);
    else return T(x != 0);
}

template <class T> bool isInfinite(T x) { return is_float<T> && abs(x) == highest<T>(); }

inline complex64 add(complex64 a, complex64 b) { return {a.re + b.re, a.im + b.im}; }
inline complex64 sub(complex64 a, complex64 b) { return {a.re - b.re, a.im - b.im}; }
inline complex64 mul(complex64 a, complex64 b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
inline complex64 neg(complex64 z) { return {-z.re, -z.im}; }
inline complex64 conj(complex64 z) { return {z.re, -z.im}; }
inline bool eq(complex64 a, complex64 b) { return a.re == b.re && a.im == b.im; }
inline bool isNaN(complex64 z) { return isNaN(z.re) || isNaN(z.im); }
inline bool isInfinite(complex64 z) { return isInfinite(z.re) || isInfinite(z.im); }
inline float abs(complex64 z) { return ::hypot(z.re, z.im); }

inline Extended add(Extended a, Extended b) { return a + b; }
inline Extended mul(Extended a, Extended b) { return a * b; }

inline complex64 div(complex64 a, complex64 b) {
    Extended re = extend(b.re), im = extend(b.im), norm = re * re + im * im;
    return {rounded((extend(a.re) * re + extend(a.im) * im) / norm),
            rounded((extend(a.im) * re - extend(a.re) * im) / norm)};
}

template <class T> T square(T x) { return mul(x, x); }
template <class T> T reciprocal(T x) { return div(convert<T>(1), x); }
template <class T> T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> T minimum(T a, T b) { return a < b || a != a ? a : b; }
template <class T> T relu(T x) { return maximum(x, T(0)); }
template <class T> bool neq(T a, T b) { return !eq(a, b); }
template <class T> bool lt(T a, T b) { return a < b; }
template <class T> bool lte(T a, T b) { return a <= b; }
template <class T> bool gt(T a, T b) { return a > b; }
template <class T> bool gte(T a, T b) { return a >= b; }
template <class T> T bitwiseAnd(T a, T b) { return a & b; }
template <class T> T bitwiseOr(T a, T b) { return a | b; }
template <class T> T bitwiseXor(T a, T b) { return a ^ b; }
template <class T> T logicalAnd(T a, T b) { return a && b; }
template <class T> T logicalOr(T a, T b) { return a || b; }
template <class T> T logicalXor(T a, T b) { return a != b; }
template <class T> T logicalNot(T x) { return !x; }

// A count that is negative or past the width shifts every bit out.
template <class T> T leftShift(T a, T b) { return Word(b) < 8 * sizeof(T) ? T(Wrapping<T>(a) << b) : T(0); }
template <class T> T rightShift(T a, T b) { return Word(b) < 8 * sizeof(T) ? a >> b : a >> (8 * sizeof(T) - 1) >> 1; }

// Integers are left as they are.
#define FROM_LIBRARY(name, function)                     \
    template <class T> T name(T x) {                     \
        if constexpr (is_float<T>) return ::function(x); \
        else return x;                                   \
    }
#define AS_NAMED(name) FROM_LIBRARY(name, name)

FROM_LIBRARY(round, rint)
AS_NAMED(floor)
AS_NAMED(ceil)
AS_NAMED(trunc)
AS_NAMED(sqrt)
AS_NAMED(cbrt)
AS_NAMED(exp)
AS_NAMED(expm1)
AS_NAMED(erf)
AS_NAMED(log)
AS_NAMED(log2)
AS_NAMED(log10)
AS_NAMED(log1p)
AS_NAMED(sin)
AS_NAMED(cos)
AS_NAMED(tan)
AS_NAMED(asin)
AS_NAMED(acos)
AS_NAMED(atan)
AS_NAMED(sinh)
AS_NAMED(cosh)
AS_NAMED(tanh)
AS_NAMED(asinh)
AS_NAMED(acosh)
AS_NAMED(atanh)

template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
template <class T> T atan2(T a, T b) { return ::atan2(a, b); }
template <class T> T hypot(T a, T b) { return ::hypot(a, b); }
template <class T> T logAddExp(T a, T b) {
    return a == b ? a + T(0.6931471805599453) : maximum(a, b) + log1p(exp(-abs(a - b)));
}

template <class T> T sigmoid(T x) {
    T small = exp(-abs(x));
    return (x < 0 ? small : T(1)) / (1 + small);
}

inline double gelu(double x) { return x == lowest<double>() ? -0.0 : x * (0.5 * ::erfc(x * -0.7071067811865476)); }

// With the CPU's polynomial for log2 of the normal distribution's tail, which takes far fewer steps than erfc.
inline float gelu(float x) {
    constexpr float TAIL[] = {-9.9999994e-1f, -1.1511083f,    -4.591813e-1f, -5.258152e-2f,  7.1867295e-3f,
                              -2.2379753e-4f, -1.5868813e-4f, 3.7819773e-5f, -3.8139326e-6f, 1.5150313e-7f};
    const float size = ::fabs(x) < 6 ? ::fabs(x) : 0;
    float exponent = TAIL[9];
#pragma unroll
    for (int power = 8; power >= 0; power--) exponent = ::fma(exponent, size, TAIL[power]);
    return ::fma(-size, ::exp2(exponent), relu(x));
}

template <class T> T pow(T base, T exponent) {
    if constexpr (is_float<T>) return ::pow(base, exponent);
    else {
        T power = 1;
        for (Word rest = exponent; rest; rest >>= 1, base = square(base)) {
            if (rest & 1) power = mul(power, base);
        }
        return power;
    }
}

// With the divisor's sign. An integer divisor is never zero.
template <class T> T mod(T a, T b) {
    if constexpr (is_float<T>) {
        T rest = ::fmod(a, b);
        return rest == 0 ? ::copysign(T(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
    } else if constexpr (is_signed<T>) {
        T rest = b == -1 ? 0 : a % b;
        return rest != 0 && (a ^ b) < 0 ? rest + b : rest;
    } else return a % b;
}

template <class T> T floorDivide(T a, T b) {
    if constexpr (is_float<T>) {
        if (b == 0) return a / b;
        T rest = ::fmod(a, b), below = rest != 0 && (rest < 0) != (b < 0);
        Total<T> whole = (convert<Total<T>>(a) - convert<Total<T>>(rest)) / convert<Total<T>>(b);
        return ::copysign(::round(convert<T>(whole - convert<Total<T>>(below))), a / b);
    } else if constexpr (is_signed<T>) return b == -1 ? neg(a) : a / b - (a % b != 0 && (a ^ b) < 0);
    else return a / b;
}

}  // namespace op

namespace fold {

struct sum {
    template <class T> static T identity() { return convert<T>(0); }
    template <class T> T operator()(T a, T b) const { return op::add(a, b); }
};

struct prod {
    template <class T> static T identity() { return convert<T>(1); }
    template <class T> T operator()(T a, T b) const { return op::mul(a, b); }
};

struct max {
    template <class T> static T identity() { return lowest<T>(); }
    template <class T> T operator()(T a, T b) const { return op::maximum(a, b); }
};

struct min {
    template <class T> static T identity() { return highest<T>(); }
    template <class T> T operator()(T a, T b) const { return op::minimum(a, b); }
};

struct last {
    template <class T> T operator()(T, T b) const { return b; }
};

}  // namespace fold
