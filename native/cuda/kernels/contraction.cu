// Products on tensor cores, of factors with any strides. A float32 is the sum of three bfloat16 PIECES. The right
// factor is laid out beforehand, and passes through shared memory. Each thread reads its part of the left one into
// registers.

// A block has TILE_ROWS rows, and goes through their depth in steps. Of each step and row, a thread reads two runs.
enum { TILE_ROWS = 16 * BLOCK / WARP };

template <class T> constexpr int RUN = 16 / sizeof(T);
template <class T> constexpr int STEP = 8 * RUN<T>;
template <class T> using Run = Pack<T, RUN<T>>;
template <class T> using Piece = Either<same<T, float>, bfloat16, T>;

// Gives `take` each piece of a run's pairs, as a word.
template <int PIECES, class T, class Take> __forceinline__ void split(const Run<T>& run, Take take) {
#pragma unroll
    for (int pair = 0; pair < RUN<T> / 2; pair++) {
        if constexpr (same<T, float>) {
            float first = run.lanes[2 * pair], second = run.lanes[2 * pair + 1];
#pragma unroll
            for (int piece = 0; piece < PIECES; piece++) {
                const uint32 word = word_of<bfloat16>(first, second);
                take(piece, pair, word);
                first -= reinterpret<float>(word << 16), second -= reinterpret<float>(word & 0xffff0000);
            }
        } else take(0, pair, reinterpret<Chunk>(run).lanes[pair]);
    }
}

// Writes the right factor as (batch, tiles, steps, pieces, chunks, width), with the depth in the order in which threads
// read it. `offsets` gets the places of the left factor's depth in that order, one for each `together` elements.
template <int PIECES, class Lines, class Depths, class LeftDepths>
KERNEL lay_out(Index batch, Index columns, Index depth, Index width, Index is_whole, Index together, Word* out,
             int32* offsets, const Lines& lines, const Depths& depths, const LeftDepths& left_depths) {
    using T = typename Lines::Element;
    constexpr int PAIRS = RUN<T> / 2;
    const Index steps = divide_up(depth, STEP<T>), tiles = divide_up(columns, width), warps = tiles * width / WARP;
    FOR_EACH (item, steps * STEP<T> / together, 1) {
        const Index own = item * together, run = own / RUN<T> % 8;
        const Index at = own / STEP<T> * STEP<T> + (run % 2 * 4 + run / 2) * RUN<T> + own % RUN<T>;
        offsets[item] = int32(left_depths.position(at < depth ? at : 0));
    }
    FOR_EACH (item, batch * warps * 2 * steps, WARP) {
        const Index half = item % (2 * steps), place = item / (2 * steps) * WARP + member<WARP>();
        const Index matrix = place / (tiles * width), column = place % (tiles * width);
        const T* line = lines.data + lines.position(matrix * columns + least(column, columns - 1));
        Chunk chunks[PIECES][PAIRS];
#pragma unroll
        for (int quarter = 0; quarter < 4; quarter++) {
            const Index first = (4 * half + quarter) * RUN<T>;
            Run<T> run = {};
            if (!is_whole) {
#pragma unroll
                for (int lane = 0; lane < RUN<T>; lane++) {
                    if (first + lane < depth) run.lanes[lane] = line[depths.position(first + lane)];
                }
            } else if (first < depth) run = *reinterpret_cast<const Run<T>*>(line + depths.position(first));
            split<PIECES, T>(run, [&](int piece, int pair, uint32 word) { chunks[piece][pair].lanes[quarter] = word; });
        }
        Chunk* step = reinterpret_cast<Chunk*>(out) + (place / width * steps + half / 2) * PIECES * 2 * PAIRS * width;
#pragma unroll
        for (int each = 0; each < PIECES * PAIRS; each++) {
            const int piece = each / PAIRS, pair = each % PAIRS;
            step[((2 * piece + half % 2) * PAIRS + pair) * width + place % width] = chunks[piece][pair];
        }
    }
}

