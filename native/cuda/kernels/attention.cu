// Attention with a running softmax, so that scores are never stored. A hidden key spreads no NaN, and neither does its
// value.

// The sizes, and the distances between the tokens of each array.
template <class Numbers> struct Sizes {
    Index batch, heads, sharing, queries, keys, depth, width, causal, sequences, query_step, key_step, value_step;

    Sizes(const Numbers& list) {
        const Field* next = list.items;
        batch = *next++, heads = *next++, sharing = *next++, queries = *next++, keys = *next++, depth = *next++;
        width = *next++, causal = *next++, sequences = *next++;
        query_step = *next++, key_step = *next++, value_step = *next++;
    }

    // Of a query's result, for a head that counts through the batch.
    Index result(Index head, Index query) const {
        return ((head / heads * queries + query) * heads + head % heads) * width;
    }
};

struct Visible {
    Index first, end;
};

// The keys that a query sees. `starts` has the bounds of the sequences, if there are any.
template <class Numbers> Visible visible_to(Index query, const Sizes<Numbers>& sizes, const int64* starts) {
    Index first = 0, end = sizes.keys, queries_end = sizes.queries;
    if (starts) {
        Index low = 0, high = sizes.sequences;
        while (high - low > 1) {
            Index middle = (low + high) / 2;
            if (starts[middle] <= query) low = middle;
            else high = middle;
        }
        first = Index(starts[low]), end = queries_end = Index(starts[low + 1]);
    }
    return {first, sizes.causal ? end - (queries_end - 1 - query) : end};
}

// What scores are measured from, so that their exponentials stay in range.
template <class W> W origin_of(W top) { return top == lowest<W>() ? W(0) : top; }

template <class T> Wide<T> dot(const T* a, const T* b, Index len) {
    using Four = Pack<T, 4>;
    Wide<T> total = 0;
    Index at = 0;
#pragma unroll 4
    for (const Index whole = is_vector<4>(a) && is_vector<4>(b) ? len / 4 * 4 : 0; at < whole; at += 4) {
        Four left = *reinterpret_cast<const Four*>(a + at), right = *reinterpret_cast<const Four*>(b + at);
#pragma unroll
        for (int lane = 0; lane < 4; lane++) total = fma(widen(left.lanes[lane]), widen(right.lanes[lane]), total);
    }
    for (; at < len; at++) total = fma(widen(a[at]), widen(b[at]), total);
    return total;
}

