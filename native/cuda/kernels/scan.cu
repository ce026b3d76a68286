// Running folds along lines. Given `totals`, this writes only the fold of each segment. `carries` has, for each
// segment, the fold of those before it.
template <class Fold, class T, int TEAM, class In, class Out> KERNEL scan(Long lines, Long len, Long segment_len,
                                                                       Long inclusive, const T* carries, T* totals,
                                                                       const In& in, const Out& out) {
    using Result = typename Out::Element;
    // An exclusive scan shows its identity, which must be the result's own extreme.
    const T identity = convert<T>(Fold::template identity<Wide<Result>>());
    const Long segments = divide_up(len, segment_len);
    const int lane = member<TEAM>();
    FOR_EACH (item, lines * segments, TEAM) {
        Long line = item % lines, segment = item / lines, end = least(len, (segment + 1) * segment_len);
        T carry = carries && segment > 0 ? carries[line * segments + segment] : identity;
        for (Long at = segment * segment_len + lane; at - lane < end; at += TEAM) {
            T own = at < end ? convert<T>(in[line * len + at]) : identity, before = carry;
            if constexpr (TEAM > 1) own = scan_warp(own, Fold());
            carry = own = Fold()(carry, own);
            if constexpr (TEAM > 1) {
                T previous = shuffle(own, lane - 1);
                if (lane > 0) before = previous;
                carry = shuffle(own, WARP - 1);
            }
            if (!totals && at < end) out.store(line * len + at, convert<Result>(inclusive ? own : before));
        }
        if (totals && lane == 0) totals[line * segments + segment] = carry;
    }
}