// Adds the product of two rows of each thread with WIDTH columns to `sums`, which lie as `multiply_add` has them.
template <int WIDTH, int PIECES, bool IS_WHOLE, class T, class Right>
__forceinline__ void sum_steps(float (&sums)[WIDTH / 8][4], const T* const (&rows)[2], const int32* offsets,
                               Right& right, Index steps) {
    constexpr int CHUNKS = RUN<T>;
    using Offsets = Pack<int32, IS_WHOLE ? 2 : 2 * RUN<T>>;
    auto offsets_of = [&](Index step) {
        return reinterpret_cast<const Offsets*>(offsets)[least(step, steps - 1) * 4 + threadIdx.x % 4];
    };
    Offsets next = offsets_of(0);
    Run<T> runs[2][2];
    auto fetch = [&](Index step) {
#pragma unroll
        for (int each = 0; each < 4; each++) {
            const int row = each / 2, half = each % 2;
            if constexpr (IS_WHOLE) runs[row][half] = *reinterpret_cast<const Run<T>*>(rows[row] + next.lanes[half]);
            else {
#pragma unroll
                for (int lane = 0; lane < RUN<T>; lane++)
                    runs[row][half].lanes[lane] = rows[row][next.lanes[half * RUN<T> + lane]];
            }
        }
        next = offsets_of(step + 1);
    };
    fetch(0);

    // The halves of a block meet at different points of a step, so that one multiplies while the other prepares.
    const bool is_late = threadIdx.x >= BLOCK / 2;
    if (is_late) right.advance();
    for (Index step = 0; step < steps; step++) {
        uint32 left[PIECES][CHUNKS / 2][4];
#pragma unroll
        for (int each = 0; each < 4; each++) {
            split<PIECES, T>(runs[each / 2][each % 2], [&](int piece, int pair, uint32 word) {
                const int chunk = each % 2 * CHUNKS / 2 + pair;
                left[piece][chunk / 2][chunk % 2 * 2 + each / 2] = word;
            });
        }
        fetch(step + 1);
        if (!is_late) right.advance();

        // Tensor cores cut sums off where others round them. So float32's stay short, and start with the small terms.
        float brief[WIDTH / 8][4];
        float (&running)[WIDTH / 8][4] = PIECES > 1 ? brief : sums;
        const Chunk* stage = right.take();
        if constexpr (PIECES > 1) begin_products(left);
        else begin_products(left, sums);
#pragma unroll
        for (int rank = PIECES - 1; rank >= 0; rank--) {
#pragma unroll
            for (int term = 0; term < (rank + 1) * CHUNKS / 2; term++) {
                const int piece = term / (CHUNKS / 2), at = term % (CHUNKS / 2);
                const Chunk* chunks = stage + ((rank - piece) * CHUNKS + 2 * at) * WIDTH;
                const bool adds = PIECES == 1 || rank < PIECES - 1 || term > 0;
                multiply_wide<same<Piece<T>, bfloat16>>(running, left[piece][at], chunks, adds);
            }
        }
        end_products(running);
        if (is_late) right.advance();
        if constexpr (PIECES > 1) {
#pragma unroll
            for (int each = 0; each < WIDTH / 2; each++) sums[each / 4][each % 4] += brief[each / 4][each % 4];
        }
    }
    if (!is_late) right.advance();
}

// The first input of a chain, and its output.
struct Sum {
    float value;

    template <int N> Pack<float, N> read(Index, int) const { return {{value}}; }
    void write(Index, int, Pack<float, 1> pack) { value = pack.lanes[0]; }
};

template <class... Lines> __forceinline__ float finished(float value, Index column, Lines... operands) {
    Sum sum{value};
    chain(column, 1, sum, operands..., sum);
    return sum.value;
}

// Neighbouring blocks share both factors if tiles go down so many rows at a time.
enum { BAND = 8 };

// Writes (parts, batch, rows, columns), where each part of the depth has `part_steps` steps. The chain has the sums,
// and then the operands, which have the output's shape.
template <int WIDTH, int PIECES, bool IS_WHOLE, class Lines, class Depths, class RightLines, class RightDepths,
          class Out, class... Operands>
