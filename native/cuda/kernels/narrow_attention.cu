// 16-bit attention on tensor cores. A warp has 16 queries, and its block goes through their keys TILE at a time.

enum { NARROW_QUERIES = 16 * BLOCK / WARP };

using Eight = Pack<uint32, 4>;

// Eight neighbours of a row, with zeros past its end.
template <class T> __forceinline__ Eight eight_of(const T* row, Index at, Index len) {
    if (at + 8 <= len && is_vector<8>(row + at)) return *reinterpret_cast<const Eight*>(row + at);
    Eight eight = {};
#pragma unroll
    for (int lane = 0; lane < 8; lane++) {
        if (at + lane < len) eight.lanes[lane / 2] |= uint32(row[at + lane].bits) << lane % 2 * 16;
    }
    return eight;
}

// TILE rows on their way to shared memory, so that the next are read while the last are used.
template <int WIDTH> struct Passage {
    // An odd pitch spreads the rows over the banks.
    enum { EIGHTS = WIDTH / 8, PITCH = EIGHTS + 1, TURNS = TILE * EIGHTS / BLOCK };
    Eight held[TURNS];

    template <class T> __forceinline__ void fetch(const T* first, Index step, Index rows, Index columns) {
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) {
            int row = (turn * BLOCK + threadIdx.x) / EIGHTS;
            held[turn] =
                eight_of(first + (row < rows ? row * step : 0), threadIdx.x % EIGHTS * 8, row < rows ? columns : 0);
        }
    }

    __forceinline__ void store(Eight (*tile)[PITCH]) const {
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++)
            tile[(turn * BLOCK + threadIdx.x) / EIGHTS][threadIdx.x % EIGHTS] = held[turn];
    }
};

