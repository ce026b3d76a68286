// Runs a grid one block at a time. Each thread is a fiber, which gives way only where it waits for others.

// The checked longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include <setjmp.h>
#include <ucontext.h>

#include <mutex>

#include "shim.h"

namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 256 << 10;

struct Fiber {
    jmp_buf state;
    ucontext_t start;
    bool has_started, is_done;
};

struct Barrier {
    unsigned arrived, round;
};

struct Warp {
    Barrier barrier;
    // A quick thread may bring its next value while others still read the last.
    unsigned values[2][WARP];
};

Runtime runtime;
Fiber fibers[MOST_THREADS];
Warp warps[MOST_THREADS / WARP];
Barrier block;
jmp_buf scheduler;
const Kernel* running;
const char* running_arguments;
bool has_advanced;

void give_way() {
    if (!_setjmp(fibers[runtime.threadIdx.x].state)) _longjmp(scheduler, 1);
}

void meet(Barrier& barrier, unsigned count) {
    unsigned round = barrier.round;
    has_advanced = true;
    if (++barrier.arrived == count) barrier.arrived = 0, barrier.round++;
    while (barrier.round == round) give_way();
}

const unsigned* meet_warp(unsigned value) {
    Warp& warp = warps[runtime.threadIdx.x / WARP];
    unsigned* values = warp.values[warp.barrier.round % 2];
    values[runtime.threadIdx.x % WARP] = value;
    meet(warp.barrier, WARP);
    return values;
}

void serve() {
    for (;;) {
        running->run_thread(&runtime, running_arguments);
        fibers[runtime.threadIdx.x].is_done = has_advanced = true;
        give_way();
    }
}

void resume(unsigned thread) {
    Fiber& fiber = fibers[runtime.threadIdx.x = thread];
    if (_setjmp(scheduler)) return;
    if (fiber.has_started) _longjmp(fiber.state, 1);
    fiber.has_started = true;
    getcontext(&fiber.start);
    fiber.start.uc_stack.ss_sp = std::malloc(STACK_BYTES);
    fiber.start.uc_stack.ss_size = STACK_BYTES;
    makecontext(&fiber.start, serve, 0);
    setcontext(&fiber.start);
}

}  // namespace

void run_grid(const Kernel& kernel, unsigned blocks, unsigned threads, const char* arguments) {
    static std::mutex turn;
    static bool is_backwards;
    std::lock_guard lock(turn);
    REQUIRE(blocks > 0 && threads > 0 && threads <= MOST_THREADS, "a launch has a size that no GPU takes");
    runtime = {{}, {}, {threads}, {blocks}, [] { meet(block, runtime.blockDim.x); }, meet_warp};
    running = &kernel, running_arguments = arguments;
    // A kernel that relies on an order of threads or blocks fails in one of the two.
    is_backwards = !is_backwards;
    for (unsigned number = 0; number < blocks; number++) {
        runtime.blockIdx.x = is_backwards ? blocks - 1 - number : number;
        for (unsigned thread = 0; thread < threads; thread++) fibers[thread].is_done = false;
        for (bool is_waiting = true; is_waiting;) {
            is_waiting = has_advanced = false;
            for (unsigned each = 0; each < threads; each++) {
                unsigned thread = is_backwards ? threads - 1 - each : each;
                if (!fibers[thread].is_done) resume(thread);
                is_waiting |= !fibers[thread].is_done;
            }
            REQUIRE(has_advanced, "some threads wait at a barrier or a shuffle that others never reach");
        }
    }
}
