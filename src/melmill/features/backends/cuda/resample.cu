// Polyphase resampling of INPUTS samples to OUTPUTS.
//
// A thread owns a group of GROUP neighbouring outputs, so one load of a sample serves them all.
// It owns that group in each of ROUNDS stretches, which lie whole periods apart, so one load of
// a weight serves all of those. Each output is summed in the order of its taps, wherever it lies.

#include "samples.cuh"

constexpr int ROUND_OUTPUTS = THREADS * GROUP;
constexpr int ROUND_INPUTS = int64(ROUND_OUTPUTS) * INPUTS / OUTPUTS;
constexpr int TILE_OUTPUTS = ROUNDS * ROUND_OUTPUTS;
static_assert(ROUNDS == 1 || ROUND_OUTPUTS % OUTPUTS == 0, "rounds must share their weights");

union Shared {
  float inputs[STAGED];
  float outputs[TILE_OUTPUTS];
};

// What one sample contributes to each output of a group.
struct __align__(GROUP == 3 ? 16 : 4 * GROUP) Weights {
  float of[GROUP];
};

__device__ __forceinline__ int64 first_input(int64 output) {
  return output * INPUTS / OUTPUTS - (TAPS - 1) / 2;
}

// weights: [GROUP_TAPS][PHASES], so that a warp reads neighbours.
extern "C" __global__ void __launch_bounds__(THREADS)
resample(const Item* __restrict__ items, const int* __restrict__ owners,
         const Sample* __restrict__ audio, const Weights* __restrict__ weights,
         float* __restrict__ result) {
  Shared& shared = dynamic_shared<Shared>();
  const Item item = items[owners[blockIdx.x]];
  const int64 first_group = item.first / GROUP + (blockIdx.x - item.first_tile) * (ROUNDS * THREADS);
  const int64 tile_first = first_group * GROUP;
  if (tile_first >= item.first + item.count) return;

  const int64 start = first_input(tile_first);
  Stretch<STAGED, THREADS>({audio, item, start}, 0).stage(shared.inputs, 1.0f, [](int64 at) { return at; });
  __syncthreads();

  const int64 group = first_group + threadIdx.x;
  const float* inputs = shared.inputs + int(first_input(group * GROUP) - start);
  weights += group % PHASES;
  float sums[ROUNDS][GROUP] = {};
#pragma unroll 8
  for (int tap = 0; tap < GROUP_TAPS; ++tap) {
    const Weights weight = weights[tap * PHASES];
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
      const float sample = inputs[round * ROUND_INPUTS + tap];
#pragma unroll
      for (int i = 0; i < GROUP; ++i) sums[round][i] = fmaf(weight.of[i], sample, sums[round][i]);
    }
  }
  __syncthreads();

  // Through shared memory, so that a warp stores neighbours.
#pragma unroll
  for (int round = 0; round < ROUNDS; ++round)
#pragma unroll
    for (int i = 0; i < GROUP; ++i)
      shared.outputs[round * ROUND_OUTPUTS + threadIdx.x * GROUP + i] = sums[round][i];
  __syncthreads();

  const int64 done = tile_first - item.first;
  const int low = max(-done, int64(0)), high = min(item.count - done, int64(TILE_OUTPUTS));
  result += item.destination + done;
#pragma unroll
  for (int step = 0; step < ROUNDS * GROUP; ++step) {
    const int i = step * THREADS + threadIdx.x;
    if (i >= low && i < high) result[i] = shared.outputs[i];
  }
}
