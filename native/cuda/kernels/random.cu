// The CPU's counter-based numbers: an element depends only on its key and its index.

enum Law { UNIFORM, NORMAL, BELOW, AT_LEAST };

struct Pair {
    Word low, high;
};

// Philox4x32-10.
Pair mix(Word key, Word low, Word high) {
    uint32 a = uint32(low), b = uint32(low >> 32), c = uint32(high), d = uint32(high >> 32);
    uint32 key_low = uint32(key), key_high = uint32(key >> 32);
#pragma unroll
    for (int round = 0; round < 10; round++, key_low += 0x9e3779b9u, key_high += 0xbb67ae85u) {
        Word first = 0xd2511f53ull * a, second = 0xcd9e8d57ull * c;
        a = uint32(second >> 32) ^ b ^ key_low, b = uint32(second);
        c = uint32(first >> 32) ^ d ^ key_high, d = uint32(first);
    }
    return {Word(b) << 32 | a, Word(d) << 32 | c};
}

// From 0 up to 1.
template <class T> T unit(Word word) {
    constexpr int BITS = sizeof(T) == 4 ? 24 : 53;
    return T(word >> (64 - BITS)) / T(1ull << BITS);
}

// By Box and Muller's rule. Float32 takes its differences as integers, which keeps their small values exact.
template <class T> T normal(Pair bits) {
    if constexpr (same<T, double>)
        return sqrt(-2 * log(1 - unit<T>(bits.low))) * cos(6.283185307179586 * unit<T>(bits.high));
    else {
        Word below = bits.low >> 11, half_turns = bits.high >> 63 ? -bits.high : bits.high;
        T logarithm = below >> 52 ? log(T((1ull << 53) - below) * 0x1p-53f) : log1p(T(below) * -0x1p-53f);
        return sqrt(-2 * logarithm) * sinpi(T(int64((1ull << 62) - half_turns)) * 0x1p-63f);
    }
}

// A thread has this many neighbours of one key.
enum { RUN = 8 };

template <int LAW, class T> __forceinline__ T drawn(Pair bits, int lane, Word bound) {
    if constexpr (LAW == UNIFORM) return unit<T>(bits.low);
    else if constexpr (LAW == NORMAL) return normal<T>(bits);
    else if constexpr (LAW == AT_LEAST) return uint32((lane & 2 ? bits.high : bits.low) >> lane % 2 * 32) >= bound;
    else {
        // The top 64 bits of all 128 times the bound.
        Word middle = bits.high * bound, carry = middle + __umul64hi(bits.low, bound) < middle;
        return T(__umul64hi(bits.high, bound) + carry);
    }
}

template <int LAW, class T, class Keys>
KERNEL draw(Index key_count, Index per_key, Word bound, T* out, const Keys& keys) {
    constexpr int SHARING = LAW == AT_LEAST ? 4 : 1;
    const Index runs = divide_up(per_key, RUN);
    FOR_EACH (item, key_count * runs, 1) {
        const Index key = quotient(item, runs), first = (item - key * runs) * RUN;
        const Word stream = mix(keys[2 * key], keys[2 * key + 1], 0).low;
        Pack<T, RUN> pack;
#pragma unroll
        for (int lane = 0; lane < RUN; lane++)
            pack.lanes[lane] = drawn<LAW, T>(mix(stream, first / SHARING + lane / SHARING, 1), lane, bound);
        write_pack(out + key * per_key + first, 1, int(least(RUN, per_key - first)), pack);
    }
}
