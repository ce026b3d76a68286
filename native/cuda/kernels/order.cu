// Stable sorting and selecting. A row is cut into runs of `width` positions, of which each keeps its first `k` entries
// in order. Runs are then merged in pairs until one is left.

// A thread has OWN neighbours of its block's entries.
enum { OWN = 8, SLOTS = OWN * BLOCK };

// A gap after each thread's entries spreads them over the banks. A merge reads up to OWN past the end.
template <class E> struct Slots {
    E entries[(BLOCK + 2) * (OWN + 1)];

    E& operator[](uint32 at) { return entries[at + at / OWN]; }

    __forceinline__ void store(const E (&own)[OWN]) {
        __syncthreads();
#pragma unroll
        for (int each = 0; each < OWN; each++) (*this)[threadIdx.x * OWN + each] = own[each];
        __syncthreads();
    }
};

// How many of the first `count` merged entries come from the left run. Each member of the team probes one place.
template <int TEAM, class Size, class Left, class Right>
__forceinline__ Size taken_from_left(Size count, Size left_len, Size right_len, Left left, Right right) {
    Size low = count > right_len ? count - right_len : 0, high = count < left_len ? count : left_len;
    while (low < high) {
        const Size step = Size(quotient(high - low, TEAM + 1)) + 1, at = low + (member<TEAM>() + 1) * step - 1;
        const int passed = sum_team<TEAM>(int(at < high && left(at).key <= right(count - 1 - at).key));
        low += passed * step;
        if (passed < TEAM && low + step - 1 < high) high = low + step - 1;
    }
    return low;
}

// Of the runs that meet at `middle`, the merged entries from the `skipped`th on.
template <class E>
__forceinline__ void merge(E (&own)[OWN], Slots<E>& slots, int first, int middle, int end, int skipped) {
    const int taken = taken_from_left<1>(
        skipped, middle - first, end - middle, [&](int at) { return slots[first + at]; },
        [&](int at) { return slots[middle + at]; });
    int left = first + taken, right = middle + skipped - taken;
    E a = slots[left], b = slots[right];
#pragma unroll
    for (int each = 0; each < OWN; each++) {
        const bool is_left = right >= end || (left < middle && a.key <= b.key);
        own[each] = is_left ? a : b;
        left += is_left, right += !is_left;
        const E next = slots[is_left ? left : right];
        a = is_left ? next : a, b = is_left ? b : next;
    }
}

// A step leaves entries for the next one. The last leaves their positions, their values, or both.
template <class E, class T>
__forceinline__ void deliver(E entry, Index at, const T* row, Word* entries, int64* positions, T* values) {
    if (entries) reinterpret_cast<E*>(entries)[at] = entry;
    if (positions) positions[at] = entry.position;
    if (values) values[at] = row[entry.position];
}

// The width is a power of two, up to SLOTS.
template <class E, class T>
KERNEL sort_runs(Index rows, Index len, Index width, Index k, Word* entries, int64* positions,
                                          T* values, const T* in, Index order) {
    using Key = decltype(E::key);
    __shared__ Slots<E> slots;
    const Index runs = divide_up(len, width), kept = least(k, width);
    const int shift = __ffs(width) - 1, start = threadIdx.x * OWN;
    FOR_EACH (group, divide_up(rows * runs * width, SLOTS), BLOCK) {
        auto each_slot = [&](auto visit) {
#pragma unroll
            for (int turn = 0; turn < OWN; turn++) {
                const int slot = turn * BLOCK + threadIdx.x;
                const Index run = (group * SLOTS + slot) >> shift, row = runs == 1 ? run : quotient(group, runs);
                visit(slot, run, row, (run - row * runs) * width + (slot & (width - 1)));
            }
        };
        each_slot([&](int slot, Index, Index row, Index at) {
            slots[slot] = {row < rows && at < len ? key_of<Key>(in[row * len + at], order) : ~Key(0), Key(at)};
        });
        __syncthreads();
        E own[OWN];
#pragma unroll
        for (int each = 0; each < OWN; each++) own[each] = slots[start + each];
#pragma unroll
        for (int round = 0; round < OWN; round++) {
#pragma unroll
            for (int each = 1 + round % 2; each < OWN; each += 2) {
                const E a = own[each - 1], b = own[each];
                if ((each & (width - 1)) != 0 && b.key < a.key) own[each - 1] = b, own[each] = a;
            }
        }
        slots.store(own);
        for (int size = OWN; size < width; size *= 2) {
            const int first = start & -(2 * size);
            merge(own, slots, first, first + size, first + 2 * size, start - first);
            slots.store(own);
        }
        each_slot([&](int slot, Index run, Index row, Index) {
            if (const Index rank = slot & (width - 1); row < rows && rank < kept)
                deliver(slots[slot], run * kept + rank, in + row * len, entries, positions, values);
        });
        __syncthreads();
    }
}

// A block makes SLOTS entries of one merged run.
template <class E, class T>
KERNEL merge_runs(Index rows, Index len, Index width, Index k, Word* entries, int64* positions,
                                           T* values, const T* in, const Word* earlier) {
    __shared__ Slots<E> slots;
    __shared__ Index bounds[2];
    const Index runs = divide_up(len, width), pairs = divide_up(runs, 2);
    const Index kept = least(k, width), merged = least(k, 2 * width), tiles = divide_up(merged, SLOTS);
    FOR_EACH (item, rows * pairs * tiles, BLOCK) {
        const Index pair = quotient(item, tiles), row = quotient(pair, pairs), run = 2 * (pair - row * pairs);
        const Index rest = len - run * width, first = (item - pair * tiles) * SLOTS;
        const Index left_len = least(kept, rest), right_len = rest > width ? least(kept, rest - width) : 0;
        if (first >= left_len + right_len) continue;
        const int count = int(least(SLOTS, least(merged, left_len + right_len) - first));
        const E *left = reinterpret_cast<const E*>(earlier) + (row * runs + run) * kept, *right = left + kept;
        if (const int side = threadIdx.x / WARP; side < 2) {
            const Index taken = taken_from_left<WARP>(
                first + side * count, left_len, right_len, [&](Index at) { return left[at]; },
                [&](Index at) { return right[at]; });
            if (member<WARP>() == 0) bounds[side] = taken;
        }
        __syncthreads();
        const int middle = int(bounds[1] - bounds[0]);
        E own[OWN];
#pragma unroll
        for (int turn = 0; turn < OWN; turn++) {
            const int slot = int(least(turn * BLOCK + threadIdx.x, count - 1));
            own[turn] = *(slot < middle ? left + bounds[0] + slot : right + (first - bounds[1] + slot));
        }
#pragma unroll
        for (int turn = 0; turn < OWN; turn++) slots[turn * BLOCK + threadIdx.x] = own[turn];
        __syncthreads();
        merge(own, slots, 0, middle, count, int(least(threadIdx.x * OWN, count)));
        slots.store(own);
#pragma unroll
        for (int turn = 0; turn < OWN; turn++) {
            if (const int slot = turn * BLOCK + threadIdx.x; slot < count)
                deliver(slots[slot], pair * merged + first + slot, in + row * len, entries, positions, values);
        }
    }
}
