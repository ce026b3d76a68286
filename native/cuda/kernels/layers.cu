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
        W mean = centered ? W(sum_over<TEAM, W>(len, x) / len) : W(0);
        double squares = sum_over<TEAM, W>(len, [&](Long at) { return op::square(x(at) - mean); });
        W gain = op::rsqrt(W(squares / len + epsilon));
        for (Long at = member<TEAM>(); at < len; at += TEAM) {
            out[row * len + at] = convert<T>((x(at) - mean) * gain * convert<W>(scale[at]) + convert<W>(shift[at]));
        }
    }
}

// Batch normalization works on (batch, channels, places). This is the index of one channel's element.
struct Channel {
    Long number, channels, places;

    Long operator()(Long at) const { return (at / places * channels + number) * places + at % places; }
};

template <class T, class In> KERNEL moments(Long count, Long channels, Long places, T* out, const In& in) {
    FOR_EACH (number, channels, BLOCK) {
        auto x = [&](Long at) { return convert<T>(in[Channel{number, channels, places}(at)]); };
        T mean = T(sum_over<BLOCK, T>(count, x) / count);
        double squares = sum_over<BLOCK, T>(count, [&](Long at) { return op::square(x(at) - mean); });
        if (threadIdx.x == 0) out[2 * number] = mean, out[2 * number + 1] = T(squares / count);
    }
}

template <class T, class In> KERNEL batch_norm(Long size, Long channels, Long places, double epsilon, T* out,
                                            const T* scales, const T* shifts, const T* means, const T* variances,
                                            const In& in) {
    FOR_EACH (item, size, 1) {
        Long at = item / places % channels;
        out[item] =
            (convert<T>(in[item]) - means[at]) * (op::rsqrt(variances[at] + T(epsilon)) * scales[at]) + shifts[at];
    }
}

// Writes the input's gradient, and after it those of each channel's scale and shift.
template <class T, class In, class Cotangent>
KERNEL batch_norm_gradients(Long count, Long channels, Long places, double epsilon, T* out, const T* scales,
                          const T* means, const T* variances, const In& in, const Cotangent& cotangent) {
    FOR_EACH (number, channels, BLOCK) {
        Channel index{number, channels, places};
        auto x = [&](Long at) { return convert<T>(in[index(at)]) - means[number]; };
        auto g = [&](Long at) { return convert<T>(cotangent[index(at)]); };
        double gain = op::rsqrt(variances[number] + epsilon), sum = sum_over<BLOCK, T>(count, g);
        double product = sum_over<BLOCK, T>(count, [&](Long at) { return x(at) * g(at); });
        T centre = T(sum / count), slope = T(product / count * gain * gain), factor = T(gain) * scales[number];
        for (Long at = threadIdx.x; at < count; at += BLOCK) out[index(at)] = (g(at) - centre - x(at) * slope) * factor;
        T* pair = out + count * channels + 2 * number;
        if (threadIdx.x == 0) pair[0] = T(product * gain), pair[1] = T(sum);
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
