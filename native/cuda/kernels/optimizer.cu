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

// The settings are the bits of doubles. States that the rule lacks are null.
template <class Rule, class T, class Settings, class Gradient>
KERNEL update(Long size, double rescale, double clip, double decay, T* weights, T* first, T* second, T* third,
            const Settings& settings, const Gradient& gradient) {
    using W = Wide<T>;
    T* const states[3] = {first, second, third};
    W p[5];
#pragma unroll
    for (int each = 0; each < 5; each++) p[each] = W(reinterpret<double>(settings.items[each]));
    FOR_EACH (item, size, 1) {
        W w = widen(weights[item]), s[3], g = convert<W>(gradient[item]) * W(rescale);
#pragma unroll
        for (int each = 0; each < 3; each++) s[each] = states[each] ? widen(states[each][item]) : W(0);
        if (clip >= 0 && fabs(g) > W(clip)) g = copysign(W(clip), g);
        Rule::update(g + W(decay) * w, w, s, p);
        weights[item] = convert<T>(w);
#pragma unroll
        for (int each = 0; each < 3; each++) {
            if (states[each]) states[each][item] = convert<T>(s[each]);
        }
    }
}
