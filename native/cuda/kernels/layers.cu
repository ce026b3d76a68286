// Softmax, normalization and rotary embedding.

// The sum of `term` over 0..len. A long sum goes by blocks into a double, which keeps its error small.
template <int TEAM, class T, class Term> double sum_over(Long len, Term term) {
    double total = 0;
    for (Long start = member<TEAM>(); start < len; start += 64 * TEAM) {
        T part = 0;
        for (Long at = start; at < least(len, start + 64 * TEAM); at += TEAM) part += term(at);
        total += part;
    }
    return sum_team<TEAM>(total);
}

struct Moments {
    double mean, deviation;
};

// The mean, or zero unless `centered`, and the root of `epsilon` plus the mean square around that. As on the CPU,
// they are taken again in a unit of their own if they overflowed, underflowed or are mostly rounding error.
template <int TEAM, class T, class Values> Moments moments_of(Long len, bool centered, double epsilon, Values x) {
    constexpr double LEAST = same<T, float> ? 0x1p-126 : 0x1p-1022, NOISE = same<T, float> ? 0x1p-13 : 0x1p-42;
    T mean = centered ? T(sum_over<TEAM, T>(len, x) / len) : T(0);
    double variance = sum_over<TEAM, T>(len, [&](Long at) { return op::square(x(at) - mean); }) / len + epsilon;
    if (variance >= LEAST + op::square(NOISE * mean) && variance < highest<double>()) return {mean, sqrt(variance)};

    double largest = 0;
    for (Long at = member<TEAM>(); at < len; at += TEAM) largest = op::maximum(largest, double(op::abs(x(at))));
    largest = fold_team<TEAM>(largest, fold::max());
    double unit = largest > 0x1p400 ? 0x1p600 : largest < 0x1p-400 ? 0x1p-600 : 1, centre = centered ? x(0) / unit : 0;
    auto offset = [&](Long at) { return x(at) / unit - centre; };
    if (centered) centre += sum_over<TEAM, double>(len, offset) / len;
    double squares = sum_over<TEAM, double>(len, [&](Long at) { return op::square(offset(at)); });
    return {centre * unit, op::hypot(sqrt(squares / len) * unit, sqrt(epsilon))};
}

// Subtracts halves, which cannot overflow.
template <class T> T standardized(T x, T mean, T deviation) {
    return (x * T(0.5) - mean * T(0.5)) / (deviation * T(0.5));
}

template <int TEAM, class T, class In> KERNEL softmax(Long rows, Long len, Long is_log, T* out, const In& in) {
    using W = Wide<T>;
    FOR_EACH (row, rows, TEAM) {
        auto x = [&](Long at) { return convert<W>(in[row * len + at]); };
        W top = lowest<W>();
        for (Long at = member<TEAM>(); at < len; at += TEAM) top = op::maximum(top, x(at));
        top = fold_team<TEAM>(top, fold::max());
        W total = W(sum_over<TEAM, W>(len, [&](Long at) { return exp(x(at) - top); }));
        W log_total = log(total), share = 1 / total;
        for (Long at = member<TEAM>(); at < len; at += TEAM) {
            out[row * len + at] = convert<T>(is_log ? x(at) - top - log_total : exp(x(at) - top) * share);
        }
    }
}

template <int TEAM, class T, class In, class Scale, class Shift>
KERNEL normalize(Long rows, Long len, Long centered,
                                                                               double epsilon, T* out, const In& in,
                                                                               const Scale& scale, const Shift& shift) {
    using W = Wide<T>;
    FOR_EACH (row, rows, TEAM) {
        auto x = [&](Long at) { return convert<W>(in[row * len + at]); };
        Moments own = moments_of<TEAM, W>(len, centered, epsilon, x);
        for (Long at = member<TEAM>(); at < len; at += TEAM) {
            W plain = standardized(x(at), W(own.mean), W(own.deviation));
            out[row * len + at] = convert<T>(plain * convert<W>(scale[at]) + convert<W>(shift[at]));
        }
    }
}

// Batch normalization works on (batch, channels, places). This is the index of one channel's element.
struct Channel {
    Long number, channels, places;

    Long operator()(Long at) const { return (at / places * channels + number) * places + at % places; }
};

template <class T, class In>
KERNEL moments(Long count, Long channels, Long places, T* means, T* deviations, const In& in) {
    FOR_EACH (number, channels, BLOCK) {
        auto x = [&](Long at) { return convert<T>(in[Channel{number, channels, places}(at)]); };
        Moments own = moments_of<BLOCK, T>(count, true, 0, x);
        if (threadIdx.x == 0) means[number] = T(own.mean), deviations[number] = T(own.deviation);
    }
}

template <class T, class In>
KERNEL batch_norm(Long size, Long channels, Long places, Long own_moments, double epsilon,
                                            T* out, const T* scales, const T* shifts, const T* means, const T* spreads,
                                            const In& in) {
    FOR_EACH (item, size, 1) {
        Long at = item / places % channels;
        T deviation = own_moments ? op::hypot(spreads[at], sqrt(T(epsilon))) : sqrt(spreads[at] + T(epsilon));
        out[item] = standardized(convert<T>(in[item]), means[at], deviation) * scales[at] + shifts[at];
    }
}

template <class T, class In, class Cotangent>
KERNEL batch_norm_gradients(Long count, Long channels, Long places, double epsilon, T* of_scales, T* of_shifts, T* out,
                          const T* scales, const T* means, const T* deviations, const In& in,
                          const Cotangent& cotangent) {
    FOR_EACH (number, channels, BLOCK) {
        Channel index{number, channels, places};
        T deviation = op::hypot(deviations[number], sqrt(T(epsilon)));
        auto x = [&](Long at) { return standardized(convert<T>(in[index(at)]), means[number], deviation); };
        auto g = [&](Long at) { return convert<T>(cotangent[index(at)]); };
        double sum = sum_over<BLOCK, T>(count, g);
        double product = sum_over<BLOCK, T>(count, [&](Long at) { return x(at) * g(at); });
        T centre = T(sum / count), slope = T(product / count), factor = scales[number] / deviation;
        for (Long at = threadIdx.x; at < count; at += BLOCK) out[index(at)] = (g(at) - centre - x(at) * slope) * factor;
        if (threadIdx.x == 0) of_scales[number] = T(product), of_shifts[number] = T(sum);
    }
}

template <class T, class In, class Spans> KERNEL rope(Long size, Long tokens, Long width, Long pairs, Long traditional,
                                                   double offset, double scale, T* out, const In& in,
                                                   const Spans& spans) {
    using W = Wide<T>;
    FOR_EACH (item, size, 1) {
        Long feature = item % width;
        if (feature >= 2 * pairs) {
            out[item] = in[item];
            continue;
        }
        bool is_second = traditional ? feature % 2 : feature >= pairs;
        Long gap = traditional ? 1 : pairs;
        double angle = (offset + item / width % tokens) * scale / spans[traditional ? feature / 2 : feature % pairs];
        W partner = is_second ? widen(in[item - gap]) : -widen(in[item + gap]);
        out[item] = convert<T>(widen(in[item]) * W(cos(angle)) + partner * W(sin(angle)));
    }
}
