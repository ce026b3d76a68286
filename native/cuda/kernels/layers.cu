// Softmax, normalization and rotary embedding.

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

template <int TEAM, int PACKS, class T, class In>
KERNEL softmax(Index rows, Index len, Index is_log, T* out, const In& in) {
    using W = Wide<T>;
    FOR_EACH (row, rows, TEAM) {
        const auto own = row_of<TEAM, PACKS, W>(in.line(row * len), len);
        const W top = own.largest(), total = own.sum([&](W x) { return exp(x - top); });
        const W log_total = log(total), share = 1 / total;
        own.write(out + row * len, [&](W x) { return is_log ? x - top - log_total : exp(x - top) * share; });
    }
}

template <int TEAM, int PACKS, class T, class In, class Scale, class Shift>
KERNEL normalize(Index rows, Index len, Index centered, Wide<T> root, T* __restrict__ out, const In& in,
               const Scale& scale, const Shift& shift) {
    using W = Wide<T>;
    FOR_EACH (row, rows, TEAM) {
        const auto line = in.line(row * len);
        const auto own = row_of<TEAM, PACKS, W>(line, len);
        const Moments<W> moments = moments_of<TEAM, W>(own, reader<W>(line), centered, root);
        auto change = [&](W x, W factor, W term) {
            return standardized(x, moments.mean, moments.deviation) * factor + term;
        };
        own.write(out + row * len, change, scale.line(0), shift.line(0));
    }
}

// Batch normalization works on (batch, channels, places). This is the index of one channel's element.
struct Channel {
    Index number, channels, places;

    Index operator()(Index at) const { return (quotient(at, places) * (channels - 1) + number) * places + at; }
};

template <class T, class In>
KERNEL moments(Index count, Index channels, Index places, T* means, T* deviations, const In& in) {
    FOR_EACH (number, channels, BLOCK) {
        auto x = [&](Index at) { return convert<T>(in[Channel{number, channels, places}(at)]); };
        Moments<T> own = moments_of<BLOCK, T>(Reread<BLOCK, T, decltype(x)>{count, x}, x, true, 0);
        if (threadIdx.x == 0) means[number] = own.mean, deviations[number] = own.deviation;
    }
}

// Of equal parts, as (parts, channels). The variance is the mean of theirs, plus that of their means.
template <class T>
KERNEL join_moments(Index parts, Index channels, T* means, T* deviations, const T* part_means, const T* part_deviations) {
    FOR_EACH (number, channels, WARP) {
        auto of = [&](const T* values, bool centered) {
            auto x = [&](Index part) { return values[part * channels + number]; };
            return moments_of<WARP, T>(Reread<WARP, T, decltype(x)>{parts, x}, x, centered, 0);
        };
        const Moments<T> between = of(part_means, true), within = of(part_deviations, false);
        if (member<WARP>() == 0)
            means[number] = between.mean, deviations[number] = op::hypot(between.deviation, within.deviation);
    }
}

template <class T, class In>
KERNEL batch_norm(Index size, Index channels, Index places, Index own_moments, T epsilon,
                                            T* out, const T* scales, const T* shifts, const T* means, const T* spreads,
                                            const In& in) {
    FOR_EACH (item, size, 1) {
        Index at = item / places % channels;
        T deviation = own_moments ? op::hypot(spreads[at], sqrt(epsilon)) : sqrt(spreads[at] + epsilon);
        out[item] = standardized(convert<T>(in[item]), means[at], deviation) * scales[at] + shifts[at];
    }
}

// The first pass leaves two sums for each part of a channel, and the second reads those of all parts.
template <class T, class In, class Cotangent>
KERNEL batch_norm_gradients(Index count, Index parts, Index channels, Index places, Index is_first, T epsilon, T* sums,
                          T* of_scales, T* of_shifts, T* __restrict__ out, const T* scales, const T* means,
                          const T* deviations, const In& in, const Cotangent& cotangent) {
    FOR_EACH (item, parts * channels, BLOCK) {
        const Channel index{item, parts * channels, places};
        const Index number = item % channels;
        const T mean = means[number], deviation = op::hypot(deviations[number], sqrt(epsilon));
        auto x = [&](Index at) { return standardized(convert<T>(in[index(at)]), mean, deviation); };
        auto g = [&](Index at) { return convert<T>(cotangent[index(at)]); };
        if (is_first) {
            T sum = sum_over<BLOCK, T>(count, g),
              product = sum_over<BLOCK, T>(count, [&](Index at) { return x(at) * g(at); });
            if (threadIdx.x == 0) sums[2 * item] = sum, sums[2 * item + 1] = product;
            continue;
        }
        auto total = [&](int which) {
            return sum_over<WARP, T>(parts, [&](Index part) { return sums[2 * (part * channels + number) + which]; });
        };
        T sum = total(0), product = total(1);
        T centre = sum / (count * parts), slope = product / (count * parts), factor = scales[number] / deviation;
#pragma unroll 4
        for (Index at = threadIdx.x; at < count; at += BLOCK)
            out[index(at)] = (g(at) - centre - x(at) * slope) * factor;
        if (threadIdx.x == 0 && item == number) of_scales[number] = product, of_shifts[number] = sum;
    }
}

// A thread turns one pair, or copies two features that stay. `start` and `step` are float64: the first token's turns
// at a span of one, and what each later token adds.
template <class T, class In, class Spans> KERNEL rope(Index rows, Index tokens, Index width, Index pairs,
                                                   Index traditional, Word start, Word step, T* out, const In& in,
                                                   const Spans& spans) {
    using W = Wide<T>;
    const Index halves = divide_up(width, 2);
    FOR_EACH (item, rows * halves, 1) {
        Index row = quotient(item, halves), pair = item - row * halves;
        const auto line = in.line(row * width);
        T* result = out + row * width;
        if (pair >= pairs) {
            for (Index at = 2 * pair; at < least(width, 2 * pair + 2); at++) result[at] = line[at];
            continue;
        }
        auto position = of_bits<Total<W>>(start) + of_bits<Total<W>>(step) * convert<Total<W>>(row % tokens);
        W half_turns = 2 * fraction(position / of_bits<Total<W>>(spans[pair]));
        Index first = traditional ? 2 * pair : pair, second = first + (traditional ? 1 : pairs);
        W a = widen(line[first]), b = widen(line[second]), cosine = cospi(half_turns), sine = sinpi(half_turns);
        result[first] = convert<T>(a * cosine - b * sine), result[second] = convert<T>(b * cosine + a * sine);
    }
}
