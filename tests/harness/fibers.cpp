// Runs a grid on one CPU thread. Blocks go in a shuffled order. A block's threads are fibers, and whenever one waits
// the next is drawn at random, so code that relies on an order without a barrier gives wrong results.
#include <cuda_runtime.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

int64_t harness_bytes, harness_launches, harness_device, harness_stream;
dim3 threadIdx, blockIdx, blockDim;

namespace harness {

int current_device = 0;

namespace {

constexpr int kMostThreads = 1024;
constexpr size_t kStack = 256 << 10;

// Far cheaper than swapcontext, which makes a system call; that only starts each fiber.
using Resume = void* [5];

struct Fiber {
  Resume resume;
  bool started = false;
  unsigned mask = 0;  // of the exchange that it waits in
  int source = 0;
  uint64_t given = 0, taken = 0;
};

Fiber fibers[kMostThreads];
Resume scheduler;
unsigned waiting_lanes[kMostThreads / 32];
std::vector<int> ready, at_barrier;
unsigned finished;
const std::function<void()>* body;
std::minstd_rand dice(1);

[[noreturn]] void fail(const char* what) {
  fprintf(stderr, "CUDA harness: %s (block %u, thread %u)\n", what, blockIdx.x, threadIdx.x);
  abort();
}

__attribute__((noinline, no_sanitize_address)) void jump(Resume to) { __builtin_longjmp(to, 1); }

__attribute__((noinline, no_sanitize_address)) void switch_to(Resume from, Resume to) {
  if (!__builtin_setjmp(from)) jump(to);
}

void yield() { switch_to(fibers[threadIdx.x].resume, scheduler); }

void fiber_main() {
  for (;;) {
    (*body)();
    ++finished;
    yield();
  }
}

__attribute__((noinline, no_sanitize_address)) void start() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {malloc(kStack), 0, kStack};
  context.uc_link = nullptr;
  makecontext(&context, fiber_main, 0);
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

void run_block() {
  ready.resize(blockDim.x);
  std::iota(ready.begin(), ready.end(), 0);
  finished = 0;
  while (!ready.empty()) {
    std::swap(ready[dice() % ready.size()], ready.back());
    threadIdx.x = ready.back();
    ready.pop_back();
    Fiber& fiber = fibers[threadIdx.x];
    if (std::exchange(fiber.started, true)) switch_to(scheduler, fiber.resume);
    else start();
  }
  if (finished != blockDim.x) fail("some threads wait at a barrier or shuffle that others never reach");
}

}  // namespace

uint64_t exchange(unsigned mask, uint64_t value, int source) {
  const int first = threadIdx.x - lane();
  Fiber *warp = fibers + first, &self = warp[lane()];
  if (!(mask >> lane() & 1) || (source >= 0 && !(mask >> source & 1))) fail("a shuffle names a lane outside its mask");
  self.mask = mask, self.source = source, self.given = value;
  unsigned& waiting = waiting_lanes[first / 32];
  waiting |= 1u << lane();
  if ((waiting & mask) == mask) {
    waiting &= ~mask;
    unsigned votes = 0;
    for (unsigned left = mask; left; left &= left - 1)
      votes |= unsigned(warp[__builtin_ctz(left)].given & 1) << __builtin_ctz(left);
    for (unsigned left = mask; left; left &= left - 1) {
      Fiber& other = warp[__builtin_ctz(left)];
      if (other.mask != mask || (other.source < 0) != (source < 0)) fail("lanes meet in different shuffles");
      other.taken = source < 0 ? votes : warp[other.source].given;
      ready.push_back(first + __builtin_ctz(left));
    }
  }
  yield();
  return self.taken;
}

void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& kernel) {
  static std::mutex one_grid;
  const std::lock_guard<std::mutex> lock(one_grid);
  if (blocks == 0 || threads % 32 || threads > kMostThreads) fail("a launch has an invalid shape");
  ++harness_launches;
  body = &kernel;
  blockDim.x = threads;
  std::vector<unsigned> order(blocks);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), dice);
  for (const unsigned block : order) {
    blockIdx.x = block;
    run_block();
  }
}

}  // namespace harness

void __syncthreads() {
  using namespace harness;
  at_barrier.push_back(threadIdx.x);
  if (at_barrier.size() == blockDim.x) ready.swap(at_barrier);
  yield();
}
