// Optimizer updates. A rule changes the weight `w` and its states `s` by a gradient `g`, with its settings `p`.

template <class T> T blend(T keep, T old, T fresh) { return keep * old + (1 - keep) * fresh; }

#define RULE(name)                                                          \
    struct name {                                                           \
        template <class T> static void update(T g, T& w, T* s, const T* p); \
    };                                                                      \
    template <class T> void name::update(T g, T& w, T* s, const T* p)

RULE(Sgd) { w -= p[0] * g; }
RULE(Momentum) { s[0] = p[1] * s[0] + p[0] * g, w -= s[0]; }
RULE(Nesterov) { s[0] = p[1] * s[0] + g, w -= p[0] * (g + p[1] * s[0]); }
RULE(Adagrad) { s[0] += g * g, w -= p[0] * g / sqrt(s[0] + p[1]); }
RULE(RmsProp) { s[0] = blend(p[1], s[0], g * g), w -= p[0] * g / sqrt(s[0] + p[2]); }

RULE(Adam) {
    s[0] = blend(p[1], s[0], g), s[1] = blend(p[2], s[1], g * g);
    w = w * p[4] - p[0] * s[0] / (sqrt(s[1]) + p[3]);
}

RULE(CenteredRmsProp) {
    s[0] = blend(p[1], s[0], g * g), s[1] = blend(p[1], s[1], g);
    // Rounding can take the variance of a steady gradient below zero.
    s[2] = p[2] * s[2] - p[0] * g / sqrt(op::relu(s[0] - s[1] * s[1]) + p[3]);
    w += s[2];
}

RULE(Adadelta) {
    s[0] = blend(p[0], s[0], g * g);
    T step = g * sqrt((s[1] + p[1]) / (s[0] + p[1]));
    w -= step, s[1] = blend(p[0], s[1], step * step);
}

// States that the rule lacks are null, and so is `narrow` unless the weights are the float32 copy of those.
template <class Rule, class Narrow, class T, class Gradient, class... Settings>
KERNEL update(Index size, T rescale, T clip, T decay, Narrow* narrow, T* weights, T* first, T* second, T* third,
            const Gradient& gradient, Settings... settings) {
    T* const states[3] = {first, second, third};
    const T p[] = {settings...};
    FOR_EACH (item, size, 1) {
        T w = weights[item], s[3], g = convert<T>(gradient[item]) * rescale;
        if (narrow && widen(convert<Narrow>(w)) != widen(narrow[item])) w = widen(narrow[item]);
#pragma unroll
        for (int each = 0; each < 3; each++) s[each] = states[each] ? states[each][item] : T(0);
        if (clip >= 0 && fabs(g) > clip) g = copysign(clip, g);
        Rule::update(g + decay * w, w, s, p);
        weights[item] = w;
        if (narrow) narrow[item] = convert<Narrow>(w);
#pragma unroll
        for (int each = 0; each < 3; each++) {
            if (states[each]) states[each][item] = s[each];
        }
    }
}
