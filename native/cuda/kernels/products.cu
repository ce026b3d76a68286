// The products that cuBLASLt lacks.

// (batch, rows, depth) times (batch, depth, columns), in square tiles.
template <int SIDE, class Out, class Left, class Right> KERNEL multiply(Index batch, Index rows, Index depth,
                                                                     Index columns, const Out& out, const Left& left,
                                                                     const Right& right) {
    using W = Wide<typename Left::Element>;
    static_assert(SIDE * SIDE == BLOCK, "a thread has one element of the tile");
    __shared__ W lefts[SIDE][SIDE], rights[SIDE][SIDE];
    const Index down = divide_up(rows, SIDE), across = divide_up(columns, SIDE);
    const int y = threadIdx.x / SIDE, x = threadIdx.x % SIDE;
    FOR_EACH (tile, batch * down * across, BLOCK) {
        Index matrix = tile / across / down, row = tile / across % down * SIDE + y, column = tile % across * SIDE + x;
        W total = convert<W>(0);
        for (Index start = 0; start < depth; start += SIDE) {
            if (row < rows && start + x < depth) lefts[y][x] = widen(left[(matrix * rows + row) * depth + start + x]);
            if (column < columns && start + y < depth) {
                rights[y][x] = widen(right[(matrix * depth + start + y) * columns + column]);
            }
            __syncthreads();
            for (int step = 0; row < rows && column < columns && step < least(SIDE, depth - start); step++) {
                total = op::add(total, op::mul(lefts[y][step], rights[step][x]));
            }
            __syncthreads();
        }
        if (row < rows && column < columns) {
            out.store((matrix * rows + row) * columns + column, convert<typename Out::Element>(total));
        }
    }
}

// A few rows times the transpose of a 16-bit weight.
template <class In, class Weight>
KERNEL dot_lines(Index rows, Index lines, Index len, float* out, const In& in, const Weight& weight) {
    FOR_EACH (item, rows * lines, WARP) {
        Index row = item % rows, line = item / rows;
        float total = 0;
        for (Index at = member<WARP>() * 8; at < len; at += WARP * 8) {
            int count = int(least(8, len - at));
            auto x = in.template read<8>(row * len + at, count);
            auto w = weight.template read<8>(line * len + at, count);
#pragma unroll
            for (int lane = 0; lane < 8; lane++) {
                if (lane < count) total = fma(convert<float>(x.lanes[lane]), convert<float>(w.lanes[lane]), total);
            }
        }
        total = sum_team<WARP>(total);
        if (member<WARP>() == 0) out[row * lines + line] = total;
    }
}

// The weights of one word of codes.
template <int BITS, class Codes, class Scales, class Biases>
Pack<float, 32 / BITS> decode(Index word, Index group, const Codes& codes, const Scales& scales, const Biases& biases) {
    Index at = word * (32 / BITS) / group;
    float scale = convert<float>(scales[at]), bias = convert<float>(biases[at]);
    uint32 bits = uint32(codes[word]);
    Pack<float, 32 / BITS> weights;
#pragma unroll
    for (int lane = 0; lane < 32 / BITS; lane++) {
        weights.lanes[lane] = fma(float(bits >> lane * BITS & ((1u << BITS) - 1)), scale, bias);
    }
    return weights;
}

template <int BITS, class... Matrix> KERNEL dequantize(Index words, Index group, float* out, const Matrix&... matrix) {
    FOR_EACH (word, words, 1)
        reinterpret_cast<Pack<float, 32 / BITS>*>(out)[word] = decode<BITS>(word, group, matrix...);
}

// A few rows times the transpose of a quantized matrix, whose lines have `words` words.
template <int BITS, class T, class In, class... Matrix>
KERNEL dot_codes(Index rows, Index lines, Index words, Index group, T* out, const In& in, const Matrix&... matrix) {
    constexpr int PARTS = 32 / BITS;
    FOR_EACH (item, rows * lines, WARP) {
        Index row = item % rows, line = item / rows;
        float total = 0;
        for (Index word = member<WARP>(); word < words; word += WARP) {
            auto x = in.template read<PARTS>((row * words + word) * PARTS, PARTS);
            auto w = decode<BITS>(line * words + word, group, matrix...);
#pragma unroll
            for (int lane = 0; lane < PARTS; lane++) total = fma(convert<float>(x.lanes[lane]), w.lanes[lane], total);
        }
        total = sum_team<WARP>(total);
        if (member<WARP>() == 0) out[row * lines + line] = convert<T>(total);
    }
}

// Writes the bfloat16 parts of (rows, columns) float32 values, padded with zeros to (outer, inner), for the six
// products of split.rs. Those are `gap` apart, with the smallest first. `side` is 0 for the left operand.
template <class In>
KERNEL split(Index side, Index outer, Index inner, Index rows, Index columns, Index pitch, Index gap,
                              bfloat16* out, const In& in) {
    using Eight = Pack<bfloat16, 8>;
    FOR_EACH (item, outer * inner / 8, 1) {
        Index row = quotient(item, inner / 8), column = 8 * item - row * inner;
        int count = row < rows ? int(least(8, columns - column)) : 0;
        auto values = count > 0 ? in.template read<8>(row * columns + column, count) : Pack<float, 8>{};
        Eight whole, high, middle, low;
#pragma unroll
        for (int lane = 0; lane < 8; lane++) {
            float x = lane < count ? values.lanes[lane] : 0.0f;
            // Only the last product sees what is not finite, since a zero part of the other operand would make it NaN.
            float rest = is_finite(x) ? x : 0.0f;
            // The largest numbers would round to infinity.
            high.lanes[lane] = convert<bfloat16>(fmin(fmax(rest, -0x1.fep127f), 0x1.fep127f));
            whole.lanes[lane] = is_finite(x) ? high.lanes[lane] : convert<bfloat16>(x);
            middle.lanes[lane] = convert<bfloat16>(rest -= widen(high.lanes[lane]));
            low.lanes[lane] = convert<bfloat16>(rest - widen(middle.lanes[lane]));
        }
        auto place = [&](Index product) -> Eight& {
            return *reinterpret_cast<Eight*>(out + row * pitch + column + product * gap);
        };
        place(side) = low, place(1 - side) = high, place(2) = middle;
        place(3 + side) = middle, place(4 - side) = high, place(5) = whole;
    }
}
