// Sorting and selecting. A row is cut into runs of `width` positions, of which each keeps its first `k` entries in
// order. Runs are then merged in pairs until one is left.

enum Order { RISING, FALLING, RISING_FROM_NAN };

// No two of a row are equal, so the order is stable.
struct alignas(16) Entry {
    Word key;
    int64 position;

    bool operator<(Entry other) const { return key < other.key || (key == other.key && position < other.position); }
};

Entry after_all() { return {~0ull, highest<int64>()}; }

// NaN is the largest value, and both zeros are equal.
template <class T> Entry entry(T element, Index position, Index order) {
    using W = Wide<T>;
    W x = widen(element);
    Word key;
    if constexpr (is_float<W>) {
        int64 bits = reinterpret<Either<sizeof(W) == 4, int32, int64>>(x + W(0));
        key = x == x ? Word(bits ^ (bits >> 63 | lowest<int64>())) : order == RISING_FROM_NAN ? 0 : ~0ull;
    } else key = Word(x) ^ Word(is_signed<W>) << 63;
    return {order == FALLING ? ~key : key, position};
}

// For a small k: each round finds the entry that follows the last.
template <class In>
KERNEL pick_runs(Index rows, Index len, Index width, Index k, Index order, Word* out, const In& in) {
    const Index runs = divide_up(len, width), kept = least(k, width);
    FOR_EACH (run, rows * runs, WARP) {
        Index row = run / runs, start = run % runs * width, end = least(len, start + width);
        Entry last = {0, -1};
        for (Index round = 0; round < least(k, end - start); round++) {
            Entry best = after_all();
            for (Index at = start + member<WARP>(); at < end; at += WARP) {
                Entry own = entry(in[row * len + at], at, order);
                if (last < own && own < best) best = own;
            }
            last = fold_team<WARP>(best, [](Entry a, Entry b) { return a < b ? a : b; });
            if (member<WARP>() == 0) reinterpret_cast<Entry*>(out)[run * kept + round] = last;
        }
    }
}

// A bitonic network. The width is a power of two, up to SLOTS.
template <int SLOTS, class In>
KERNEL sort_runs(Index rows, Index len, Index width, Index k, Index order, Word* out, const In& in) {
    __shared__ Entry slots[SLOTS];
    const Index runs = divide_up(len, width), kept = least(k, width);
    FOR_EACH (group, divide_up(rows * runs * width, SLOTS), BLOCK) {
        for (int slot = threadIdx.x; slot < SLOTS; slot += BLOCK) {
            Index run = (group * SLOTS + slot) / width, row = run / runs, at = run % runs * width + slot % width;
            slots[slot] = row < rows && at < len ? entry(in[row * len + at], at, order) : after_all();
        }
        __syncthreads();
        for (int size = 2; size <= width; size *= 2) {
            for (int distance = size / 2; distance > 0; distance /= 2) {
                for (int pair = threadIdx.x; pair < SLOTS / 2; pair += BLOCK) {
                    int low = 2 * pair - (pair & (distance - 1));
                    Entry a = slots[low], b = slots[low + distance];
                    if ((b < a) == (size == width || (low & size) == 0)) slots[low] = b, slots[low + distance] = a;
                }
                __syncthreads();
            }
        }
        for (int slot = threadIdx.x; slot < SLOTS; slot += BLOCK) {
            Index run = (group * SLOTS + slot) / width, rank = slot % width;
            if (run < rows * runs && rank < kept) reinterpret_cast<Entry*>(out)[run * kept + rank] = slots[slot];
        }
        __syncthreads();
    }
}

// Each entry counts those of the other run that come before it.
KERNEL merge_runs(Index rows, Index len, Index width, Index k, Word* out, const Word* in) {
    const Index runs = divide_up(len, width), kept = least(k, width), merged = least(k, 2 * width);
    const Entry* entries = reinterpret_cast<const Entry*>(in);
    FOR_EACH (item, rows * runs * kept, 1) {
        Index row = item / kept / runs, run = item / kept % runs, rank = item % kept;
        if (rank >= len - run * width) continue;
        Entry own = entries[item];
        Index low = 0, high = least(kept, len - (run ^ 1) * width), other = (row * runs + (run ^ 1)) * kept;
        while (low < high) {
            Index middle = (low + high) / 2;
            if (entries[other + middle] < own) low = middle + 1;
            else high = middle;
        }
        Index target = (row * divide_up(runs, 2) + run / 2) * merged;
        if (rank + low < merged) reinterpret_cast<Entry*>(out)[target + rank + low] = own;
    }
}

KERNEL take_positions(Index size, int64* out, const Word* entries) {
    FOR_EACH (item, size, 1) out[item] = reinterpret_cast<const Entry*>(entries)[item].position;
}

template <class T, class In> KERNEL take_values(Index size, Index len, T* out, const int64* positions, const In& in) {
    FOR_EACH (item, size, 1) out[item] = in[item / len * len + Index(positions[item])];
}
