// Kernels around a generated `chain`, which reads LANES elements of its inputs and writes them to its outputs.

template <class... Arrays> KERNEL map(Index size, const Arrays&... arrays) {
    FOR_EACH (item, divide_up(size, LANES), 1) chain(item * LANES, int(least(LANES, size - item * LANES)), arrays...);
}

// For planes in which some arrays lie along the rows and others along the columns. A warp has 16 rows of two packs,
// and a block 32 of eight, so that both kinds move whole sectors of memory.
template <class... Arrays> KERNEL map_crossed(Index planes, Index rows, Index columns, const Arrays&... arrays) {
    const Index down = divide_up(rows, 32), across = divide_up(columns, 8 * LANES);
    const int warp = threadIdx.x / WARP, lane = member<WARP>();
    FOR_EACH (item, planes * down * across, BLOCK) {
        const Index band = quotient(item, across), plane = quotient(band, down);
        const Index row = (band - plane * down) * 32 + warp / 4 * 16 + lane / 2;
        const Index column = ((item - band * across) * 8 + warp % 4 * 2 + lane % 2) * LANES;
        if (row < rows && column < columns)
            chain((plane * rows + row) * columns + column, int(least(LANES, columns - column)), arrays...);
    }
}

// An output that folds what it is given, or the squares of that, into one running total or into one for each lane.
template <class Fold, class T, bool SQUARES, int COUNT> struct Totals {
    T lanes[COUNT];
    // Of the next values along the folded axis.
    Index position;

    Totals() {
#pragma unroll
        for (int lane = 0; lane < COUNT; lane++) lanes[lane] = Fold::template identity<T>();
    }

    template <class Value> void write(Index, int count, Pack<Value, LANES> pack) {
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) {
            T term;
            if constexpr (is_entry<T>)
                term = Fold::template entry<T>(pack.lanes[lane], position + (COUNT == 1 ? lane : 0));
            else term = convert<T>(pack.lanes[lane]);
            if constexpr (SQUARES) term = op::square(term);
            if (lane < count) lanes[lane % COUNT] = Fold()(lanes[lane % COUNT], term);
        }
    }
};

// Folds each of `segments` parts of each row.
template <class Fold, class T, bool SQUARES, int TEAM, class Out, class... Inputs>
KERNEL fold_rows(Index rows, Index len, Index segments, Index segment_len, Word* scratch, Word divisor, Index root,
               Out* out, const Inputs&... inputs) {
    FOR_EACH (item, rows * segments, TEAM) {
        Index row = item / segments * len, start = item % segments * segment_len, end = least(len, start + segment_len);
        Totals<Fold, T, SQUARES, 1> totals;
        for (Index at = start + member<TEAM>() * LANES; at < end; at += TEAM * LANES) {
            totals.position = at;
            chain(row + at, int(least(LANES, end - at)), inputs..., totals);
        }
        T total = fold_team<TEAM>(totals.lanes[0], Fold());
        if (member<TEAM>() == 0) finish(total, item, scratch, divisor, root, out);
    }
}

// The same along the middle axis of (outer, len, inner).
template <class Fold, class T, bool SQUARES, class Out, class... Inputs>
KERNEL fold_columns(Index inner, Index outer, Index len, Index segments, Index segment_len, Word* scratch, Word divisor,
                  Index root, Out* out, const Inputs&... inputs) {
    Index packs = divide_up(inner, LANES);
    FOR_EACH (item, outer * segments * packs, 1) {
        Index line = item / packs, column = item % packs * LANES;
        Index first = line / segments * len, start = line % segments * segment_len;
        int count = int(least(LANES, inner - column));
        Totals<Fold, T, SQUARES, LANES> totals;
        for (Index row = start; row < least(len, start + segment_len); row++) {
            totals.position = row;
            chain((first + row) * inner + column, count, inputs..., totals);
        }
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) {
            if (lane < count) finish(totals.lanes[lane], line * inner + column + lane, scratch, divisor, root, out);
        }
    }
}
