// Normalizes an utterance by its own mean and deviation, in place, while the cache still holds it.
//
// Each block sums the frames that it stores. The last of an utterance adds those sums up, in a
// fixed order, and rewrites all its frames.

#include "columns.cuh"

// A slot is every PARTS-th frame of a column, so its values lie SLOTS apart.
constexpr int PARTS = THREADS > DIM ? THREADS / DIM : 1, SLOTS = PARTS * DIM;
constexpr int OWN_SLOTS = (SLOTS + THREADS - 1) / THREADS;

template <class Work>
__device__ __forceinline__ void for_own_slots(Work work) {
#pragma unroll
  for (int turn = 0; turn < OWN_SLOTS; ++turn)
    if (const int slot = turn * THREADS + threadIdx.x; (turn + 1) * THREADS <= SLOTS || slot < SLOTS)
      work(slot, turn);
}

// A run is WIDTH neighbours, which take one load. A slot of runs keeps to its columns too.
constexpr int WIDTH = DIM % 4 ? 1 : 4, RUNS = DIM / WIDTH;
constexpr int RUN_SLOTS = THREADS > RUNS ? THREADS / RUNS * RUNS : RUNS;
struct __align__(4 * WIDTH) Run { float at[WIDTH]; };

struct Normalization {
  const Item& item;
  Sums* partial;  // [tiles][SLOTS]
  double variance_offset, deviation_offset;
  Sums sums[OWN_SLOTS];

  // `values` are the utterance's.
  __device__ __forceinline__ void finish_tile(int frames, float* values, bool& is_last) const {
    for_own_slots([&](int slot, int turn) { partial[int64(blockIdx.x) * SLOTS + slot] = sums[turn]; });
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      is_last = atomicAdd(&item.stored, frames) + frames == item.count;
      __threadfence();
    }
    __syncthreads();
    for (int slot = threadIdx.x; is_last && slot < RUN_SLOTS; slot += THREADS)
      rewrite(reinterpret_cast<Run*>(values), slot);
  }

  // The fences have made the other blocks' stores visible to plain loads, though not to __ldg.
  __device__ __forceinline__ void rewrite(Run* runs, int slot) const {
    const Sums* own = partial + item.first_tile * SLOTS + slot % RUNS * WIDTH;
    const int64 count = item.count, parts = (count + TILE_FRAMES - 1) / TILE_FRAMES * PARTS;
    Sums totals[WIDTH];
#pragma unroll 4
    for (int64 part = 0; part < parts; ++part)
      for (int k = 0; k < WIDTH; ++k) totals[k].add(own[part * DIM + k]);
    float coarse[WIDTH], fine[WIDTH], scale[WIDTH];
#pragma unroll
    for (int k = 0; k < WIDTH; ++k) {
      const double sum = totals[k].values, mean = sum / count;
      const double variance = max(totals[k].squares - sum * mean, 0.0) / max(count - 1, int64(1));
      scale[k] = 1 / (sqrt(variance + variance_offset) + deviation_offset);
      coarse[k] = mean, fine[k] = mean - coarse[k];
    }

    // As many as the registers hold are loaded before the first is needed.
    constexpr int REGISTERS = 65536 / (THREADS * RESIDENT_BLOCKS), DEPTH = (REGISTERS - 32) / WIDTH;
    int64 left = (count * RUNS - slot + RUN_SLOTS - 1) / RUN_SLOTS;
    for (runs += slot; left > 0; left -= DEPTH, runs += DEPTH * RUN_SLOTS) {
      const int wanted = min(left, int64(DEPTH));
      Run loaded[DEPTH] = {};
#pragma unroll
      for (int i = 0; i < DEPTH; ++i)
        if (i < wanted) loaded[i] = runs[i * RUN_SLOTS];
#pragma unroll
      for (int i = 0; i < DEPTH; ++i) {
        float* values = loaded[i].at;
        for (int k = 0; k < WIDTH; ++k) values[k] = (values[k] - coarse[k] - fine[k]) * scale[k];
        if (i < wanted) runs[i * RUN_SLOTS] = loaded[i];
      }
    }
  }
};
