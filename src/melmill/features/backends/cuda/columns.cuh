// Work on features: a thread walks down one column of one tile, so a warp reads along rows.

#include "tiles.cuh"

struct Column {
  int64 tile;
  int index;        // of the column
  int owner;        // the item
  int frames;       // in the item
  int begin, end;   // this tile's frames; none if the thread has no work
  int64 destination;
  const float* values;
  int dim;

  __device__ Column(const Item* items, const int* owners, int64 tiles, const float* features, int dim)
      : begin(0), end(0), dim(dim) {
    const int64 thread = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    tile = thread / dim, index = thread % dim;
    if (tile >= tiles) return;
    owner = owners[tile];
    const Item& item = items[owner];
    frames = item.count, destination = item.destination;
    begin = (tile - item.first_tile) * TILE_FRAMES, end = min(begin + TILE_FRAMES, frames);
    values = features + item.start * dim + index;
  }

  __device__ bool empty() const { return begin >= end; }
  __device__ float operator[](int frame) const { return __ldg(values + int64(frame) * dim); }
};

// Float32 would lose the variance, and drift as frames enter and leave a window.
struct __align__(16) Sums {
  double values = 0, squares = 0;

  __device__ void add(double x) { values += x, squares = fma(x, x, squares); }
  __device__ void add(Sums other) { values += other.values, squares += other.squares; }
  __device__ void remove(double x) { values -= x, squares = fma(-x, x, squares); }

  __device__ void add(const Column& column, int begin, int end) {
#pragma unroll 16
    for (int frame = begin; frame < end; ++frame) add(column[frame]);
  }
};