// For few queries. A team takes one: its threads first score a key each, and then each mixes a few columns of the
// values that its warp scored. The arrays have the first element of each head. With `repairs`, only results that are
// not finite are written.
template <int TEAM, int COLUMNS, class T, class Numbers, class Heads, class Mask>
KERNEL attend(Index repairs, const Numbers& list, Wide<T> scale, const int64* starts, T* out, const Heads& queries,
            const Heads& keys, const Heads& values, const Mask& mask) {
    using W = Wide<T>;
    const Sizes<Numbers> sizes(list);
    const Index parts = divide_up(sizes.width, COLUMNS * WARP), width = sizes.width;
    const int lane = member<WARP>();
    FOR_EACH (item, sizes.batch * sizes.heads * sizes.queries * parts, TEAM) {
        Index row = item / parts, query = row % sizes.queries, head = row / sizes.queries;
        Index column = item % parts * COLUMNS * WARP + lane;
        T* result = out + sizes.result(head, query);
        if (repairs) {
            int faults = 0;
            for (Index at = column; at < least(width, column + COLUMNS * WARP); at += WARP)
                faults += !is_finite(widen(result[at]));
            if (sum_team<TEAM>(faults) == 0) continue;
        }
        const Visible seen = visible_to(query, sizes, starts);
        const T* own_query = queries.data + queries.position(head) + query * sizes.query_step;
        const T* own_keys = keys.data + keys.position(head / sizes.sharing);
        const T* own_values = values.data + values.position(head / sizes.sharing);
        const auto added = mask.line(mask.data ? row * sizes.keys : 0);

        W top = lowest<W>(), total = 0, sums[COLUMNS] = {};
        for (Index start = seen.first + member<TEAM>() - lane; start < seen.end; start += TEAM) {
            Index key = start + lane;
            W score = key < seen.end ? added[key] : lowest<W>();
            if (score != lowest<W>()) score += dot(own_query, own_keys + key * sizes.key_step, sizes.depth) * scale;
            W next_top = op::maximum(top, fold_team<WARP>(score, fold::max())), origin = origin_of(next_top);
            W weight = exp(score - origin), decay = exp(top - origin);
            top = next_top, total = total * decay + weight;
#pragma unroll
            for (int each = 0; each < COLUMNS; each++) sums[each] *= decay;
#pragma unroll 8
            for (int turn = 0; turn < least(WARP, seen.end - start); turn++) {
                W share = shuffle(weight, turn);
                const T* value = own_values + (start + turn) * sizes.value_step;
#pragma unroll
                for (int each = 0; each < COLUMNS; each++) {
                    W term = column + each * WARP < width ? widen(value[column + each * WARP]) : W(0);
                    sums[each] = fma(share, share == 0 ? W(0) : term, sums[each]);
                }
            }
        }
        if constexpr (TEAM > WARP) {
            __shared__ W of_warps[TEAM / WARP][COLUMNS][WARP];
            W decay = exp(top - origin_of(fold_team<TEAM>(top, fold::max())));
            total *= decay;
#pragma unroll
            for (int each = 0; each < COLUMNS; each++) of_warps[threadIdx.x / WARP][each][lane] = sums[each] * decay;
            __syncthreads();
#pragma unroll
            for (int each = 0; each < COLUMNS; each++) {
                sums[each] = 0;
                for (int warp = 0; warp < TEAM / WARP; warp++) sums[each] += of_warps[warp][each][lane];
            }
        }
        total = sum_team<TEAM>(total);
#pragma unroll
        for (int each = 0; each < COLUMNS; each++) {
            Index at = column + each * WARP;
            if (at < width && member<TEAM>() < WARP) result[at] = convert<T>(total == 0 ? W(0) : sums[each] / total);
        }
    }
}

// A block scores TILE queries against TILE keys at a time, as a square of SIDE threads with four of each. Depths and
// values pass through shared memory in runs of RUN.
enum { TILE = 64, SIDE = 16, RUN = 32 };

using Four = Pack<float, 4>;

// Four neighbours of a row, with zeros past its end.
template <class T> Four four_of(const T* row, Index at, Index len) {
    Four four;
    if (at + 4 <= len && is_vector<4>(row + at)) {
        Pack<T, 4> pack = *reinterpret_cast<const Pack<T, 4>*>(row + at);
#pragma unroll
        for (int lane = 0; lane < 4; lane++) four.lanes[lane] = widen(pack.lanes[lane]);
    } else {
#pragma unroll
        for (int lane = 0; lane < 4; lane++) four.lanes[lane] = at + lane < len ? widen(row[at + lane]) : 0.0f;
    }
    return four;
}

// Copies part of a matrix, with zeros outside it. Returns whether this thread's share was finite.
template <int ROWS, int FOURS, int PITCH, class T>
bool stage(Four (*tile)[PITCH], const T* first, Index step, Index rows, Index column, Index columns) {
    float probe = 0;
#pragma unroll
    for (int turn = 0; turn < ROWS * FOURS / BLOCK; turn++) {
        int row = (turn * BLOCK + threadIdx.x) / FOURS, at = threadIdx.x % FOURS;
        Four four = four_of(first + (row < rows ? row * step : 0), column + 4 * at, row < rows ? columns : 0);
        tile[row][at] = four;
#pragma unroll
        for (int lane = 0; lane < 4; lane++) probe = fma(four.lanes[lane], 0.0f, probe);
    }
    return probe == 0;
}

