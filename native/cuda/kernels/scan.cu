// Running folds along lines. `scratch` is null, or has a place for each segment. If `is_first_pass`, this writes only
// the fold of each segment there. Otherwise it reads there the fold up to the end of each.
template <class Fold, class T, int TEAM, class In, class Out> KERNEL scan(Index lines, Index len, Index segment_len,
                                                                       Index inclusive, Index is_first_pass,
                                                                       Word* scratch, const In& in, const Out& out) {
    using Result = typename Out::Element;
    // An exclusive scan shows its identity, which must be the result's own extreme.
    const T identity = convert<T>(Fold::template identity<Wide<Result>>());
    T* const totals = reinterpret_cast<T*>(scratch);
    const Index segments = divide_up(len, segment_len);
    const int lane = member<TEAM>();
    FOR_EACH (item, lines * segments, TEAM) {
        Index line = item % lines, segment = item / lines, end = least(len, (segment + 1) * segment_len);
        T carry = !is_first_pass && segment > 0 ? totals[line * segments + segment - 1] : identity;
        for (Index at = segment * segment_len + lane; at - lane < end; at += TEAM) {
            T own = at < end ? convert<T>(in[line * len + at]) : identity, before = carry;
            if constexpr (TEAM > 1) own = scan_warp(own, Fold());
            carry = own = Fold()(carry, own);
            if constexpr (TEAM > 1) {
                T previous = shuffle(own, lane - 1);
                if (lane > 0) before = previous;
                carry = shuffle(own, WARP - 1);
            }
            if (!is_first_pass && at < end) out.store(line * len + at, convert<Result>(inclusive ? own : before));
        }
        if (is_first_pass && lane == 0) totals[line * segments + segment] = carry;
    }
}

// Between the two passes.
template <class Fold, class T> KERNEL scan_totals(Index lines, Index segments, Word* scratch) {
    FOR_EACH (line, lines, WARP) {
        T* totals = reinterpret_cast<T*>(scratch) + line * segments;
        T carry = Fold::template identity<T>();
        for (Index at = member<WARP>(); at - member<WARP>() < segments; at += WARP) {
            T own = Fold()(carry, scan_warp(at < segments ? totals[at] : Fold::template identity<T>(), Fold()));
            if (at < segments) totals[at] = own;
            carry = shuffle(own, WARP - 1);
        }
    }
}
