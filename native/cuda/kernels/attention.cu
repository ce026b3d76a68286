// Attention with a running softmax, so that scores are never stored. A warp takes one query: its threads first score
// a key each, and then each mixes a few columns of the values.

template <class T> Wide<T> dot(const T* a, const T* b, Long len) {
    using Four = Pack<T, 4>;
    Wide<T> total = 0;
    Long at = 0;
    for (bool is_aligned = (Word(a) | Word(b)) % alignof(Four) == 0; is_aligned && at + 4 <= len; at += 4) {
        Four left = *reinterpret_cast<const Four*>(a + at), right = *reinterpret_cast<const Four*>(b + at);
#pragma unroll
        for (int lane = 0; lane < 4; lane++) total = fma(widen(left.lanes[lane]), widen(right.lanes[lane]), total);
    }
    for (; at < len; at++) total = fma(widen(a[at]), widen(b[at]), total);
    return total;
}

// The arrays have the first element of each head, and `steps` the distances between their tokens. `starts` has the
// bounds of the sequences, if there are any.
template <int COLUMNS, class T, class Steps, class Queries, class Keys, class Values, class Mask>
KERNEL attend(Long batch, Long heads, Long sharing, Long query_count, Long key_count, Long depth, Long width,
            double scale, Long causal, Long sequences, const Long* starts, T* out, const Steps& steps,
            const Queries& queries, const Keys& keys, const Values& values, const Mask& mask) {
    using W = Wide<T>;
    const Long parts = divide_up(width, COLUMNS * WARP);
    const int lane = member<WARP>();
    FOR_EACH (item, batch * heads * query_count * parts, WARP) {
        Long row = item / parts, query = row % query_count, head = row / query_count;
        Long column = item % parts * COLUMNS * WARP + lane;
        Long first = 0, end = key_count, queries_end = query_count;
        if (starts) {
            Long low = 0, high = sequences;
            while (high - low > 1) {
                Long middle = (low + high) / 2;
                if (starts[middle] <= query) low = middle;
                else high = middle;
            }
            first = starts[low], end = queries_end = starts[low + 1];
        }
        if (causal) end -= queries_end - 1 - query;
        const T* own_query = queries.data + queries.position(head) + query * steps.items[0];
        const T* own_keys = keys.data + keys.position(head / sharing);
        const T* own_values = values.data + values.position(head / sharing);

        W top = lowest<W>(), total = 0, sums[COLUMNS] = {};
        for (Long start = first; start < end; start += WARP) {
            Long key = start + lane;
            W score = lowest<W>();
            // A hidden key spreads no NaN, and neither does its value.
            if (key < end) score = convert<W>(mask[row * key_count + key]);
            if (score != lowest<W>()) score += dot(own_query, own_keys + key * steps.items[1], depth) * W(scale);
            W next_top = op::maximum(top, fold_team<WARP>(score, fold::max()));
            W origin = next_top == lowest<W>() ? W(0) : next_top;
            W weight = exp(score - origin), decay = exp(top - origin);
            top = next_top, total = total * decay + weight;
#pragma unroll
            for (int each = 0; each < COLUMNS; each++) sums[each] *= decay;
            for (int turn = 0; turn < least(WARP, end - start); turn++) {
                W share = shuffle(weight, turn);
                const T* value = own_values + (start + turn) * steps.items[2];
#pragma unroll
                for (int each = 0; each < COLUMNS; each++) {
                    Long at = column + each * WARP;
                    if (at < width && share != 0) sums[each] = fma(share, widen(value[at]), sums[each]);
                }
            }
        }
        total = sum_team<WARP>(total);
        T* result = out + ((head / heads * query_count + query) * heads + head % heads) * width;
#pragma unroll
        for (int each = 0; each < COLUMNS; each++) {
            Long at = column + each * WARP;
            if (at < width) result[at] = convert<T>(total == 0 ? W(0) : sums[each] / total);
        }
    }
}
