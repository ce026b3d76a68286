// Runs a grid one block at a time. Each thread is a fiber, which gives way only where it waits for others.

// The checked longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include <setjmp.h>
#include <ucontext.h>

#include <mutex>
#include <vector>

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

// As the PTX manual lays out mma.m16n8k16.
void multiply_add(bool is_bfloat, float* sums, const unsigned* left, const unsigned* right) {
    // A quick thread may bring its next factors while others still read the last.
    static struct {
        float left[16][16], right[8][16];
    } factors[MOST_THREADS / WARP][2];
    const unsigned thread = runtime.threadIdx.x, line = thread % WARP / 4, pair = thread % 4 * 2;
    auto& own = factors[thread / WARP][warps[thread / WARP].barrier.round % 2];
    auto unpack = [=](float* two, unsigned word) {
        for (int at = 0; at < 2; at++, word >>= 16) {
            two[at] =
                is_bfloat ? __builtin_bit_cast(float, word << 16) : float(__builtin_bit_cast(_Float16, uint16_t(word)));
        }
    };
    for (int at = 0; at < 4; at++) unpack(&own.left[line + at % 2 * 8][pair + at / 2 * 8], left[at]);
    for (int at = 0; at < 2; at++) unpack(&own.right[line][pair + at * 8], right[at]);
    meet_warp(0);
    for (int at = 0; at < 4; at++) {
        float sum = sums[at];
        for (int step = 0; step < 16; step++) sum += own.left[line + at / 2 * 8][step] * own.right[pair + at % 2][step];
        sums[at] = sum;
    }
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

void run_grid(const Kernel& kernel, unsigned blocks, unsigned threads, unsigned shared_bytes, const char* arguments) {
    static std::mutex turn;
    static bool is_backwards;
    std::lock_guard lock(turn);
    REQUIRE(blocks > 0 && threads > 0 && threads <= MOST_THREADS, "a launch has a size that no GPU takes");
    std::vector<char> shared(shared_bytes, -1);
    runtime = {{},        {},           {threads},    {blocks}, [] { meet(block, runtime.blockDim.x); },
               meet_warp, multiply_add, shared.data()};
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
