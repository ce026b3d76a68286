// Elements as unsigned keys that sort as they do, with their positions.

enum Order { RISING, FALLING, RISING_FROM_NAN };

template <class Key> struct alignas(2 * sizeof(Key)) Entry {
    Key key, position;
};

using NarrowEntry = Entry<uint32>;
using WideEntry = Entry<uint64>;

// NaN is the largest value, and both zeros are equal.
template <class Key, class T> Key key_of(T element, Index order) {
    using W = Wide<T>;
    using Signed = Either<sizeof(Key) == 4, int32, int64>;
    constexpr int TOP = 8 * sizeof(Key) - 1;
    const W x = widen(element);
    Key key;
    if constexpr (is_float<W>) {
        const Signed bits = reinterpret<Either<sizeof(W) == 4, int32, int64>>(x + W(0));
        key = x == x ? Key(bits ^ (bits >> TOP | lowest<Signed>())) : order == RISING_FROM_NAN ? Key(0) : ~Key(0);
    } else key = Key(x) ^ Key(is_signed<W>) << TOP;
    return order == FALLING ? ~key : key;
}

namespace fold {

template <Order ORDER> struct first {
    template <class T> static T identity() { return {~decltype(T::key)(0), ~decltype(T::key)(0)}; }

    template <class T, class Value> static T entry(Value value, Index position) {
        return {key_of<decltype(T::key)>(value, ORDER), decltype(T::key)(position)};
    }

    template <class T> T operator()(T a, T b) const {
        return b.key < a.key || (b.key == a.key && b.position < a.position) ? b : a;
    }
};

using argMax = first<FALLING>;
using argMin = first<RISING_FROM_NAN>;

}  // namespace fold

template <class T> constexpr bool is_entry = same<T, NarrowEntry> || same<T, WideEntry>;
