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
};

// Lanes past `count` repeat the first.
template <int N, class T, class From> Pack<T, N> read_pack(const From& from, Index index, int count) {
    if (const Pack<T, N>* whole = from.template vector<N>(index, count)) return *whole;
    Pack<T, N> pack;
#pragma unroll
    for (int lane = 0; lane < N; lane++) pack.lanes[lane] = from[index + (lane < count ? lane : 0)];
    return pack;
}

template <int N, class T, class To> void write_pack(const To& to, Index index, int count, Pack<T, N> pack) {
    if (Pack<T, N>* whole = to.template vector<N>(index, count)) {
        *whole = pack;
        return;
    }
#pragma unroll
    for (int lane = 0; lane < N; lane++) {
        if (lane < count) to.store(index + lane, pack.lanes[lane]);
    }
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

    Index position(Index index) const {
        Index found = 0;
#pragma unroll 1
        for (int axis = 0; axis < rank - 1; axis++) {
            Index outer = quotient(index, shape[axis]);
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

    // Null unless N elements from an index can move as one vector.
    template <int N> Pack<T, N>* vector(Index index, int count) const {
        if (!data || count < N || strides[0] != 1 ||
            (rank > 1 && index + N > (quotient(index, shape[0]) + 1) * shape[0]))
            return nullptr;
        T* first = data + position(index);
        return Word(first) % alignof(Pack<T, N>) ? nullptr : reinterpret_cast<Pack<T, N>*>(first);
    }

    template <int N> Pack<T, N> read(Index index, int count) const { return read_pack<N, T>(*this, index, count); }
    template <int N> void write(Index index, int count, Pack<T, N> pack) const {
        write_pack(*this, index, count, pack);
    }
};

// As an Array, for dense elements. Its kernels are shorter, and so are their arguments.
template <class T> struct Dense {
    T* data;
    Word value;

    template <int N> Pack<T, N>* vector(Index index, int count) const {
        return data && count == N && Word(data + index) % alignof(Pack<T, N>) == 0
                   ? reinterpret_cast<Pack<T, N>*>(data + index)
                   : nullptr;
    }

    T operator[](Index index) const { return data ? data[index] : reinterpret<T>(value); }
    void store(Index index, T element) const { data[index] = element; }
    template <int N> Pack<T, N> read(Index index, int count) const { return read_pack<N, T>(*this, index, count); }
    template <int N> void write(Index index, int count, Pack<T, N> pack) const {
        write_pack(*this, index, count, pack);
    }
};

template <int CAPACITY> struct List {
    Field count;
    Field items[CAPACITY];
};

inline Index least(Index a, Index b) { return a < b ? a : b; }
inline Index divide_up(Index a, Index b) { return quotient(a + b - 1, b); }
