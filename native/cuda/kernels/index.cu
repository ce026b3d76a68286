// Elements at positions that index arrays give.

KERNEL iota(Long size, Long* out) {
    FOR_EACH (item, size, 1) out[item] = item;
}

// Adds one axis to the offsets. A bad index leaves 1 and itself in `fault`.
template <class In>
KERNEL add_offsets(Long count, Long size, Long stride, Long* offsets, Long* fault, const In& indices) {
    FOR_EACH (item, count, 1) {
        Long index = indices[item];
        if (index < -size || index >= size) fault[0] = 1, fault[1] = index;
        else offsets[item] += (index < 0 ? index + size : index) * stride;
    }
}

// The result is (outer, count, piece).
template <class T, class Outer, class Piece>
KERNEL gather(Long size, Long count, Long piece_len, T* out,
                                                        const Long* offsets, const Outer& outer, const Piece& piece) {
    FOR_EACH (item, size, 1) {
        Long line = item / piece_len;
        out[item] = outer.load(outer.position(line / count) + offsets[line % count] + piece.position(item % piece_len));
    }
}

// `order` sorts the offsets. The first update of each place applies them all in turn, so no atomics are needed and
// every run gives the same bits.
template <class Fold, class T, class In> KERNEL scatter(Long size, Long count, Long piece_len, Long row_len, T* target,
                                                     const Long* offsets, const Long* order, const In& updates) {
    FOR_EACH (item, size, 1) {
        Long within = item % piece_len, turn = item / piece_len % count, row = item / piece_len / count;
        Long offset = offsets[order[turn]];
        if (turn > 0 && offsets[order[turn - 1]] == offset) continue;
        T& place = target[row * row_len + offset + within];
        // Many updates to one place would drift in float32.
        using Total = Either<is_float<Wide<T>>, double, T>;
        Total total = convert<Total>(place);
        for (; turn < count && offsets[order[turn]] == offset; turn++) {
            total = Fold()(total, convert<Total>(updates[(row * count + order[turn]) * piece_len + within]));
        }
        place = convert<T>(total);
    }
}

// `ranks` counts the true elements before each.
template <class Shape, class In>
KERNEL nonzero(Long size, Long* out, const Long* ranks, const Shape& shape, const In& mask) {
    FOR_EACH (item, size, 1) {
        if (!mask[item]) continue;
        Long rest = item;
        for (Long axis = shape.count - 1; axis >= 0; axis--) {
            out[ranks[item] * shape.count + axis] = rest % shape.items[axis];
            rest /= shape.items[axis];
        }
    }
}
