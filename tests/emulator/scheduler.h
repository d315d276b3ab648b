// Runs KERNEL one block at a time, its threads as fibers. A thread runs as far as it can before
// the next one starts, so a missing barrier gives a wrong result rather than a rare one.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#include <utility>

constexpr int MAX_THREADS = 1024, STACK_BYTES = 64 << 10;
enum Outcome { FINISHED, DEADLOCK, WRONG_ARGUMENTS };

struct Barrier {
  unsigned expected, arrived, generation;
  void open_if_full() {
    if (arrived && arrived == expected) arrived = 0, ++generation;
  }
};

struct Fiber {
  void* resume_point[5];
  bool created, finished;
  const Barrier* waits_at;
  unsigned waits_in_generation;
  bool can_run() const {
    return !finished && !(waits_at && waits_at->generation == waits_in_generation);
  }
};

static Fiber fibers[MAX_THREADS], scheduler;
static Barrier block_barrier, warp_barriers[MAX_THREADS / 32];
static uint64_t mailboxes[MAX_THREADS / 32][2][32];
static const uint64_t* arguments;

// swapcontext makes a system call each time, and the sanitizer would take a jump for an unwind.
#define SWITCHES_STACKS __attribute__((noinline, no_sanitize_address))
SWITCHES_STACKS static void resume(Fiber& fiber) { __builtin_longjmp(fiber.resume_point, 1); }

static void fiber_main();
static void start(Fiber& fiber) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = malloc(STACK_BYTES);
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, fiber_main, 0);
  fiber.created = true;
  setcontext(&context);
}

SWITCHES_STACKS static void switch_fibers(Fiber& from, Fiber& to) {
  if (__builtin_setjmp(from.resume_point)) return;
  if (to.created) resume(to);
  start(to);
}

static void wait_at(Barrier& barrier) {
  Fiber& self = fibers[threadIdx.x];
  self.waits_at = &barrier;
  self.waits_in_generation = barrier.generation;
  ++barrier.arrived;
  barrier.open_if_full();
  switch_fibers(self, scheduler);
}

static void __syncthreads() { wait_at(block_barrier); }

static const uint64_t* gather_from_warp(uint64_t mine) {
  Barrier& barrier = warp_barriers[threadIdx.x / 32];
  uint64_t* mailbox = mailboxes[threadIdx.x / 32][barrier.generation % 2];
  if (barrier.arrived == 0) memset(mailbox, 0xff, 32 * sizeof *mailbox);
  mailbox[lane_id()] = mine;
  wait_at(barrier);
  return mailbox;
}

template <class... Parameters, size_t... I>
void call(void (*kernel)(Parameters...), std::index_sequence<I...>) {
  kernel(bit_cast<Parameters>(arguments[I])...);
}
template <class... Parameters> void call(void (*kernel)(Parameters...)) {
  call(kernel, std::index_sequence_for<Parameters...>{});
}
template <class... Parameters> bool accepts(void (*)(Parameters...), const char* sizes) {
  const char expected[] = {sizeof(Parameters)..., 0};
  return strcmp(expected, sizes) == 0;
}

static void fiber_main() {
  for (;;) {
    call(KERNEL);
    for (Barrier* barrier : {&block_barrier, &warp_barriers[threadIdx.x / 32]}) {
      --barrier->expected;
      barrier->open_if_full();
    }
    fibers[threadIdx.x].finished = true;
    switch_fibers(fibers[threadIdx.x], scheduler);
  }
}

// Runs one warp until all its threads have finished or wait for other warps.
static bool run_warp(unsigned warp, bool backwards) {
  bool ran = false;
  for (bool progress = true; progress; ran |= progress) {
    progress = false;
    for (unsigned lane = 0; lane < 32; ++lane) {
      threadIdx.x = 32 * warp + (backwards ? 31 - lane : lane);
      if (threadIdx.x >= blockDim.x || !fibers[threadIdx.x].can_run()) continue;
      switch_fibers(scheduler, fibers[threadIdx.x]);
      progress = true;
    }
  }
  return ran;
}

static bool run_block() {
  const unsigned warps = (blockDim.x + 31) / 32;
  const bool backwards = blockIdx.x % 2;  // a race may hide in one order
  memset(shared_memory, 0xff, SHARED_BYTES);  // NaN
  block_barrier = {blockDim.x};
  for (unsigned w = 0; w < warps; ++w) warp_barriers[w] = {min(32u, blockDim.x - 32 * w)};
  for (unsigned t = 0; t < blockDim.x; ++t) fibers[t].finished = false, fibers[t].waits_at = nullptr;
  for (bool progress = true; progress;) {
    progress = false;
    for (unsigned w = 0; w < warps; ++w) progress |= run_warp(backwards ? warps - 1 - w : w, backwards);
  }
  return block_barrier.expected == 0;
}

extern "C" int launch(unsigned blocks, unsigned threads, const uint64_t* values, const char* sizes) {
  if (!accepts(KERNEL, sizes) || threads > MAX_THREADS) return WRONG_ARGUMENTS;
  if (!shared_memory) shared_memory = static_cast<unsigned char*>(malloc(SHARED_BYTES));
  scheduler.created = true;
  arguments = values;
  gridDim = {blocks, 1, 1};
  blockDim = {threads, 1, 1};
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    if (run_block()) continue;
    for (Fiber& fiber : fibers) fiber.created = false;
    return DEADLOCK;
  }
  return FINISHED;
}
