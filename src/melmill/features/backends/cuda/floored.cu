// Raises each item's values to within `range` of its largest. A block takes an item.

#include "tiles.cuh"

// Comparisons and not max(), so that a NaN stays.
extern "C" __global__ void __launch_bounds__(THREADS)
floored(const Item* __restrict__ items, const float* __restrict__ frames, int64 dim, float range,
        float* __restrict__ result) {
  __shared__ float largest[THREADS];
  const Item& item = items[blockIdx.x];
  const int64 count = item.count * dim;
  if (count == 0) return;
  frames += item.start * dim, result += item.destination * dim;

  float mine = frames[0];
#pragma unroll 8
  for (int64 i = threadIdx.x; i < count; i += THREADS) mine = frames[i] > mine ? frames[i] : mine;
  largest[threadIdx.x] = mine;
  __syncthreads();
  for (unsigned half = THREADS / 2; half; half /= 2) {
    if (threadIdx.x < half && largest[threadIdx.x + half] > largest[threadIdx.x])
      largest[threadIdx.x] = largest[threadIdx.x + half];
    __syncthreads();
  }

  const float floor = largest[0] - range;
#pragma unroll 8
  for (int64 i = threadIdx.x; i < count; i += THREADS) result[i] = frames[i] < floor ? floor : frames[i];
}
