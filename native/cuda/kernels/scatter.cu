// Updates of (rows, count, piece), whose pieces go to offsets in the rows of a target. Every run gives the same bits.

// Marks each place with the turn after the last one that goes there.
template <class Offset> KERNEL claim_places(Index count, Index piece_len, int32* claims, const Offset* offsets) {
    FOR_EACH (turn, count, 1) atomicMax(claims + quotient(Index(offsets[turn]), piece_len), int32(turn + 1));
}

template <class T, class Offset, class In>
KERNEL replace_claimed(Index size, Index count, Index piece_len, Index row_len,
                                                               T* target, const int32* claims, const Offset* offsets,
                                                               const In& updates) {
    FOR_EACH (item, size, 1) {
        const Index piece = quotient(item, piece_len), row = quotient(piece, count), turn = piece - row * count;
        const Index offset = Index(offsets[turn]);
        if (claims[quotient(offset, piece_len)] == turn + 1)
            target[row * row_len + offset + item - piece * piece_len] = updates[item];
    }
}

// In the kernels below the offsets are sorted, and `order` has the turn that each came from. So that no thread folds
// very many updates, aligned spans of a power of FAN that go to one place are folded beforehand. `totals` is
// (rows, count / FAN, piece), and has the widest such span from each start.
enum { FAN = 32 };

template <class Fold, class Folded, class Offset, class In>
KERNEL fold_spans(Index size, Index count, Index piece_len, Index span, Word* scratch, const Offset* offsets,
                const int64* order, const In& updates) {
    const Index spans = count / span;
    FOR_EACH (item, size, 1) {
        const Index piece = quotient(item, piece_len), within = item - piece * piece_len;
        const Index row = quotient(piece, spans), first = (piece - row * spans) * span;
        if (offsets[first] != offsets[first + span - 1]) continue;
        Folded* totals = reinterpret_cast<Folded*>(scratch) + (row * (count / FAN) + first / FAN) * piece_len + within;
        auto part = [&](int at) {
            return span > FAN ? totals[at * (span / FAN / FAN) * piece_len]
                              : convert<Folded>(updates[(row * count + Index(order[first + at])) * piece_len + within]);
        };
        Folded total = part(0);
#pragma unroll 4
        for (int at = 1; at < FAN; at++) total = Fold()(total, part(at));
        *totals = total;
    }
}

// The first update of each place applies them all in turn.
template <class Fold, class Folded, class T, class Offset, class In>
KERNEL scatter(Index size, Index count, Index piece_len, Index widest, const Word* scratch, const Offset* offsets,
             const int64* order, const In& updates, Index row_len, T* target) {
    const Folded* totals = reinterpret_cast<const Folded*>(scratch);
    FOR_EACH (item, size, 1) {
        const Index piece = quotient(item, piece_len), within = item - piece * piece_len, row = quotient(piece, count);
        Index turn = piece - row * count;
        const Offset offset = offsets[turn];
        if (turn > 0 && offsets[turn - 1] == offset) continue;
        T& place = target[row * row_len + Index(offset) + within];
        Folded total = convert<Folded>(place);
        auto is_own = [&](Index turn) { return turn < count && offsets[turn] == offset; };
        do {
            Index span = 1;
            while (span < widest && (turn & (FAN * span - 1)) == 0 && is_own(turn + FAN * span - 1)) span *= FAN;
            total = Fold()(
                total, span > 1 ? totals[(row * (count / FAN) + turn / FAN) * piece_len + within]
                                : convert<Folded>(updates[(row * count + Index(order[turn])) * piece_len + within]));
            turn += span;
        } while (is_own(turn));
        place = convert<T>(total);
    }
}