// For many queries, with the same arguments as `attend`. A thread has COLUMNS of each of its queries' results.
template <int COLUMNS, class T, class Numbers, class Heads, class Mask>
KERNEL attend_tiles(const Numbers& list, float scale, const int64* starts, T* out, const Heads& queries,
                  const Heads& keys, const Heads& values, const Mask& mask) {
    // An odd pitch spreads the rows over the banks. The weights take the place of the queries and keys.
    constexpr int PITCH = RUN / 4 + 1, FOURS = SIDE * COLUMNS / 4;
    __shared__ Four staged[2 * TILE][PITCH], mixed[RUN][FOURS];
    __shared__ Visible seen[TILE];
    auto weights = reinterpret_cast<Four(*)[TILE / 4 + 1]>(staged);
    const Sizes<Numbers> sizes(list);
    const Index parts = divide_up(sizes.width, SIDE * COLUMNS), tiles = divide_up(sizes.queries, TILE);
    const int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE;
    FOR_EACH (item, sizes.batch * sizes.heads * tiles * parts, BLOCK) {
        // With a causal mask the last queries take longest, so they go first.
        Index head = item / parts / tiles, first = (tiles - 1 - item / parts % tiles) * TILE;
        Index column = item % parts * SIDE * COLUMNS, count = least(TILE, sizes.queries - first);
        const T* own_queries = queries.data + queries.position(head) + first * sizes.query_step;
        const T* own_keys = keys.data + keys.position(head / sizes.sharing);
        const T* own_values = values.data + values.position(head / sizes.sharing);
        if (threadIdx.x < TILE) seen[threadIdx.x] = visible_to(first + least(threadIdx.x, count - 1), sizes, starts);
        __syncthreads();

        float top[4], total[4] = {}, sums[4][COLUMNS] = {};
#pragma unroll
        for (int row = 0; row < 4; row++) top[row] = lowest<float>();
        for (Index start = seen[0].first, end = seen[TILE - 1].end; start < end; start += TILE) {
            float scores[4][4] = {};
            for (Index depth = 0; depth < sizes.depth; depth += RUN) {
                stage<TILE, RUN / 4>(staged, own_queries, sizes.query_step, count, depth, sizes.depth);
                stage<TILE, RUN / 4>(staged + TILE, own_keys + start * sizes.key_step, sizes.key_step, end - start,
                                     depth, sizes.depth);
                __syncthreads();
#pragma unroll 2
                for (int at = 0; at < RUN / 4; at++) {
                    Four left[4], right[4];
#pragma unroll
                    for (int each = 0; each < 4; each++)
                        left[each] = staged[4 * y + each][at], right[each] = staged[TILE + x + SIDE * each][at];
#pragma unroll
                    for (int term = 0; term < 64; term++) {
                        int lane = term / 16, row = term / 4 % 4, key = term % 4;
                        scores[row][key] = fma(left[row].lanes[lane], right[key].lanes[lane], scores[row][key]);
                    }
                }
                __syncthreads();
            }

#pragma unroll
            for (int row = 0; row < 4; row++) {
                const Visible own = seen[4 * y + row];
                const auto added = mask.line(
                    mask.data ? (head * sizes.queries + first + least(4 * y + row, count - 1)) * sizes.keys : 0);
                float next_top = top[row];
#pragma unroll
                for (int each = 0; each < 4; each++) {
                    Index key = start + x + SIDE * each;
                    float base = key >= own.first && key < own.end ? added[key] : lowest<float>();
                    scores[row][each] = base == lowest<float>() ? base : fma(scores[row][each], scale, base);
                    next_top = fmax(next_top, scores[row][each]);
                }
                next_top = fold_team<SIDE>(next_top, [](float a, float b) { return fmax(a, b); });
                float origin = origin_of(next_top), decay = exp(top[row] - origin);
                top[row] = next_top, total[row] *= decay;
#pragma unroll
                for (int each = 0; each < 4; each++) total[row] += scores[row][each] = exp(scores[row][each] - origin);
#pragma unroll
                for (int each = 0; each < COLUMNS; each++) sums[row][each] *= decay;
            }
#pragma unroll
            for (int each = 0; each < 4; each++) {
                weights[x + SIDE * each][y] = {{scores[0][each], scores[1][each], scores[2][each], scores[3][each]}};
            }

            for (int run = 0; run < TILE && start + run < end; run += RUN) {
                const T* first_value = own_values + (start + run) * sizes.value_step;
                bool are_finite = __syncthreads_and(
                    stage<RUN, FOURS>(mixed, first_value, sizes.value_step, end - start - run, column, sizes.width));
                auto mix = [&](int key, bool is_guarded) {
                    Four shares = weights[run + key][y];
                    auto terms = reinterpret_cast<Pack<float, COLUMNS>*>(mixed[key])[x];
#pragma unroll
                    for (int term = 0; term < 4 * COLUMNS; term++) {
                        float share = shares.lanes[term / COLUMNS], &sum = sums[term / COLUMNS][term % COLUMNS];
                        if (!is_guarded || share != 0) sum = fma(share, terms.lanes[term % COLUMNS], sum);
                    }
                };
                if (are_finite) {
#pragma unroll 8
                    for (int key = 0; key < RUN; key++) mix(key, false);
                } else {
#pragma unroll 1
                    for (int key = 0; key < RUN; key++) mix(key, true);
                }
                __syncthreads();
            }
        }

#pragma unroll
        for (int row = 0; row < 4; row++) {
            float whole = sum_team<SIDE>(total[row]);
            if (4 * y + row >= count) continue;
            T* result = out + sizes.result(head, first + 4 * y + row);
#pragma unroll
            for (int each = 0; each < COLUMNS; each++) {
                Index at = column + x * COLUMNS + each;
                if (at < sizes.width) result[at] = convert<T>(whole == 0 ? 0.0f : sums[row][each] / whole);
            }
        }
        __syncthreads();
    }
}

