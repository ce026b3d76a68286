// Kernels around a generated `chain`, which reads LANES elements of its inputs and writes them to its outputs.

template <class... Arrays> KERNEL map(Long size, const Arrays&... arrays) {
    FOR_EACH (item, divide_up(size, LANES), 1) chain(item * LANES, int(least(LANES, size - item * LANES)), arrays...);
}

// An output that folds what it is given into running totals.
template <class Fold, class T> struct Totals {
    T lanes[LANES];

    Totals() {
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) lanes[lane] = Fold::template identity<T>();
    }

    void write(Long, int count, Pack<T, LANES> pack) {
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) {
            if (lane < count) lanes[lane] = Fold()(lanes[lane], pack.lanes[lane]);
        }
    }
};

// Turns a sum into a mean, or its root.
template <class Out, class T> Out finish(T total, double divisor, Long root) {
    if constexpr (same<T, double>) {
        if (divisor != 1) total /= divisor;
        if (root) total = sqrt(total);
    }
    return convert<Out>(total);
}

// Folds each of `segments` parts of each row.
template <class Fold, class T, class Out, class... Inputs> KERNEL fold_rows(Long rows, Long len, Long segments,
                                                                         Long segment_len, double divisor, Long root,
                                                                         Out* out, const Inputs&... inputs) {
    FOR_EACH (item, rows * segments, WARP) {
        Long row = item / segments * len, start = item % segments * segment_len;
        Long end = least(len, start + segment_len);
        Totals<Fold, T> totals;
        for (Long at = start + member<WARP>() * LANES; at < end; at += WARP * LANES) {
            chain(row + at, int(least(LANES, end - at)), inputs..., totals);
        }
        T total = totals.lanes[0];
#pragma unroll
        for (int lane = 1; lane < LANES; lane++) total = Fold()(total, totals.lanes[lane]);
        total = fold_team<WARP>(total, Fold());
        if (member<WARP>() == 0) out[item] = finish<Out>(total, divisor, root);
    }
}

// The same along the middle axis of (outer, len, inner).
template <class Fold, class T, class Out, class... Inputs>
KERNEL fold_columns(Long outer, Long len, Long segments, Long segment_len, Long inner, double divisor, Long root,
                  Out* out, const Inputs&... inputs) {
    Long packs = divide_up(inner, LANES);
    FOR_EACH (item, outer * segments * packs, 1) {
        Long line = item / packs, column = item % packs * LANES;
        Long first = line / segments * len, start = line % segments * segment_len;
        int count = int(least(LANES, inner - column));
        Totals<Fold, T> totals;
        for (Long row = start; row < least(len, start + segment_len); row++) {
            chain((first + row) * inner + column, count, inputs..., totals);
        }
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) {
            if (lane < count) out[line * inner + column + lane] = finish<Out>(totals.lanes[lane], divisor, root);
        }
    }
}