// With the arguments of `attend`, whose depth and width are at most WIDTH. The NaN of a hidden value spreads.
template <int WIDTH, class T, class Numbers, class Heads, class Mask>
KERNEL attend_narrow(const Numbers& list, float scale, const int64* starts, T* out, const Heads& queries,
                   const Heads& keys, const Heads& values, const Mask& mask) {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
    constexpr bool IS_BFLOAT = same<T, bfloat16>;
    __shared__ Eight staged[2 * TILE][Passage<WIDTH>::PITCH];
    const Sizes<Numbers> sizes(list);
    const Index tiles = divide_up(sizes.queries, NARROW_QUERIES), heads = sizes.batch * sizes.heads;
    const int lane = member<WARP>(), warp = threadIdx.x / WARP, pair = lane % 4 * 2;
    FOR_EACH (item, heads * tiles, BLOCK) {
        // With a causal mask the last queries take longest, so they go first.
        const Index head = item % heads, first = (tiles - 1 - item / heads) * NARROW_QUERIES;
        const Index count = least(NARROW_QUERIES, sizes.queries - first);
        const T* own_queries = queries.data + queries.position(head) + first * sizes.query_step;
        const T* own_keys = keys.data + keys.position(head / sizes.sharing);
        const T* own_values = values.data + values.position(head / sizes.sharing);
        auto query_at = [&](int row) { return first + least(row, count - 1); };
        auto seen_by = [&](int row) { return visible_to(query_at(row), sizes, starts); };
        const Visible seen[2] = {seen_by(16 * warp + lane / 4), seen_by(16 * warp + lane / 4 + 8)};
        const Visible earliest = seen_by(16 * warp), latest = seen_by(16 * warp + 15);
        const Index begin = seen_by(0).first, end = seen_by(NARROW_QUERIES - 1).end;

        Passage<WIDTH> next_keys, next_values;
        next_keys.fetch(own_queries, sizes.query_step, count, sizes.depth);
        next_values.fetch(own_queries + (count > TILE ? TILE * sizes.query_step : 0), sizes.query_step, count - TILE,
                          sizes.depth);
        auto advance = [&](Index start) {
            __syncthreads();
            next_keys.store(staged), next_values.store(staged + TILE);
            __syncthreads();
            if (start >= end) return;
            next_keys.fetch(own_keys + start * sizes.key_step, sizes.key_step, end - start, sizes.depth);
            next_values.fetch(own_values + start * sizes.value_step, sizes.value_step, end - start, sizes.width);
        };
        advance(begin);
        uint32 asked[WIDTH / 16][4], words[4];
#pragma unroll
        for (int at = 0; at < WIDTH / 16; at++)
            load_matrices<false>(asked[at], &staged[16 * warp + lane % 16][2 * at + lane / 16]);

        float top[2] = {lowest<float>(), lowest<float>()}, total[2] = {}, sums[WIDTH / 8][4] = {};
        for (Index start = begin; start < end; start += TILE) {
            advance(start + TILE);
            if (16 * warp >= count || start >= latest.end || start + TILE <= earliest.first) continue;
            float scores[TILE / 8][4] = {};
#pragma unroll
            for (int step = 0; step < WIDTH / 16 * (TILE / 16); step++) {
                int at = step / (TILE / 16), run = step % (TILE / 16);
                load_matrices<false>(words, &staged[16 * run + lane % 8 + lane / 16 * 8][2 * at + lane / 8 % 2]);
                multiply_add<IS_BFLOAT>(scores[2 * run], asked[at], words);
                multiply_add<IS_BFLOAT>(scores[2 * run + 1], asked[at], words + 2);
            }

            const bool is_plain =
                !mask.data && mask.value == 0 && start >= latest.first && start + TILE <= earliest.end;
#pragma unroll
            for (int row = 0; row < 2; row++) {
                auto score = [&](int each) -> float& { return scores[each / 2][2 * row + each % 2]; };
                if (is_plain) {
#pragma unroll
                    for (int each = 0; each < TILE / 4; each++) score(each) *= scale;
                } else {
                    const Index query = head * sizes.queries + query_at(16 * warp + lane / 4 + 8 * row);
                    const auto added = mask.line(mask.data ? query * sizes.keys : 0);
#pragma unroll
                    for (int each = 0; each < TILE / 4; each++) {
                        Index key = start + each / 2 * 8 + pair + each % 2;
                        float base = key >= seen[row].first && key < seen[row].end ? added[key] : lowest<float>();
                        score(each) = base == lowest<float>() ? base : fma(score(each), scale, base);
                    }
                }
                float next_top = top[row];
#pragma unroll
                for (int each = 0; each < TILE / 4; each++) next_top = fmax(next_top, score(each));
                next_top = fold_team<4>(next_top, [](float a, float b) { return fmax(a, b); });
                const float origin = origin_of(next_top), decay = rough_exp(top[row] - origin);
                top[row] = next_top, total[row] *= decay;
#pragma unroll
                for (int each = 0; each < TILE / 4; each++) total[row] += score(each) = rough_exp(score(each) - origin);
#pragma unroll
                for (int each = 0; each < WIDTH / 4; each++) sums[each / 2][2 * row + each % 2] *= decay;
            }

#pragma unroll
            for (int run = 0; run < TILE / 16; run++) {
                uint32 weights[4];
#pragma unroll
                for (int quarter = 0; quarter < 4; quarter++) {
                    const float* two = scores[2 * run + quarter / 2] + quarter % 2 * 2;
                    weights[quarter] = word_of<T>(two[0], two[1]);
                }
#pragma unroll
                for (int at = 0; at < WIDTH / 16; at++) {
                    load_matrices<true>(words, &staged[TILE + 16 * run + lane % 16][2 * at + lane / 16]);
                    multiply_add<IS_BFLOAT>(sums[2 * at], weights, words);
                    multiply_add<IS_BFLOAT>(sums[2 * at + 1], weights, words + 2);
                }
            }
        }

#pragma unroll
        for (int row = 0; row < 2; row++) {
            const float whole = sum_team<4>(total[row]), share = whole == 0 ? 0.0f : 1 / whole;
            const int query = 16 * warp + lane / 4 + 8 * row;
            if (query >= count) continue;
            T* result = out + sizes.result(head, first + query);
#pragma unroll
            for (int each = 0; each < WIDTH / 4; each++) {
                Index at = each / 2 * 8 + pair + each % 2;
                if (at < sizes.width) result[at] = convert<T>(sums[each / 2][2 * row + each % 2] * share);
            }
        }
    }
#endif
}
