// Sorting and selecting. A row is cut into runs of `width` positions, of which each keeps its first `k` entries in
// order. Runs are then merged in pairs until one is left.

enum Order { RISING, FALLING, RISING_FROM_NAN };

// No two of a row are equal, so the order is stable.
struct alignas(16) Entry {
    Word key;
    Long position;

    bool operator<(Entry other) const { return key < other.key || (key == other.key && position < other.position); }
};

Entry after_all() { return {~0ull, highest<Long>()}; }

// NaN is the largest value, and both zeros are equal.
template <class T> Entry entry(T element, Long position, Long order) {
    using W = Wide<T>;
    W x = widen(element);
    Word key;
    if constexpr (is_float<W>) {
        Long bits = reinterpret<Either<sizeof(W) == 4, int32, int64>>(x + W(0));
        key = x == x ? Word(bits ^ (bits >> 63 | lowest<Long>())) : order == RISING_FROM_NAN ? 0 : ~0ull;
    } else key = Word(x) ^ Word(is_signed<W>) << 63;
    return {order == FALLING ? ~key : key, position};
}

// For a small k: each round finds the entry that follows the last.
template <class In> KERNEL pick_runs(Long rows, Long len, Long width, Long k, Long order, Word* out, const In& in) {
    const Long runs = divide_up(len, width), kept = least(k, width);
    FOR_EACH (run, rows * runs, WARP) {
        Long row = run / runs, start = run % runs * width, end = least(len, start + width);
        Entry last = {0, -1};
        for (Long round = 0; round < least(k, end - start); round++) {
            Entry best = after_all();
            for (Long at = start + member<WARP>(); at < end; at += WARP) {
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
KERNEL sort_runs(Long rows, Long len, Long width, Long k, Long order, Word* out, const In& in) {
    __shared__ Entry slots[SLOTS];
    const Long runs = divide_up(len, width), kept = least(k, width);
    FOR_EACH (group, divide_up(rows * runs * width, SLOTS), BLOCK) {
        for (int slot = threadIdx.x; slot < SLOTS; slot += BLOCK) {
            Long run = (group * SLOTS + slot) / width, row = run / runs, at = run % runs * width + slot % width;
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
            Long run = (group * SLOTS + slot) / width, rank = slot % width;
            if (run < rows * runs && rank < kept) reinterpret_cast<Entry*>(out)[run * kept + rank] = slots[slot];
        }
        __syncthreads();
    }
}

// Each entry counts those of the other run that come before it.
KERNEL merge_runs(Long rows, Long len, Long width, Long k, Word* out, const Word* in) {
    const Long runs = divide_up(len, width), kept = least(k, width), merged = least(k, 2 * width);
    const Entry* entries = reinterpret_cast<const Entry*>(in);
    FOR_EACH (item, rows * runs * kept, 1) {
        Long row = item / kept / runs, run = item / kept % runs, rank = item % kept;
        if (rank >= len - run * width) continue;
        Entry own = entries[item];
        Long low = 0, high = least(kept, len - (run ^ 1) * width), other = (row * runs + (run ^ 1)) * kept;
        while (low < high) {
            Long middle = (low + high) / 2;
            if (entries[other + middle] < own) low = middle + 1;
            else high = middle;
        }
        Long target = (row * divide_up(runs, 2) + run / 2) * merged;
        if (rank + low < merged) reinterpret_cast<Entry*>(out)[target + rank + low] = own;
    }
}

KERNEL take_positions(Long size, Long* out, const Word* entries) {
    FOR_EACH (item, size, 1) out[item] = reinterpret_cast<const Entry*>(entries)[item].position;
}

template <class T, class In> KERNEL take_values(Long size, Long len, T* out, const Long* positions, const In& in) {
    FOR_EACH (item, size, 1) out[item] = in[item / len * len + positions[item]];
}
