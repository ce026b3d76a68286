// Brings a stream of equal parts through shared memory, some steps ahead of their use. The shim has its own copies.

using Chunk = Pack<uint32, 4>;

enum { STAGES = 4 };

#if __CUDA_ARCH__ >= 800
// As much as the launch asked for.
extern __shared__ __align__(128) Chunk shared_memory[];

__forceinline__ uint32 shared_address(const void* place) { return uint32(__cvta_generic_to_shared(place)); }

// Unlike __syncthreads, warps may call this from different places.
__forceinline__ void meet_block() { asm volatile("barrier.sync 1, %0;" ::"n"(int(BLOCK)) : "memory"); }

__forceinline__ void start_copy(Chunk* shared, const Chunk* global) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)), "l"(global) : "memory");
}

// Makes a group of those started since the last one.
__forceinline__ void close_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PENDING> __forceinline__ void await_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}
#endif

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
// Each thread calls `advance` before it takes a part, and after it has used the last one. On Hopper one thread orders a
// whole part, whose arrival a barrier in shared memory tells.
template <int CHUNKS> struct Conveyor {
    const Chunk* source;
    Index remaining;
    uint32 filled = 0, taken = 0;

    static Chunk* stage(uint32 number) { return reinterpret_cast<Chunk*>(shared_memory) + number % STAGES * CHUNKS; }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    static uint32 barrier(uint32 number) {
        __shared__ Word barriers[STAGES];
        return shared_address(barriers + number % STAGES);
    }

    __forceinline__ Conveyor() {
        if (threadIdx.x < STAGES) {
            asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier(threadIdx.x))
                         : "memory");
        }
        __syncthreads();
    }

    __forceinline__ void copy() const {
        if (threadIdx.x != BLOCK - 1) return;
        asm volatile(
            "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;"
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                shared_address(stage(filled))),
            "l"(source), "n"(int(sizeof(Chunk) * CHUNKS)), "r"(barrier(filled))
            : "memory");
    }

    __forceinline__ const Chunk* take() {
        asm volatile(
            "{ .reg .pred has_arrived; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 has_arrived, [%0], %1;"
            "@!has_arrived bra AGAIN; }" ::"r"(barrier(taken)),
            "r"(taken / STAGES % 2)
            : "memory");
        return stage(taken++);
    }

    __forceinline__ void close() const {}
    __forceinline__ void await() const {}
#else
    __forceinline__ void copy() const {
#pragma unroll
        for (int at = 0; at < CHUNKS; at += BLOCK) {
            if (at + BLOCK <= CHUNKS || at + threadIdx.x < CHUNKS)
                start_copy(stage(filled) + threadIdx.x + at, source + threadIdx.x + at);
        }
    }

    __forceinline__ const Chunk* take() { return stage(taken++); }
    __forceinline__ void close() const { close_copies(); }
    __forceinline__ void await() const { await_copies<STAGES - 2>(); }
#endif

    __forceinline__ void fill() {
        if (remaining > 0) copy(), source += CHUNKS, remaining--, filled++;
        close();
    }

    __forceinline__ void start(const Chunk* first, Index parts) {
        source = first, remaining = parts;
#pragma unroll
        for (int each = 1; each < STAGES; each++) fill();
    }

    __forceinline__ void advance() { await(), meet_block(), fill(); }
};
#endif
