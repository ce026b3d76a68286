// Batch normalization of (batch, channels, places).

// The `len` elements of one channel, which a block takes in runs of LANES. The places are a whole number of runs.
template <int LANES> struct Channel {
    Index len, number, channels, places;

    Index operator()(Index at) const { return (quotient(at, places) * (channels - 1) + number) * places + at; }

    // Of what `term` makes of the arrays' elements at each place.
    template <class T, class Term, class... Arrays> __forceinline__ T sum(Term term, const Arrays&... arrays) const {
        auto of_packs = [&](auto... packs) {
            T total = 0;
#pragma unroll
            for (int lane = 0; lane < LANES; lane++) total += term(convert<T>(packs.lanes[lane])...);
            return total;
        };
        return sum_over<BLOCK, T>(len / LANES, [&](Index run) {
            return of_packs(arrays.template read<LANES>((*this)(run * LANES), LANES)...);
        });
    }
};

// As `moments_of` takes them.
template <int LANES, class T, class In> struct ChannelValues : Channel<LANES> {
    const In& in;

    template <class Term> __forceinline__ T sum(Term term) const { return Channel<LANES>::template sum<T>(term, in); }
};

template <int LANES, class T, class In>
KERNEL moments(Index count, Index channels, Index places, T* means, T* deviations, const In& in) {
    FOR_EACH (number, channels, BLOCK) {
        const ChannelValues<LANES, T, In> values{{count, number, channels, places}, in};
        auto x = [=](Index at) { return convert<T>(values.in.template read<1>(values(at), 1).lanes[0]); };
        Moments<T> own = moments_of<BLOCK, T>(values, x, true, 0);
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
    constexpr int LANES = 4;
    FOR_EACH (item, divide_up(size, LANES), 1) {
        const int count = int(least(LANES, size - item * LANES));
        const auto given = in.template read<LANES>(item * LANES, count);
        const Index plane = quotient(item * LANES, places);
        Index at = plane - quotient(plane, channels) * channels, place = item * LANES - plane * places;
        Pack<T, LANES> results;
        T mean, deviation, scale, shift;
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) {
            if (lane == 0 || place == 0) {
                deviation = own_moments ? op::hypot(spreads[at], sqrt(epsilon)) : sqrt(spreads[at] + epsilon);
                mean = means[at], scale = scales[at], shift = shifts[at];
            }
            results.lanes[lane] = standardized(convert<T>(given.lanes[lane]), mean, deviation) * scale + shift;
            if (++place == places) place = 0, at = at + 1 < channels ? at + 1 : 0;
        }
        write_pack(out + item * LANES, 1, count, results);
    }
}

// The first pass leaves two sums for each part of a channel, and the second reads those of all parts.
template <int LANES, class T, class In, class Cotangent>
KERNEL batch_norm_gradients(Index count, Index parts, Index channels, Index places, Index is_first, T epsilon, T* sums,
                          T* of_scales, T* of_shifts, T* __restrict__ out, const T* scales, const T* means,
                          const T* deviations, const In& in, const Cotangent& cotangent) {
    FOR_EACH (item, parts * channels, BLOCK) {
        const Channel<LANES> channel{count, item, parts * channels, places};
        const Index number = item % channels;
        const T mean = means[number], deviation = op::hypot(deviations[number], sqrt(epsilon));
        auto y = [&](T x) { return standardized(x, mean, deviation); };
        if (is_first) {
            const T product = channel.template sum<T>([&](T x, T g) { return y(x) * g; }, in, cotangent);
            const T sum = channel.template sum<T>([](T g) { return g; }, cotangent);
            if (threadIdx.x == 0) sums[2 * item] = sum, sums[2 * item + 1] = product;
            continue;
        }
        auto total = [&](int which) {
            return sum_over<WARP, T>(parts, [&](Index part) { return sums[2 * (part * channels + number) + which]; });
        };
        T sum = total(0), product = total(1);
        T centre = sum / (count * parts), slope = product / (count * parts), factor = scales[number] / deviation;
#pragma unroll 2
        for (Index at = threadIdx.x * LANES; at < count; at += BLOCK * LANES) {
            const Index first = channel(at);
            const auto x = in.template read<LANES>(first, LANES);
            const auto g = cotangent.template read<LANES>(first, LANES);
            Pack<T, LANES> pulled;
#pragma unroll
            for (int lane = 0; lane < LANES; lane++)
                pulled.lanes[lane] =
                    (convert<T>(g.lanes[lane]) - centre - y(convert<T>(x.lanes[lane])) * slope) * factor;
            *reinterpret_cast<Pack<T, LANES>*>(out + first) = pulled;
        }
        if (threadIdx.x == 0 && item == number) of_scales[number] = product, of_shifts[number] = sum;
    }
}
