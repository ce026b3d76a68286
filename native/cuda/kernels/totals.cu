// The end of a fold.

// Stores a total in `scratch` for another pass, or else as a result: divided by a float64, and under a root if flagged.
template <class T, class Out> void finish(T total, Index at, Word* scratch, Word divisor, Index root, Out* out) {
    if (scratch) {
        reinterpret_cast<T*>(scratch)[at] = total;
        return;
    }
    if constexpr (same<T, double> || same<T, Extended>) {
        if (divisor != 0x3ffull << 52) total = total / of_bits<T>(divisor);
        if (root) total = square_root(total);
    }
    if constexpr (is_entry<T>) out[at] = total.position;
    else out[at] = convert<Out>(total);
}

// The second pass, over totals of (outer, segments, inner).
template <class Fold, class T, int TEAM, class Out>
KERNEL fold_totals(Index size, Index segments, Index inner, const Word* scratch, Word divisor, Index root, Out* out) {
    FOR_EACH (item, size, TEAM) {
        const T* totals = reinterpret_cast<const T*>(scratch) + item / inner * segments * inner + item % inner;
        T total = Fold::template identity<T>();
        for (Index at = member<TEAM>(); at < segments; at += TEAM) total = Fold()(total, totals[at * inner]);
        total = fold_team<TEAM>(total, Fold());
        if (member<TEAM>() == 0) finish(total, item, nullptr, divisor, root, out);
    }
}
