// Windows that slide over planes, for convolution and pooling. Places, taps and positions are row-major indices.

// A list has the sizes of a plane, of its places and of a window, a bound, and then the fields of each axis, innermost
// first.
enum { FIELDS = 6 };

struct Axis {
    Index len, places, size, stride, dilation, before;

    template <class Numbers> Axis(const Numbers& list, int number) {
        const Field* next = list.items + 4 + number * FIELDS;
        len = *next++, places = *next++, size = *next++, stride = *next++, dilation = *next++, before = *next++;
    }

    // What a tap joins to a place, or with BACK to a position. It is negative if there is none.
    template <bool BACK> Index source(Index at, Index tap) const {
        Index found = BACK ? at + before - tap * dilation : at * stride + tap * dilation - before;
        if (BACK && stride > 1 && found >= 0) {
            const Index whole = quotient(found, stride);
            found = whole * stride == found ? whole : -1;
        }
        return found < (BACK ? places : len) ? found : -1;
    }

    // Visits each tap that has a source, with that.
    template <bool BACK, class Visit> __forceinline__ void each_tap(Index at, Visit visit) const {
        // Most taps of a strided window miss a position, and each would take a division.
        if (BACK && dilation == 1) {
            if (at + before < 0) return;
            Index place = least(quotient(at + before, stride), places - 1);
            for (Index tap = at + before - place * stride; place >= 0 && tap < size; place--, tap += stride)
                visit(tap, place);
            return;
        }
        for (Index tap = 0; tap < size; tap++) {
            if (Index found = source<BACK>(at, tap); found >= 0) visit(tap, found);
        }
    }
};

template <class Numbers> struct Windows {
    const Numbers& list;
    Index plane, places, taps;

    Windows(const Numbers& given) : list(given), plane(given.items[0]), places(given.items[1]), taps(given.items[2]) {}

    // The position that a tap reads at a place, or with BACK the place at which it reads a position. It is -1 if none.
    template <bool BACK> Index source(Index at, Index tap) const {
        Index found = 0, pitch = 1;
        for (int number = 0; 4 + number * FIELDS < list.count; number++) {
            const Axis axis(list, number);
            const Index given = BACK ? axis.len : axis.places, own = axis.source<BACK>(at % given, tap % axis.size);
            if (own < 0) return -1;
            found += own * pitch, pitch *= BACK ? axis.places : axis.len, at /= given, tap /= axis.size;
        }
        return found;
    }

    // Visits each tap that joins a place to a position, or with BACK the reverse. Two axes need no division for a tap.
    template <bool BACK, class Visit> __forceinline__ void each_tap(Index at, Visit visit) const {
        if (list.count != 4 + 2 * FIELDS) {
            for (Index tap = 0; tap < taps; tap++) {
                if (Index found = source<BACK>(at, tap); found >= 0) visit(tap, found);
            }
            return;
        }
        const Axis x(list, 0), y(list, 1);
        const Index width = BACK ? x.len : x.places, row = quotient(at, width), column = at - row * width;
        y.each_tap<BACK>(row, [&](Index down, Index line) {
            x.each_tap<BACK>(column, [&](Index across, Index found) {
                visit(down * x.size + across, line * (BACK ? x.places : x.len) + found);
            });
        });
    }
};

// A thread serves so many channels with one position, which takes several divisions to find.
enum { CHANNELS = 8 };

// From (batch, channels, plane) to (channels, taps, batch, places).
template <class T, class Numbers, class In>
KERNEL unfold(Index batch, Index channels, T* out, const Numbers& list, const In& in) {
    const Windows<Numbers> windows(list);
    const Index of_channel = windows.taps * batch * windows.places;
    FOR_EACH (item, divide_up(channels, CHANNELS) * of_channel, 1) {
        Index first = quotient(item, of_channel) * CHANNELS, within = item - first / CHANNELS * of_channel;
        Index line = quotient(within, windows.places), tap = quotient(line, batch), example = line - tap * batch;
        Index at = windows.template source<false>(within - line * windows.places, tap);
        T values[CHANNELS];
#pragma unroll
        for (int each = 0; each < CHANNELS; each++) {
            bool is_inside = at >= 0 && first + each < channels;
            values[each] = is_inside ? in[(example * channels + first + each) * windows.plane + at] : convert<T>(0);
        }
#pragma unroll
        for (int each = 0; each < CHANNELS; each++) {
            if (first + each < channels) out[(first + each) * of_channel + within] = values[each];
        }
    }
}

// The way back, which adds up the values of each position.
template <class T, class Numbers>
KERNEL refold(Index batch, Index channels, T* out, const Numbers& list, const Wide<T>* columns) {
    const Windows<Numbers> windows(list);
    const Index runs = divide_up(channels, CHANNELS), of_channel = windows.taps * batch * windows.places;
    FOR_EACH (item, batch * runs * windows.plane, 1) {
        Index at = item % windows.plane, first = item / windows.plane % runs * CHANNELS,
              example = item / windows.plane / runs;
        Wide<T> totals[CHANNELS] = {};
        windows.template each_tap<true>(at, [&](Index tap, Index place) {
            const Index within = (tap * batch + example) * windows.places + place;
#pragma unroll
            for (int each = 0; each < CHANNELS; each++) {
                if (first + each < channels) totals[each] += columns[(first + each) * of_channel + within];
            }
        });
#pragma unroll
        for (int each = 0; each < CHANNELS; each++) {
            if (first + each < channels)
                out[(example * channels + first + each) * windows.plane + at] = convert<T>(totals[each]);
        }
    }
}

template <class Fold, class T, class Numbers, class In>
KERNEL pool(Index size, Wide<T> share, T* out, const Numbers& list, const In& in) {
    const Windows<Numbers> windows(list);
    FOR_EACH (item, size, 1) {
        Wide<T> total = Fold::template identity<Wide<T>>();
        const Index first = item / windows.places * windows.plane;
        windows.template each_tap<false>(
            item % windows.places, [&](Index, Index at) { total = Fold()(total, widen(in[first + at]) * share); });
        out[item] = convert<T>(total);
    }
}

template <class T> bool is_largest(T value, T maximum) {
    return widen(value) == widen(maximum) || op::isNaN(widen(value));
}

// Divides each window's cotangent by the number of its maxima.
template <class W, class Numbers, class Cotangent, class In, class Maxima>
KERNEL share_among_maxima(Index size, W* out, const Numbers& list, const Cotangent& cotangent, const In& in,
                        const Maxima& maxima) {
    const Windows<Numbers> windows(list);
    FOR_EACH (item, size, 1) {
        W count = 0;
        const Index first = item / windows.places * windows.plane;
        windows.template each_tap<false>(item % windows.places,
                                         [&](Index, Index at) { count += is_largest(in[first + at], maxima[item]); });
        out[item] = convert<W>(cotangent[item]) / count;
    }
}

// Gives each position the shares of the windows whose maximum it is. With equal inputs and maxima, that is all.
template <class T, class Numbers, class Shares, class In, class Maxima>
KERNEL unpool(Index size, Wide<T> share, T* out, const Numbers& list, const Shares& shares, const In& in,
            const Maxima& maxima) {
    const Windows<Numbers> windows(list);
    FOR_EACH (item, size, 1) {
        Wide<T> total = 0;
        const Index first = item / windows.plane * windows.places;
        const auto own = in[item];
        windows.template each_tap<true>(item % windows.plane, [&](Index, Index place) {
            if (is_largest(own, maxima[first + place])) total += convert<Wide<T>>(shares[first + place]) * share;
        });
        out[item] = convert<T>(total);
    }
}
