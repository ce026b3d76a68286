// Rows that a team passes over several times.

// The sum of `term` over 0..len. A long sum goes by blocks into a total, which keeps its error small.
template <int TEAM, class T, class Term> T sum_over(Index len, Term term) {
    auto block = [&](Index start) {
        T part = 0;
#pragma unroll 4
        for (Index at = start; at < least(len, start + 64 * TEAM); at += TEAM) part += term(at);
        return part;
    };
    T own = 0, lost = 0;
    for (Index start = member<TEAM>(); start < len; start += 64 * TEAM) {
        T part = block(start) - lost, sum = own + part;
        lost = is_finite(sum) ? (sum - own) - part : T(0), own = sum;
    }
    return sum_team<TEAM>(own);
}

// Values that each pass reads again, from a function of an index.
template <int TEAM, class W, class Values> struct Reread {
    Index len;
    Values at;

    // Of what `term` makes of each value, and of those at its index in other lines.
    template <class Term, class... Lines> W sum(Term term, Lines... lines) const {
        return sum_over<TEAM, W>(len, [&](Index index) { return term(at(index), convert<W>(lines[index])...); });
    }

    W largest() const {
        W top = lowest<W>();
#pragma unroll 4
        for (Index index = member<TEAM>(); index < len; index += TEAM) top = op::maximum(top, at(index));
        return fold_team<TEAM>(top, fold::max());
    }

    // Fills a dense row with what `change` makes of each value, and of those at its index in other lines.
    template <class Out, class Change, class... Lines> void write(Out* out, Change change, Lines... lines) const {
#pragma unroll 4
        for (Index index = member<TEAM>(); index < len; index += TEAM)
            out[index] = convert<Out>(change(at(index), convert<W>(lines[index])...));
    }
};

// The same for values that stay in registers, PACKS runs of four in each member. Every line must be a constant, or
// dense, aligned and a whole number of runs.
template <int TEAM, int PACKS, class W> struct Held {
    Index len;
    Pack<W, 4> runs[PACKS];

    template <class Visit> __forceinline__ void each_run(Visit visit) const {
#pragma unroll
        for (int run = 0; run < PACKS; run++) {
            if (Index first = 4 * (run * TEAM + member<TEAM>()); first < len) visit(run, first);
        }
    }

    template <class T> static Pack<T, 4> four_of(Line<T> line, Index first) {
        if (!line.data) return {{line.value, line.value, line.value, line.value}};
        return *reinterpret_cast<const Pack<T, 4>*>(line.data + first);
    }

    template <class T> __forceinline__ Held(Index len, Line<T> line) : len(len), runs() {
        each_run([&](int run, Index first) {
            const Pack<T, 4> four = *reinterpret_cast<const Pack<T, 4>*>(line.data + first);
#pragma unroll
            for (int lane = 0; lane < 4; lane++) runs[run].lanes[lane] = convert<W>(four.lanes[lane]);
        });
    }

    template <class Fold, class Term, class... Lines>
    __forceinline__ W folded(Fold fold, Term term, Lines... lines) const {
        W total = Fold::template identity<W>();
        each_run([&](int run, Index first) {
            [&](auto... others) {
#pragma unroll
                for (int lane = 0; lane < 4; lane++)
                    total = fold(total, term(runs[run].lanes[lane], convert<W>(others.lanes[lane])...));
            }(four_of(lines, first)...);
        });
        return fold_team<TEAM>(total, fold);
    }

    template <class Term, class... Lines> __forceinline__ W sum(Term term, Lines... lines) const {
        return folded(fold::sum(), term, lines...);
    }

    __forceinline__ W largest() const {
        return folded(fold::max(), [](W x) { return x; });
    }

    template <class Out, class Change, class... Lines>
    __forceinline__ void write(Out* out, Change change, Lines... lines) const {
        each_run([&](int run, Index first) {
            auto changed = [&](auto... others) {
                Pack<Out, 4> four;
#pragma unroll
                for (int lane = 0; lane < 4; lane++)
                    four.lanes[lane] = convert<Out>(change(runs[run].lanes[lane], convert<W>(others.lanes[lane])...));
                return four;
            };
            *reinterpret_cast<Pack<Out, 4>*>(out + first) = changed(four_of(lines, first)...);
        });
    }
};

template <class W, class T> auto reader(Line<T> line) {
    return [line](Index at) { return convert<W>(line[at]); };
}

template <int TEAM, int PACKS, class W, class T> __forceinline__ auto row_of(Line<T> line, Index len) {
    if constexpr (PACKS > 0) return Held<TEAM, PACKS, W>(len, line);
    else return Reread<TEAM, W, decltype(reader<W>(line))>{len, reader<W>(line)};
}
