// Arguments, as launch.rs packs them: every field is 64 bits wide.

template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
    T lanes[N];
};

// Strided elements, by row-major index. The innermost axis is first.
template <class T, int AXES> struct Array {
    using Element = T;

    // Null if every element is `value`.
    T* data;
    Word value;
    Long rank;
    Long shape[AXES];
    Long strides[AXES];

    Long position(Long index) const {
        Long found = 0;
#pragma unroll 1
        for (int axis = 0; axis < rank - 1; axis++) {
            Long outer = index / shape[axis];
            found += (index - outer * shape[axis]) * strides[axis];
            index = outer;
        }
        return found + index * strides[rank - 1];
    }

    T load(Long at) const { return data ? data[at] : reinterpret<T>(value); }
    T operator[](Long index) const { return data ? data[position(index)] : reinterpret<T>(value); }
    void store(Long index, T element) const { data[position(index)] = element; }

    // Null unless N elements from an index can move as one vector.
    template <int N> Pack<T, N>* vector(Long index, int count) const {
        if (!data || count < N || strides[0] != 1 || (rank > 1 && index % shape[0] + N > shape[0])) return nullptr;
        T* first = data + position(index);
        return Word(first) % alignof(Pack<T, N>) ? nullptr : reinterpret_cast<Pack<T, N>*>(first);
    }

    // Lanes past `count` repeat the first.
    template <int N> Pack<T, N> read(Long index, int count) const {
        if (const Pack<T, N>* whole = vector<N>(index, count)) return *whole;
        Pack<T, N> pack;
#pragma unroll
        for (int lane = 0; lane < N; lane++) pack.lanes[lane] = (*this)[index + (lane < count ? lane : 0)];
        return pack;
    }

    template <int N> void write(Long index, int count, Pack<T, N> pack) const {
        if (Pack<T, N>* whole = vector<N>(index, count)) {
            *whole = pack;
            return;
        }
#pragma unroll
        for (int lane = 0; lane < N; lane++) {
            if (lane < count) store(index + lane, pack.lanes[lane]);
        }
    }
};

template <int CAPACITY> struct List {
    Long count;
    Long items[CAPACITY];
};

Long least(Long a, Long b) { return a < b ? a : b; }
Long divide_up(Long a, Long b) { return (a + b - 1) / b; }
