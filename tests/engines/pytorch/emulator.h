// The subset of CUDA that the fused kernels use, on one CPU thread. Each CUDA thread is a
// coroutine that runs until it reaches a barrier, so a missing barrier gives a wrong result.
#include <math.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(...)

namespace emulator {
struct Index { unsigned x; };
struct Barrier { unsigned arrival_count, generation; };
constexpr int MAX_THREAD_COUNT = 1024;
constexpr int STACK_BYTES = 1 << 16;
static ucontext_t scheduler_context;
static ucontext_t thread_contexts[MAX_THREAD_COUNT];
static char stacks[MAX_THREAD_COUNT][STACK_BYTES];
static bool is_finished[MAX_THREAD_COUNT];
static double shuffle_values[MAX_THREAD_COUNT];
static Barrier block_barrier;
static Barrier warp_barriers[MAX_THREAD_COUNT / 32];
}  // namespace emulator

static emulator::Index threadIdx, blockIdx, blockDim;

static void wait_at_barrier(emulator::Barrier& barrier, unsigned thread_count) {
    const unsigned generation = barrier.generation;
    if (++barrier.arrival_count == thread_count) barrier = {0, generation + 1};
    while (barrier.generation == generation)
        swapcontext(emulator::thread_contexts + threadIdx.x, &emulator::scheduler_context);
}

static void __syncthreads() { wait_at_barrier(emulator::block_barrier, blockDim.x); }
static void __syncwarp() { wait_at_barrier(emulator::warp_barriers[threadIdx.x / 32], 32); }
static void atomicAdd(double* total, double value) { *total += value; }

template <class T> T __shfl_xor_sync(unsigned, T value, int lane_mask) {
    emulator::shuffle_values[threadIdx.x] = value;
    __syncwarp();
    value = emulator::shuffle_values[threadIdx.x ^ lane_mask];
    __syncwarp();
    return value;
}

template <class Parameter>
void launch(void (*kernel)(Parameter), unsigned grid_size, unsigned thread_count, void* argument) {
    using namespace emulator;
    // makecontext takes a function without captures, so these are static.
    static void (*current_kernel)(Parameter);
    static Parameter* current_argument;
    current_kernel = kernel;
    current_argument = (Parameter*)argument;
    void (*run_thread)() = [] {
        current_kernel(*current_argument);
        is_finished[threadIdx.x] = true;
    };

    blockDim.x = thread_count;
    for (blockIdx.x = 0; blockIdx.x < grid_size; blockIdx.x++) {
        for (unsigned thread = 0; thread < thread_count; thread++) {
            getcontext(thread_contexts + thread);
            thread_contexts[thread].uc_stack = {stacks[thread], 0, STACK_BYTES};
            thread_contexts[thread].uc_link = &scheduler_context;
            makecontext(thread_contexts + thread, run_thread, 0);
            is_finished[thread] = false;
        }
        for (unsigned running_count = thread_count; running_count;)
            for (threadIdx.x = 0; threadIdx.x < thread_count; threadIdx.x++) {
                if (is_finished[threadIdx.x]) continue;
                swapcontext(&scheduler_context, thread_contexts + threadIdx.x);
                running_count -= is_finished[threadIdx.x];
            }
    }
}
