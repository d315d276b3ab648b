// Finds the item that each tile belongs to, once, for the kernels that follow.

#include "tiles.cuh"

extern "C" __global__ void find_owners(const Item* __restrict__ items, int64 item_count,
                                       int* __restrict__ owners, int64 tiles) {
  const int64 tile = int64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (tile >= tiles) return;
  // The last item to start at or before this tile. Any before it that start here too are empty.
  int low = 0, high = item_count;
  while (high - low > 1) {
    const int middle = low + (high - low) / 2;
    (items[middle].first_tile <= tile ? low : high) = middle;
  }
  owners[tile] = low;
}
