// Arguments, as launch.rs packs them: every field is 64 bits wide.

template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
    T lanes[N];
};

struct Field {
    int64 bits;

    operator Index() const { return Index(bits); }
};

// Dividing is quicker without a sign.
inline Index quotient(Index a, Index b) { return Index(Either<sizeof(Index) == 4, uint32, uint64>(a) / b); }

// Elements that are evenly spaced, or all the same.
template <class T> struct Line {
    const T* data;
    Index stride;
    T value;

    T operator[](Index at) const { return data ? data[at * stride] : value; }
    template <int N> Pack<T, N> read(Index at, int) const { return {{(*this)[at]}}; }
};

template <int N, class T> bool is_vector(const T* first) { return Word(first) % alignof(Pack<T, N>) == 0; }

// Lanes past `count` repeat the first.
template <int N, class T> Pack<T, N> read_pack(const T* first, Index stride, int count) {
    if (stride == 1 && count == N && is_vector<N>(first)) return *reinterpret_cast<const Pack<T, N>*>(first);
    Pack<T, N> pack;
#pragma unroll
    for (int lane = 0; lane < N; lane++) pack.lanes[lane] = first[lane < count ? lane * stride : 0];
    return pack;
}

template <int N, class T> void write_pack(T* first, Index stride, int count, Pack<T, N> pack) {
    if (stride == 1 && count == N && is_vector<N>(first)) {
        *reinterpret_cast<Pack<T, N>*>(first) = pack;
        return;
    }
#pragma unroll
    for (int lane = 0; lane < N; lane++) {
        if (lane < count) first[lane * stride] = pack.lanes[lane];
    }
}

template <int N, class T> Pack<T, N> repeated(Word value) {
    Pack<T, N> pack;
#pragma unroll
    for (int lane = 0; lane < N; lane++) pack.lanes[lane] = reinterpret<T>(value);
    return pack;
}

// Strided elements, by row-major index. The innermost axis is first.
template <class T, int AXES> struct Array {
    using Element = T;

    // Null if every element is `value`.
    T* data;
    Word value;
    Field rank;
    Field shape[AXES];
    Field strides[AXES];
    // 2⁶⁴ over each size, rounded up, which divides exactly below 2³².
    Word inverses[AXES];

    Index over(Index index, int axis) const {
        return sizeof(Index) == 4 ? Index(__umul64hi(uint32(index), inverses[axis])) : quotient(index, shape[axis]);
    }

    Index position(Index index) const {
        Index found = 0;
#pragma unroll 1
        for (int axis = 0; axis < rank - 1; axis++) {
            Index outer = over(index, axis);
            found += (index - outer * shape[axis]) * strides[axis];
            index = outer;
        }
        return found + index * strides[rank - 1];
    }

    T load(Index at) const { return data ? data[at] : reinterpret<T>(value); }
    T operator[](Index index) const { return data ? data[position(index)] : reinterpret<T>(value); }
    void store(Index index, T element) const { data[position(index)] = element; }

    // From the first element of a row.
    Line<T> line(Index index) const {
        return {data ? data + position(index) : nullptr, strides[0], reinterpret<T>(value)};
    }

    bool is_in_one_row(Index index, int count) const {
        return rank == 1 || index + count <= (over(index, 0) + 1) * shape[0];
    }

    template <int N> Pack<T, N> read(Index index, int count) const {
        if (!data) return repeated<N, T>(value);
        if (is_in_one_row(index, count)) return read_pack<N>(data + position(index), strides[0], count);
        Pack<T, N> pack;
#pragma unroll
        for (int lane = 0; lane < N; lane++) pack.lanes[lane] = data[position(index + (lane < count ? lane : 0))];
        return pack;
    }

    template <int N> void write(Index index, int count, Pack<T, N> pack) const {
        if (is_in_one_row(index, count)) return write_pack(data + position(index), strides[0], count, pack);
#pragma unroll
        for (int lane = 0; lane < N; lane++) {
            if (lane < count) store(index + lane, pack.lanes[lane]);
        }
    }
};

// As an Array, for dense elements. Its kernels are shorter, and so are their arguments.
template <class T> struct Dense {
    T* data;
    Word value;

    template <int N> Pack<T, N> read(Index index, int count) const {
        return data ? read_pack<N>(data + index, 1, count) : repeated<N, T>(value);
    }

    template <int N> void write(Index index, int count, Pack<T, N> pack) const {
        write_pack(data + index, 1, count, pack);
    }
};

template <int CAPACITY> struct List {
    Field count;
    Field items[CAPACITY];
};

inline Index least(Index a, Index b) { return a < b ? a : b; }
inline Index divide_up(Index a, Index b) { return quotient(a + b - 1, b); }
