// Running folds along lines.

// The neighbours that a thread takes at once.
enum { RUN = 8 };

// Folds start..end into `carry`. `read` gives up to RUN values from a place, and `write` takes the folds up to each,
// with or without that value.
template <int TEAM, class Fold, class T, class Read, class Write>
__forceinline__ T scan_span(Index start, Index end, T identity, T carry, bool inclusive, Read read, Write write) {
    for (; start < end; start += TEAM * RUN) {
        const Index at = start + member<TEAM>() * RUN;
        const int count = int(least(RUN, end - at));
        const auto pack = read(count > 0 ? at : start, count > 0 ? count : 1);
        Pack<T, RUN> folds;
        auto run_from = [&](T total) {
#pragma unroll
            for (int lane = 0; lane < RUN; lane++) {
                const T next = lane < count ? Fold()(total, convert<T>(pack.lanes[lane])) : total;
                folds.lanes[lane] = inclusive ? next : total, total = next;
            }
            return total;
        };
        if constexpr (TEAM > 1) {
            const T own = Fold()(carry, scan_warp(run_from(identity), Fold()));
            const T before = shuffle(own, member<WARP>() - 1);
            run_from(member<WARP>() > 0 ? before : carry);
            carry = shuffle(own, WARP - 1);
        } else carry = run_from(carry);
        if (count > 0) write(at, count, folds);
    }
    return carry;
}

// `scratch` is null, or has a place for each segment. If `is_first_pass`, this writes only the fold of each segment
// there. Otherwise it reads there the fold up to the end of each.
template <class Fold, class T, int TEAM, class In, class Out> KERNEL scan(Index lines, Index len, Index segment_len,
                                                                       Index inclusive, Index is_first_pass,
                                                                       Word* scratch, const In& in, const Out& out) {
    using Result = typename Out::Element;
    // An exclusive scan shows its identity, which must be the result's own extreme.
    const T identity = convert<T>(Fold::template identity<Wide<Result>>());
    T* const totals = reinterpret_cast<T*>(scratch);
    const Index segments = divide_up(len, segment_len);
    FOR_EACH (item, lines * segments, TEAM) {
        const Index segment = quotient(item, lines), line = item - segment * lines;
        const Index start = segment * segment_len, end = least(len, start + segment_len);
        auto read = [&](Index at, int count) { return in.template read<RUN>(line * len + at, count); };
        if (is_first_pass) {
            const T total =
                scan_span<TEAM, Fold>(start, end, identity, identity, true, read, [](Index, int, Pack<T, RUN>) {});
            if (member<TEAM>() == 0) totals[line * segments + segment] = total;
            continue;
        }
        const T carry = segment > 0 ? totals[line * segments + segment - 1] : identity;
        scan_span<TEAM, Fold>(start, end, identity, carry, inclusive, read,
                              [&](Index at, int count, Pack<T, RUN> folds) {
                                  Pack<Result, RUN> results;
#pragma unroll
                                  for (int lane = 0; lane < RUN; lane++)
                                      results.lanes[lane] = convert<Result>(folds.lanes[lane]);
                                  out.write(line * len + at, count, results);
                              });
    }
}

// Between the two passes.
template <class Fold, class T> KERNEL scan_totals(Index lines, Index segments, Word* scratch) {
    const T identity = Fold::template identity<T>();
    FOR_EACH (line, lines, WARP) {
        T* totals = reinterpret_cast<T*>(scratch) + line * segments;
        scan_span<WARP, Fold>(
            0, segments, identity, identity, true,
            [&](Index at, int count) { return read_pack<RUN>(totals + at, 1, count); },
            [&](Index at, int count, Pack<T, RUN> folds) { write_pack(totals + at, 1, count, folds); });
    }
}
