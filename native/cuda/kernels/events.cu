// Products with a random sparse matrix that is drawn again on every use. The draws must give the bits of the CPU's
// events/draws.rs, so each step is the same correctly rounded operation, and only `fma` is fused.

enum WeightLaw { CONSTANT, UNIFORM, NORMAL };

Word absorb(Word key, Word word) {
    Word x = key + (word + 1) * 0x9e3779b97f4a7c15ull;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ull;
    x = (x ^ x >> 27) * 0x94d049bb133111ebull;
    return x ^ x >> 31;
}

uint32 bits_of(Word stream, uint32 synapse, uint32 draw) {
    uint32 x = (synapse * 3 + draw) * 0x9e3779b9u + uint32(stream);
    x = (x ^ x >> 16) * 0x21f0aaadu ^ uint32(stream >> 32);
    return (x ^ x >> 15) * 0x735a2d97u;
}

float exponential(uint32 bits) {
    float u = fma(float(int(bits >> 1)), 0x1.fffffep-32f, 0x1p-32f);
    int exponent = (reinterpret<int>(1 - u) - 0x3f3504f3) >> 23;
    float power = reinterpret<float>((127 - exponent) << 23);
    float t = fma(-u, power, power - 1), square = t * t;
    float series = fma(-0.10008643f, square, fma(0.16168891f, t, -0.17263563f));
    series = fma(series, square, fma(0.19909042f, t, -0.24969494f));
    series = fma(series, square, fma(0.33334628f, t, -0.5000037f));
    return fma(float(exponent), -0.6931472f, -fma(square, series, t));
}

template <int LAW> float noise(Word stream, uint32 synapse) {
    if constexpr (LAW == CONSTANT) return 0;
    else if constexpr (LAW == UNIFORM) return float(int(bits_of(stream, synapse, 1) >> 8)) * 0x1p-24f;
    else {
        float angle = (float(int(bits_of(stream, synapse, 2)) >> 8) + 0.5f) * 0x1p-24f;
        float x = angle * angle, square = x * x;
        float series = fma(0.07765766f, square, fma(-0.5982913f, x, 2.5500774f));
        series = fma(series, square, fma(-5.1677103f, x, 3.1415927f));
        return sqrt(2 * exponential(bits_of(stream, synapse, 1))) * (angle * series);
    }
}

// A list has the number of lines, their length and the width of a segment. `stretch` turns an exponential draw into
// a gap.
template <int LAW> struct Matrix {
    Word key;
    Index lines, len, width, segments;
    float stretch;

    template <class Numbers> Matrix(Word seed, float gap, const Numbers& list)
        : key(absorb(0, seed)),
          lines(list.items[0]),
          len(list.items[1]),
          width(list.items[2]),
          segments(divide_up(len, width)),
          stretch(gap) {}

    // A warp draws 32 gaps at a time, and visits each synapse with its place in the line and its noise.
    template <class Visit> void walk(Index line, Index segment, Visit visit) const {
        const Word stream = absorb(absorb(key, line), segment);
        const int end = int(least(width, len - segment * width));
        const float longest = float(width + 1);
        int reached = -1;
        for (uint32 synapse = member<WARP>(); reached < end; synapse += WARP) {
            float step = fma(exponential(bits_of(stream, synapse, 0)), stretch, 1.0f);
            int place = reached + scan_warp(int(step < longest ? step : longest), fold::sum());
            if (place < end) visit(segment * width + place, noise<LAW>(stream, synapse));
            reached = shuffle(place, WARP - 1);
        }
    }
};

// With one weight for all, synapses are counted, and the caller multiplies.
template <int LAW, class T> T weight_of(T offset, T scale, float noise) {
    return LAW == CONSTANT ? T(1) : offset + scale * noise;
}

template <class T, class Element> T signal(Element x, Index events) {
    return events ? T(convert<bool>(x)) : convert<T>(x);
}

// For streams that belong to the inputs. A warp looks at 32 of them, and walks one segment of those that are active.
template <int LAW, class T, class Numbers, class In, class Offset, class Scale>
KERNEL spread(Index rows, Index events, T* sums, Word seed, float stretch, const Numbers& list, const In& in,
            const Offset& offset, const Scale& scale) {
    const Matrix<LAW> matrix(seed, stretch, list);
    const Index groups = divide_up(matrix.lines, WARP);
    FOR_EACH (item, rows * groups * matrix.segments, WARP) {
        Index row = item / matrix.segments / groups, first = item / matrix.segments % groups * WARP;
        Index own = first + member<WARP>();
        T x = own < matrix.lines ? signal<T>(in[row * matrix.lines + own], events) : T(0);
        for (uint32 active = __ballot_sync(~0u, x != 0); active; active &= active - 1) {
            int lane = __ffs(active) - 1;
            T value = shuffle(x, lane);
            matrix.walk(first + lane, item % matrix.segments, [&](Index place, float noise) {
                atomicAdd(sums + row * matrix.len + place, value * weight_of<LAW>(offset[0], scale[0], noise));
            });
        }
    }
}

// For streams that belong to the outputs.
template <int LAW, class T, class Numbers, class In, class Offset, class Scale>
KERNEL collect(Index rows, Index events, T* sums, Word seed, float stretch, const Numbers& list, const In& in,
             const Offset& offset, const Scale& scale) {
    const Matrix<LAW> matrix(seed, stretch, list);
    FOR_EACH (item, rows * matrix.lines, WARP) {
        T total = 0;
        for (Index segment = 0; segment < matrix.segments; segment++) {
            matrix.walk(item % matrix.lines, segment, [&](Index place, float noise) {
                T value = signal<T>(in[item / matrix.lines * matrix.len + place], events);
                if (value != 0) total += value * weight_of<LAW>(offset[0], scale[0], noise);
            });
        }
        total = sum_team<WARP>(total);
        if (member<WARP>() == 0) sums[item] = total;
    }
}

// Zero stays zero, whatever the weight.
template <class T, class Weight> KERNEL weigh(Index size, T* sums, const Weight& weight) {
    FOR_EACH (item, size, 1) {
        if (sums[item] != 0) sums[item] *= weight[0];
    }
}

template <int LAW, class Numbers> KERNEL write_noise(float* out, Word seed, float stretch, const Numbers& list) {
    const Matrix<LAW> matrix(seed, stretch, list);
    FOR_EACH (item, matrix.lines * matrix.segments, WARP) {
        Index line = item / matrix.segments;
        matrix.walk(line, item % matrix.segments, [&](Index place, float noise) {
            out[line * matrix.len + place] = weight_of<LAW>(0.0f, 1.0f, noise);
        });
    }
}
