// Convolutions that read their windows in place. With BACK, the source is a cotangent and the result the input's
// gradient.

// A block has FILTERS results at each of BLOCK places, which run on through the batch. It sums RUN channels of one tap
// at a time, and fetches the next run meanwhile. The weights are (groups, taps, channels, filters).
template <int FILTERS, int RUN, bool BACK, class Numbers>
KERNEL convolve_tiles(Index batch, Index groups, Index channels, Index filters, float* out, const Numbers& list,
                    const float* weights, const float* source) {
    constexpr int OWN = FILTERS / (BLOCK / WARP), TURNS = (RUN * FILTERS + BLOCK - 1) / BLOCK;
    __shared__ Pack<float, 4> staged_values[2][RUN][BLOCK / 4];
    __shared__ Pack<float, OWN> staged_weights[2][RUN][BLOCK / WARP];
    const Windows<Numbers> windows(list);
    const Index read = BACK ? windows.places : windows.plane, written = BACK ? windows.plane : windows.places;
    const Index total = batch * written, parts = divide_up(filters, FILTERS), tiles = divide_up(total, BLOCK);
    const int thread = threadIdx.x, lane = thread % WARP, warp = thread / WARP;
    FOR_EACH (item, groups * tiles * parts, BLOCK) {
        const Index group = item / parts / tiles, start = item / parts % tiles * BLOCK, first = item % parts * FILTERS;
        // A lane's places are a warp apart in the result, and side by side in shared memory.
        const Index place = least(start + thread % 128 / 4 + thread % 4 * WARP + thread / 128 * 128, total - 1);
        const Index example = quotient(place, written), within = place - example * written;
        const float* own_source = source + (example * groups + group) * channels * read;
        const float* own_weights = weights + group * windows.taps * channels * filters + first;
        Index tap = 0, channel = 0, at = 0;
        float values[RUN], factors[TURNS], sums[OWN][8] = {};
        auto fetch = [&] {
            if (channel == 0) at = windows.template source<BACK>(within, tap);
            const Index left = channels - channel, inside = at < 0 ? 0 : left;
#pragma unroll
            for (int each = 0; each < RUN; each++)
                values[each] = each < inside ? own_source[(channel + each) * read + at] : 0.0f;
#pragma unroll
            for (int turn = 0; turn < TURNS; turn++) {
                const int row = (turn * BLOCK + thread) / FILTERS, column = thread % FILTERS;
                const bool exists = row < least(left, RUN) && first + column < filters;
                factors[turn] = exists ? own_weights[(tap * channels + channel + row) * filters + column] : 0.0f;
            }
            if ((channel += RUN) >= channels) channel = 0, tap++;
        };
        fetch();
        for (int side = 0, is_last = false; !is_last; side ^= 1) {
#pragma unroll
            for (int each = 0; each < RUN; each++)
                staged_values[side][each][thread / 4].lanes[thread % 4] = values[each];
#pragma unroll
            for (int turn = 0; turn < TURNS; turn++) {
                const int row = (turn * BLOCK + thread) / FILTERS, column = thread % FILTERS;
                if (row < RUN) staged_weights[side][row][column / OWN].lanes[column % OWN] = factors[turn];
            }
            __syncthreads();
            is_last = tap == windows.taps;
            if (!is_last) fetch();
#pragma unroll
            for (int each = 0; each < RUN; each++) {
                const Pack<float, OWN> left = staged_weights[side][each][warp];
                const Pack<float, 4> right[2] = {staged_values[side][each][lane],
                                                 staged_values[side][each][WARP + lane]};
#pragma unroll
                for (int term = 0; term < OWN * 8; term++) {
                    float& sum = sums[term / 8][term % 8];
                    sum = fma(left.lanes[term / 8], right[term / 4 % 2].lanes[term % 4], sum);
                }
            }
        }
#pragma unroll
        for (int column = 0; column < 8; column++) {
            const Index target = start + lane + column * WARP, owner = quotient(target, written);
            const Index filter = first + warp * OWN;
            if (target >= total) continue;
            float* result = out + ((owner * groups + group) * filters + filter - owner) * written + target;
#pragma unroll
            for (int row = 0; row < OWN; row++) {
                if (filter + row < filters) result[row * written] = sums[row][column];
            }
        }
        __syncthreads();
    }
}