// Between two products: turns rows of scores into weights. Both have a pitch that is a multiple of eight.
template <int TEAM, class T, class Mask> KERNEL weigh_scores(Index rows, Index queries, Index keys, Index pitch,
                                                          Index causal, float scale, const float* scores, T* weights,
                                                          const Mask& mask) {
    FOR_EACH (row, rows, TEAM) {
        const Index end = causal ? keys - (queries - 1 - row % queries) : keys;
        const auto added = mask.line(mask.data ? row * keys : 0);
        auto scores_from = [&](Index first) {
            Four four = *reinterpret_cast<const Four*>(scores + row * pitch + first);
#pragma unroll
            for (int lane = 0; lane < 4; lane++) {
                float base = first + lane < end ? added[first + lane] : lowest<float>();
                four.lanes[lane] = base == lowest<float>() ? base : fma(four.lanes[lane], scale, base);
            }
            return four;
        };
        float top = lowest<float>(), total = 0;
#pragma unroll 2
        for (Index at = 4 * member<TEAM>(); at < end; at += 4 * TEAM) {
            Four four = scores_from(at);
            float next_top = fmax(fmax(top, four.lanes[0]), fmax(fmax(four.lanes[1], four.lanes[2]), four.lanes[3]));
            total *= exp(top - origin_of(next_top)), top = next_top;
#pragma unroll
            for (int lane = 0; lane < 4; lane++) total += exp(four.lanes[lane] - origin_of(top));
        }
        const float origin = origin_of(fold_team<TEAM>(top, fold::max()));
        total = sum_team<TEAM>(total * exp(top - origin));
        const float share = total == 0 ? 0.0f : 1 / total;
#pragma unroll 2
        for (Index at = 4 * member<TEAM>(); at < pitch; at += 4 * TEAM) {
            Four four = scores_from(at);
            Pack<T, 4> pack;
#pragma unroll
            for (int lane = 0; lane < 4; lane++) pack.lanes[lane] = convert<T>(exp(four.lanes[lane] - origin) * share);
            *reinterpret_cast<Pack<T, 4>*>(weights + row * pitch + at) = pack;
        }
    }
}
