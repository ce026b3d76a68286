// What float32 kernels use where the CPU takes float64, which most GPUs compute 32 or 64 times as slowly. It has about
// 44 bits, and no result of float32 arithmetic leaves its range. Ordinary values take the short paths.

constexpr int LARGEST_EXPONENT = 1 << 29;

inline int clamped(int x, int bound) { return x < -bound ? -bound : x > bound ? bound : x; }
inline float shifted(float x, int exponent) { return ldexp(x, clamped(exponent, 300)); }

// The rounded sum, and what the rounding lost.
inline Extended exact_sum(float a, float b, int exponent) {
    float sum = a + b, part = sum - a;
    return {sum, (a - (sum - part)) + (b - part), exponent};
}

// The same value with a high part from a half up to one, unless it is zero or not finite.
inline __noinline__ Extended normalized(Extended x) {
    if (!is_finite(x.high) || (x.high == 0 && x.low == 0)) return {x.high, 0, 0};
    int first, second;
    frexp(fabs(x.high) > fabs(x.low) ? x.high : x.low, &first);
    Extended sum = exact_sum(ldexp(x.high, -first), ldexp(x.low, -first), 0);
    float high = frexp(sum.high, &second);
    return {high, ldexp(sum.low, -second), high == 0 ? 0 : clamped(x.exponent + first + second, LARGEST_EXPONENT)};
}

inline Extended aligned_sum(Extended a, Extended b) {
    Extended sum = exact_sum(a.high, b.high, a.exponent);
    sum.low += a.low + b.low;
    return sum;
}

inline __noinline__ Extended any_sum(Extended a, Extended b) {
    a = normalized(a), b = normalized(b);
    if (!is_finite(a.high + b.high)) return {a.high + b.high, 0, 0};
    if (a.high == 0 || b.high == 0) return b.high == 0 ? a : b;
    int top = a.exponent > b.exponent ? a.exponent : b.exponent, unit = clamped(top, 60) == top ? 0 : top;
    auto in_unit = [&](Extended x) -> Extended {
        return {shifted(x.high, x.exponent - unit), shifted(x.low, x.exponent - unit), unit};
    };
    return aligned_sum(in_unit(a), in_unit(b));
}

inline Extended operator+(Extended a, Extended b) {
    Extended sum = aligned_sum(a, b);
    return a.exponent == b.exponent && is_finite(sum.low) ? sum : any_sum(a, b);
}

inline Extended operator-(Extended a, Extended b) { return a + Extended{-b.high, -b.low, b.exponent}; }

inline Extended plain_product(Extended a, Extended b) {
    float high = a.high * b.high, low = fma(a.low, b.high + b.low, fma(a.high, b.low, fma(a.high, b.high, -high)));
    return {high, is_finite(high) ? low : 0, clamped(a.exponent + b.exponent, LARGEST_EXPONENT)};
}

inline Extended operator*(Extended a, Extended b) {
    Extended product = plain_product(a, b);
    float size = fabs(product.high);
    bool is_plain = size < 0x1p100f && (size > 0x1p-100f || a.high == 0 || b.high == 0);
    return is_plain ? product : plain_product(normalized(a), normalized(b));
}

inline Extended operator/(Extended a, Extended b) {
    a = normalized(a), b = normalized(b);
    float high = a.high / b.high;
    if (high == 0 || !is_finite(high)) return {high, 0, 0};
    return {high, fma(-high, b.low, fma(-high, b.high, a.high) + a.low) / b.high, a.exponent - b.exponent};
}

inline Extended square_root(Extended x) {
    x = normalized(x);
    float factor = 1 + (x.exponent & 1), high = sqrt(x.high * factor);
    if (high == 0 || !is_finite(high)) return {high, 0, 0};
    return {high, (fma(-high, high, x.high * factor) + x.low * factor) / (2 * high), x.exponent >> 1};
}

inline double square_root(double x) { return sqrt(x); }

// What is left after the nearest whole numbers are taken away.
inline float fraction(Extended x) {
    float high = shifted(x.high, x.exponent), low = shifted(x.low, x.exponent);
    return (high - rint(high)) + (low - rint(low));
}

inline double fraction(double x) { return x - rint(x); }

inline float rounded(Extended x) {
    if (x.exponent != 0) x = normalized(x), x = {shifted(x.high, x.exponent), 0, 0};
    return x.low == 0 ? x.high : x.high + x.low;
}

// From the bits of a float64.
inline Extended of_double(Word bits) {
    int field = int(bits >> 52) & 0x7ff;
    Word digits = bits << 12;
    float sign = bits >> 63 ? -1.0f : 1.0f, first = float(uint32(digits >> 41) | (field != 0) << 23);
    if (field == 0x7ff) return {digits ? reinterpret<float>(0x7fc00000u) : sign * highest<float>(), 0, 0};
    int exponent = field + (field == 0) - 1023, inside = clamped(exponent, 60) == exponent ? exponent : 0;
    float unit = sign * reinterpret<float>(uint32(127 + inside - 23) << 23);
    return {first * unit, float(uint32(digits >> 9)) * 0x1p-32f * unit, bits << 1 ? exponent - inside : 0};
}

template <class T> Extended extend(T x) {
    if constexpr (same<T, double>) return of_double(reinterpret<Word>(x));
    else if constexpr (is_integer<T> && sizeof(T) >= 4)
        return exact_sum(float(x & ~T(0xffffff)), float(x & 0xffffff), 0);
    else return {float(x), 0, 0};
}

// What sums and products of a float type are kept in.
template <class T> using Total = Either<same<T, float>, Extended, T>;

// A float64 argument, as a total.
template <class T> T of_bits(Word bits) {
    if constexpr (same<T, double>) return reinterpret<double>(bits);
    else return of_double(bits);
}
