// Fourier transforms by Stockham's method, which needs no reordering. `sign` is -1, or 1 for the inverse.

// A pass has a radix of at most LONGEST. A block takes as many of its butterflies as fit into POINTS.
enum { LONGEST = 1024, POINTS = 2064 };

// Of `part` out of `whole` turns.
template <class T> complex64 phase(T part, T whole, float sign) {
    const float half_turns = 2 * float(part > whole - part ? part - whole : part) / float(whole);
    return {cospi(half_turns), sign * sinpi(half_turns)};
}

// Exact for numbers up to POINTS, and quicker than dividing integers.
struct Divisor {
    float inverse;

    Divisor(int size) : inverse(1.0f / size) {}
    int into(int number) const { return int((number + 0.5f) * inverse); }
};

// Joins `radix` transforms of `done` points into one, in each row. Each butterfly is a transform of its own in shared
// memory, whose steps have the bytes of `factors` as their radices.
template <class In> KERNEL fourier_pass(Index rows, Index len, Index done, Index radix, Word factors, float sign,
                                     float scale, complex64* out, const In& in) {
    __shared__ complex64 points[2][POINTS], phases[LONGEST];
    // An odd pitch spreads the butterflies over the banks.
    const int size = int(radix), pitch = size | 1, together = POINTS / pitch;
    const Index of_row = len / radix, all = rows * of_row;
    for (int at = threadIdx.x; at < size; at += BLOCK) phases[at] = phase(at, size, sign);
    FOR_EACH (item, divide_up(all, together), BLOCK) {
        const int count = int(least(together, all - item * together));
        // Neighbouring threads go along a butterfly or across them, as memory does.
        auto each_point = [&](bool is_along, auto visit) {
            const int width = is_along ? size : count;
            const Divisor divisor(width);
            for (int slot = threadIdx.x; slot < count * size; slot += BLOCK) {
                const int major = divisor.into(slot), minor = slot - major * width;
                visit(is_along ? major : minor, is_along ? minor : major);
            }
        };
        each_point(of_row == 1, [&](int own, int point) {
            const Index butterfly = item * together + own, row = quotient(butterfly, of_row);
            const Index at = butterfly - row * of_row;
            const complex64 value = convert<complex64>(in[row * len + at + point * of_row]);
            points[0][own * pitch + point] =
                done == 1 ? value : op::mul(value, phase<Index>(point * (at % done), done * radix, sign));
        });
        __syncthreads();
        int side = 0, joined = 1;
        for (Word rest = factors; rest != 0; rest >>= 8, side ^= 1) {
            const int factor = int(rest & 255), wider = joined * factor, apart = size / factor, pace = size / wider;
            const Divisor by_joined(joined), by_wider(wider);
            each_point(true, [&](int own, int point) {
                const int group = by_wider.into(point), within = point - group * wider, step = within * pace;
                const complex64* terms =
                    points[side] + own * pitch + (group - by_joined.into(within)) * joined + within;
                complex64 sum = terms[0];
                for (int term = 1, turn = step; term < factor;
                     term++, turn += turn + step < size ? step : step - size) {
                    const complex64 value = terms[term * apart], by = phases[turn];
                    sum = {fma(value.re, by.re, fma(-value.im, by.im, sum.re)),
                           fma(value.re, by.im, fma(value.im, by.re, sum.im))};
                }
                points[side ^ 1][own * pitch + point] = sum;
            });
            joined = wider;
            __syncthreads();
        }
        each_point(done == 1, [&](int own, int point) {
            const Index butterfly = item * together + own, group = quotient(butterfly, done);
            const complex64 value = points[side][own * pitch + point];
            out[butterfly + (group * (radix - 1) + point) * done] = {value.re * scale, value.im * scale};
        });
        __syncthreads();
    }
}

// Bluestein's chirp for a length, around a circle of `size` points.
KERNEL chirp(Index size, Index len, float sign, complex64* out) {
    FOR_EACH (item, size, 1) {
        const int64 distance = item < len ? item : size - item, whole = 2 * int64(len);
        out[item] = distance < len ? phase(distance * distance % whole, whole, sign) : complex64{};
    }
}
