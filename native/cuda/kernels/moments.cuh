// Means and deviations that neither overflow nor drown in rounding error.

template <class T> struct Moments {
    T mean, deviation;
};

// In a unit of their own, and around the first value.
template <int TEAM, class T, class Values>
__noinline__ Moments<T> careful_moments(Index len, bool centered, T root, Values x) {
    T largest = 0;
#pragma unroll 1
    for (Index at = member<TEAM>(); at < len; at += TEAM) largest = op::maximum(largest, op::abs(x(at)));
    largest = fold_team<TEAM>(largest, fold::max());
    int exponent = 1;
    if (is_finite(largest)) frexp(largest, &exponent);
    T unit = ldexp(T(1), exponent - 1), first = centered ? x(0) / unit : T(0), shift = 0;
    auto offset = [&](Index at) { return x(at) / unit - first - shift; };
    if (centered) shift = sum_over<TEAM, T>(len, offset) / len;
    T squares = sum_over<TEAM, T>(len, [&](Index at) { return op::square(offset(at)); });
    return {(first + shift) * unit, op::hypot(sqrt(squares / len) * unit, root)};
}

// The mean, or zero unless `centered`, and the root of an epsilon plus the mean square around that. `root` is the
// epsilon's. As on the CPU, they are taken again if they overflowed, underflowed or are mostly rounding error.
template <int TEAM, class T, class Values, class Again>
__forceinline__ Moments<T> moments_of(const Values& values, Again again, bool centered, T root) {
    constexpr T LEAST = T(same<T, float> ? 0x1p-126 : 0x1p-1022), NOISE = T(same<T, float> ? 0x1p-13 : 0x1p-42);
    const Index len = values.len;
    T mean = centered ? values.sum([](T x) { return x; }) / len : T(0);
    T variance = values.sum([&](T x) { return op::square(x - mean); }) / len + root * root;
    if (variance >= LEAST + op::square(NOISE * mean) && is_finite(variance)) return {mean, sqrt(variance)};
    return careful_moments<TEAM, T>(len, centered, root, again);
}

// Subtracts halves, which cannot overflow.
template <class T> T standardized(T x, T mean, T deviation) {
    return (x * T(0.5) - mean * T(0.5)) / (deviation * T(0.5));
}