KERNEL contract(Index batch, Index rows, Index columns, Index depth, Index part_steps, const Word* laid_out,
              const int32* offsets, const Lines& lines, const Depths& depths, const RightLines& right_lines,
              const RightDepths& right_depths, const Out& out, const Operands&... operands) {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
    using T = typename Lines::Element;
    using Result = typename Out::Element;
    const Index steps = divide_up(depth, STEP<T>), down = divide_up(rows, TILE_ROWS),
                across = divide_up(columns, WIDTH);
    constexpr int STAGE = PIECES * RUN<T> * WIDTH;
    Conveyor<STAGE> conveyor;
    FOR_EACH (item, divide_up(steps, part_steps) * batch * down * across, BLOCK) {
        const Index whole = quotient(item, down * across), tile = item - whole * down * across;
        const Index part = quotient(whole, batch), matrix = whole - part * batch, first_step = part * part_steps;
        const Index top = quotient(tile, BAND * across) * BAND, height = least(BAND, down - top);
        const Index panel = quotient(tile - top * across, height), lower = tile - top * across - panel * height;
        const Index row = (top + lower) * TILE_ROWS + threadIdx.x / WARP * 16 + member<WARP>() / 4;
        const Index column = panel * WIDTH + member<4>() * 2;
        auto left_line = [&](Index row) { return lines.data + lines.position(matrix * rows + least(row, rows - 1)); };
        const T* const own_rows[2] = {left_line(row), left_line(row + 8)};
        float sums[WIDTH / 8][4] = {};
        const Index own_steps = least(part_steps, steps - first_step);
        conveyor.start(
            reinterpret_cast<const Chunk*>(laid_out) + ((matrix * across + panel) * steps + first_step) * STAGE,
            own_steps);
        sum_steps<WIDTH, PIECES, IS_WHOLE>(sums, own_rows, offsets + first_step * (IS_WHOLE ? 8 : STEP<T>), conveyor,
                                           own_steps);

        Word doubtful = 0;
        auto start_of = [&](int side) { return (whole * rows + least(row + 8 * side, rows - 1)) * columns; };
        auto column_of = [&](int each) { return column + each / 2 * 8 + each % 2; };
        // All are finished before any is stored, so that reads need not wait for writes.
#pragma unroll
        for (int side = 0; side < 2; side++) {
            [&](auto... own) {
#pragma unroll
                for (int each = 0; each < WIDTH / 4; each++) {
                    float& sum = sums[each / 2][2 * side + each % 2];
                    if (!is_finite(sum)) doubtful |= Word(1) << (2 * each + side);
                    sum = finished(sum, least(column_of(each), columns - 1), own...);
                }
            }(operands.line(start_of(side))...);
        }
#pragma unroll
        for (int side = 0; side < 2; side++) {
            if (row + 8 * side >= rows) continue;
            Result* line = out.data + out.position(start_of(side));
            const Index stride = out.strides[0];
            const bool takes_pairs = stride == 1 && columns % 2 == 0 && Word(line) % (2 * sizeof(Result)) == 0;
#pragma unroll
            for (int each = 0; each < WIDTH / 8; each++) {
                const Index at = column + 8 * each;
                const Pack<Result, 2> two = {
                    {convert<Result>(sums[each][2 * side]), convert<Result>(sums[each][2 * side + 1])}};
                if (takes_pairs) {
                    if (at < columns) *reinterpret_cast<Pack<Result, 2>*>(line + at) = two;
                } else {
                    if (at < columns) line[at * stride] = two.lanes[0];
                    if (at + 1 < columns) line[(at + 1) * stride] = two.lanes[1];
                }
            }
        }

        // An infinity has no pieces, and spoils the zeros that pad the depth. So such sums are taken again plainly.
#pragma unroll 1
        for (int bit = 0; doubtful != 0; bit++, doubtful >>= 1) {
            const Index side = bit % 2, own = column_of(bit / 2),
                        end = least(depth, (first_step + part_steps) * STEP<T>);
            if (doubtful % 2 == 0 || row + 8 * side >= rows || own >= columns) continue;
            const T* left = left_line(row + 8 * side);
            const T* right = right_lines.data + right_lines.position(matrix * columns + own);
            float sum = 0;
#pragma unroll 1
            for (Index at = first_step * STEP<T>; at < end && sum == sum; at++)
                sum = fma(widen(left[depths.position(at)]), widen(right[right_depths.position(at)]), sum);
            out.store(start_of(side) + own, convert<Result>(finished(sum, own, operands.line(start_of(side))...)));
        }
    }
#endif
}
