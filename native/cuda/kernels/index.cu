// Elements at positions that index arrays give.

template <class Wide, class Out> KERNEL iota(Index size, Word first, Word step, Out* out) {
    FOR_EACH (item, size, 1) {
        if constexpr (is_float<Wide>)
            out[item] = convert<Out>(item * reinterpret<Wide>(step) + reinterpret<Wide>(first));
        else out[item] = convert<Out>(Wide(Word(item) * step + first));
    }
}

// A bad index leaves 1 and itself in `fault`.
template <class In> KERNEL find_fault(Index count, Word size, int64* fault, const In& indices) {
    FOR_EACH (item, count, 1) {
        int64 index = indices[item];
        if (index < -int64(size) || index >= int64(size)) fault[0] = 1, fault[1] = index;
    }
}

// Where checked indices lead. `axes` has a size and a stride for each array of them.
template <class Axes, class... Indices> Index offset_at(Index item, const Axes& axes, const Indices&... indices) {
    Index offset = 0;
    const Field* axis = axes.items;
    auto add = [&](Index index) { offset += (index < 0 ? index + axis[0] : index) * axis[1], axis += 2; };
    (add(Index(indices[item])), ...);
    return offset;
}

template <class Offset, class Axes, class... Indices>
KERNEL find_offsets(Index count, Offset* offsets, const Axes& axes, const Indices&... indices) {
    FOR_EACH (item, count, 1) offsets[item] = offset_at(item, axes, indices...);
}

// The result is (outer, count, piece). A piece is a whole number of LANES, and dense unless that is one.
template <int LANES, class T, class Outer, class Piece, class Axes, class... Indices>
KERNEL gather(Index size, Index count, Index piece_len, T* out, const Outer& outer, const Piece& piece, const Axes& axes,
            const Indices&... indices) {
    FOR_EACH (item, size / LANES, 1) {
        Index line = quotient(item * LANES, piece_len), row = quotient(line, count);
        Index offset = offset_at(line - row * count, axes, indices...);
        Index at = outer.position(row) + offset + piece.position(item * LANES - line * piece_len);
        Pack<T, LANES> pack;
        if (outer.data && is_vector<LANES>(outer.data + at)) {
            pack = *reinterpret_cast<const Pack<T, LANES>*>(outer.data + at);
        } else {
#pragma unroll
            for (int lane = 0; lane < LANES; lane++) pack.lanes[lane] = outer.load(at + lane);
        }
        reinterpret_cast<Pack<T, LANES>*>(out)[item] = pack;
    }
}

// `ranks` counts the true elements before each.
template <class Shape, class In>
KERNEL nonzero(Index size, int64* out, const int64* ranks, const Shape& shape, const In& mask) {
    FOR_EACH (item, size, 1) {
        if (!mask[item]) continue;
        Index rest = item;
        for (Index axis = shape.count - 1; axis >= 0; axis--) {
            out[ranks[item] * shape.count + axis] = rest % shape.items[axis];
            rest /= shape.items[axis];
        }
    }
}
