// How a kernel finds its share of a ragged batch. tiles.cu writes these records.

#include "common.cuh"

struct Item {
  int64 start, held;   // where the item lies in the input, and its length there
  int64 origin, total; // where that stretch begins in its signal, and the signal's length
  int64 first, count;  // the outputs that are wanted; a tile beyond them has nothing to do
  int64 destination;   // where the first of them goes
  int64 first_tile;
  uint64 key;          // for dither
  int bank;            // which set of mel filters
  mutable int stored;  // starts as zero, for a kernel to count outputs in
};
