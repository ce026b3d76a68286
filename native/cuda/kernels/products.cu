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
