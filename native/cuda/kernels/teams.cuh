// Threads that work on an item together: one alone, a warp or a whole block.

enum { WARP = 32, BLOCK = 256 };

// Marks the functions that are launched.
#define KERNEL __forceinline__ void

// The grid may have fewer teams than there are items.
#define FOR_EACH(item, count, TEAM)                                                            \
    for (Index item = (Index(blockIdx.x) * blockDim.x + threadIdx.x) / (TEAM); item < (count); \
         item += Index(gridDim.x) * blockDim.x / (TEAM))

template <int TEAM> int member() { return threadIdx.x % TEAM; }

// The value of another thread of the warp. All of the warp must ask together.
template <class T> T shuffle(T value, int from) {
    uint32 words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (int word = 0; word < (int(sizeof(T)) + 3) / 4; word++) words[word] = __shfl_sync(~0u, words[word], from & 31);
    memcpy(&value, words, sizeof value);
    return value;
}

// Gives every member the fold of their values. The team may also be a power of two within a warp.
template <int TEAM, class T, class Fold> T fold_team(T value, Fold fold) {
#pragma unroll
    for (int distance = (TEAM < WARP ? TEAM : WARP) / 2; distance > 0; distance /= 2) {
        value = fold(value, shuffle(value, member<WARP>() ^ distance));
    }
    if constexpr (TEAM > WARP) {
        __shared__ T warps[TEAM / WARP];
        if (member<WARP>() == 0) warps[threadIdx.x / WARP] = value;
        __syncthreads();
        value = warps[0];
        for (int warp = 1; warp < TEAM / WARP; warp++) value = fold(value, warps[warp]);
        __syncthreads();
    }
    return value;
}

template <int TEAM, class T> T sum_team(T value) {
    return fold_team<TEAM>(value, [](T a, T b) { return a + b; });
}

// Gives each member of a warp the fold of its value with those before it.
template <class T, class Fold> T scan_warp(T value, Fold fold) {
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
        T earlier = shuffle(value, member<WARP>() - distance);
        if (member<WARP>() >= distance) value = fold(earlier, value);
    }
    return value;
}
