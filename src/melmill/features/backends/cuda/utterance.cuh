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

struct Normalization {
  const Item& item;
  Sums* partial;  // [tiles][SLOTS]
  double variance_offset, deviation_offset;
  Sums sums[OWN_SLOTS];

  // `values` are the utterance's, and `stored` counts those of its frames that have been summed.
  __device__ __forceinline__ void finish_tile(int frames, float* values, int* stored, bool& is_last) const {
    for_own_slots([&](int slot, int turn) { partial[int64(blockIdx.x) * SLOTS + slot] = sums[turn]; });
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      is_last = atomicAdd(stored, frames) + frames == item.count;
      __threadfence();
    }
    __syncthreads();
    for (int slot = threadIdx.x; is_last && slot < SLOTS; slot += THREADS) rewrite(values, slot);
  }

  // Other blocks have written what this reads, so its loads pass the first cache by.
  __device__ __forceinline__ void rewrite(float* values, int slot) const {
    const Sums* own = partial + item.first_tile * SLOTS + slot % DIM;
    const int64 count = item.count, parts = (count + TILE_FRAMES - 1) / TILE_FRAMES * PARTS;
    double sum = 0, squares = 0;
#pragma unroll 8
    for (int64 part = 0; part < parts; ++part)
      sum += __ldcg(&own[part * DIM].values), squares += __ldcg(&own[part * DIM].squares);
    const double mean = sum / count, variance = max(squares - sum * mean, 0.0) / max(count - 1, int64(1));
    const float scale = 1 / (sqrt(variance + variance_offset) + deviation_offset);
    const float coarse = mean, fine = mean - coarse;

    constexpr int DEPTH = 32;  // all are loaded before the first is needed
    int64 left = (count * DIM - slot + SLOTS - 1) / SLOTS;
    for (values += slot; left > 0; left -= DEPTH, values += DEPTH * SLOTS) {
      const int wanted = min(left, int64(DEPTH));
      float loaded[DEPTH];
#pragma unroll
      for (int i = 0; i < DEPTH; ++i) loaded[i] = i < wanted ? __ldcg(values + i * SLOTS) : 0;
#pragma unroll
      for (int i = 0; i < DEPTH; ++i)
        if (i < wanted) values[i * SLOTS] = (loaded[i] - coarse - fine) * scale;
    }
  }
};
