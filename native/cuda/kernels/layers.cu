// Softmax, the normalization of rows, and rotary embedding.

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

// `of_scale` gets each element's term of the scale's gradient.
template <int TEAM, int PACKS, class W, class In, class Cotangent, class Scale>
KERNEL normalize_gradients(Index rows, Index len, Index centered, W root, W* __restrict__ out, W* __restrict__ of_scale,
                         const In& in, const Cotangent& cotangent, const Scale& scale) {
    FOR_EACH (row, rows, TEAM) {
        const auto line = in.line(row * len);
        const auto given = cotangent.line(row * len);
        const auto factors = scale.line(0);
        const auto own = row_of<TEAM, PACKS, W>(line, len);
        const Moments<W> moments = moments_of<TEAM, W>(own, reader<W>(line), centered, root);
        auto y = [&](W x) { return standardized(x, moments.mean, moments.deviation); };
        const W centre = centered ? own.sum([](W, W g, W factor) { return g * factor; }, given, factors) / len : W(0);
        const W slope = own.sum([&](W x, W g, W factor) { return g * factor * y(x); }, given, factors) / len;
        auto pulled = [&](W x, W g, W factor) { return (g * factor - centre - y(x) * slope) / moments.deviation; };
        own.write(out + row * len, pulled, given, factors);
        own.write(of_scale + row * len, [&](W x, W g) { return g * y(x); }, given);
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