// For two axes, where each channel has `copies` filters of its own. A thread has ROWS results of one column.
template <int ROWS, bool BACK, class Out, class T, class Numbers>
KERNEL convolve_planes(Index planes, Index filters, Index copies, Out* __restrict__ out, const Numbers& list,
                     const T* weights, const T* source) {
    using W = Wide<T>;
    const Axis x(list, 0), y(list, 1);
    const Index width = BACK ? x.len : x.places, height = BACK ? y.len : y.places, bands = divide_up(height, ROWS);
    const Index pitch = BACK ? x.places : x.len, read = pitch * (BACK ? y.places : y.len);
    FOR_EACH (item, planes * bands * width, 1) {
        const Index band = quotient(item, width), column = item - band * width;
        const Index plane = quotient(band, bands), top = (band - plane * bands) * ROWS;
        W sums[ROWS] = {};
#pragma unroll 1
        for (Index made = BACK ? plane * copies : plane; made < (plane + 1) * (BACK ? copies : 1); made++) {
            const T* own = source + (BACK ? made : copies == 1 ? plane : quotient(plane, copies)) * read;
            const T* taps = weights + (made - quotient(made, filters) * filters) * x.size * y.size;
#pragma unroll 1
            for (Index down = 0; down < y.size; down++) {
                Index starts[ROWS];
#pragma unroll
                for (int row = 0; row < ROWS; row++) {
                    const Index line = y.source<BACK>(least(top + row, height - 1), down);
                    starts[row] = line < 0 ? -1 : line * pitch;
                }
#pragma unroll 3
                for (Index across = 0; across < x.size; across++) {
                    const Index at = x.source<BACK>(column, across);
                    const W factor = widen(taps[down * x.size + across]);
#pragma unroll
                    for (int row = 0; row < ROWS; row++)
                        sums[row] =
                            fma(factor, (starts[row] | at) < 0 ? W(0) : widen(own[starts[row] + at]), sums[row]);
                }
            }
        }
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            if (top + row < height) out[(plane * height + top + row) * width + column] = convert<Out>(sums[row]);
        }
    }
}

// Each example's share of those filters' gradient. A warp has TAPS neighbours in one row of a filter.
template <int TAPS, class T, class Numbers> KERNEL correlate_planes(Index planes, Index copies, Wide<T>* out,
                                                                 const Numbers& list, const T* input,
                                                                 const T* cotangent) {
    using W = Wide<T>;
    const Axis x(list, 0), y(list, 1);
    const Index runs = divide_up(x.size, TAPS), places = x.places * y.places;
    FOR_EACH (item, planes * y.size * runs, WARP) {
        const Index first = item % runs * TAPS, down = item / runs % y.size, plane = item / runs / y.size;
        const T* own = input + plane / copies * x.len * y.len;
        W sums[TAPS] = {};
#pragma unroll 4
        for (Index place = member<WARP>(); place < places; place += WARP) {
            const Index row = quotient(place, x.places), line = y.source<false>(row, down);
            const W factor = widen(cotangent[plane * places + place]);
#pragma unroll
            for (int each = 0; each < TAPS; each++) {
                const Index at = x.source<false>(place - row * x.places, least(first + each, x.size - 1));
                sums[each] = fma(factor, (line | at) < 0 ? W(0) : widen(own[line * x.len + at]), sums[each]);
            }
        }
#pragma unroll
        for (int each = 0; each < TAPS; each++) {
            const W sum = sum_team<WARP>(sums[each]);
            if (member<WARP>() == 0 && first + each < x.size) out[item / runs * x.size + first + each] = sum;
        }
    }
}
