// Writes and reads lilcom's chunks, a block to a chunk. reference/lilcom.py spells the format out.
//
// A number's code depends only on the numbers near it, so all are coded at once, and a running sum
// of their lengths says where each goes. Reading has to follow the stream: one thread does that.
//
// Constants from lilcom.py: THREADS, TICK_POWER, MARK, MARK_BITS, HEADER_NUMBERS, ONE, MOST_TICKS,
// WIDEST.

#include "common.cuh"

constexpr float TICK = TICK_POWER < 0 ? 1.f / (1 << -TICK_POWER) : 1 << TICK_POWER;
constexpr int OPENING_BITS = MARK_BITS + 5;  // the mark, and the first width

struct Chunk {  // A row of `chunks_of`.
  int64 item, first_frame, frames;
};

struct Code {
  uint64 bits;
  int length;
};

__device__ __forceinline__ int ticks_of(float value) { return __float2int_rn(value / TICK); }
__device__ __forceinline__ int bit_length(unsigned number) { return 32 - __clz(number); }
__device__ __forceinline__ unsigned low_bits(uint64 word, int count) {
  return word & ((1u << count) - 1);
}

// The numbers of this block's chunk: its header, and then the differences.
struct Numbers {
  const float* values;
  unsigned char* widths;
  int frames, dim, count;

  __device__ Numbers(const Chunk* chunks, const float* data, int64 dim_, unsigned char* all_widths) {
    const Chunk chunk = chunks[blockIdx.x];
    frames = chunk.frames, dim = dim_, count = HEADER_NUMBERS + frames * dim;
    values = data + chunk.first_frame * dim;
    widths = all_widths + chunk.first_frame * dim + int64(blockIdx.x) * HEADER_NUMBERS;
  }

  __device__ unsigned operator[](int at) const {
    const int place = at - HEADER_NUMBERS;
    unsigned number = at == 0 ? 2 : at == 1 ? TICK_POWER : at == 2 ? frames : at == 3 ? ONE
                    : at == 4 ? dim : 0;
    if (place >= 0) number = ticks_of(values[place]);
    if (place >= dim) number -= ticks_of(values[place - dim]);
    return number << 1 ^ -(number >> 31);
  }

  // The first of a run of zero widths stands for all of it.
  __device__ Code code(int at) const {
    const int width = widths[at];
    const int before = widths[max(at - 1, 0)], after = widths[min(at + 1, count - 1)];
    if (width == 0) {
      if (before == 0) return {0, 0};
      int run = 1;
      while (at + run < count && widths[at + run] == 0) ++run;
      const int lower = bit_length(run) - 1;
      return {(uint64(low_bits(run, lower)) << 1 | 1) << lower, 2 * lower + 1};
    }
    const int step = (after != width) | (after > width) << 1, step_bits = 1 + (after != width);
    const int own_bits = width - (width >= max(before, after));
    return {step | uint64(low_bits((*this)[at], own_bits)) << step_bits, step_bits + own_bits};
  }
};

// Returns the sum over the threads before this one, and adds that over all of them to `total`.
__device__ int sum_before(int own, int64& total) {
  __shared__ int of_warps[THREADS / WARP];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  int sum = own;
  for (int by = 1; by < WARP; by *= 2) {
    const int other = __shfl_up_sync(WHOLE_WARP, sum, by);
    if (lane >= by) sum += other;
  }
  if (lane == WARP - 1) of_warps[warp] = sum;
  __syncthreads();
  for (int other = 0; other < THREADS / WARP; ++other) {
    total += of_warps[other];
    if (other < warp) sum += of_warps[other];
  }
  __syncthreads();
  return sum - own;
}

__device__ void put(uint64* content, int64 position, Code code) {
  const int shift = position % 64;
  if (code.bits << shift) atomicOr(content + position / 64, code.bits << shift);
  if (shift + code.length > 64) atomicOr(content + position / 64 + 1, code.bits >> (64 - shift));
}

// What is out of range stays as it is, for `measure` to find.
extern "C" __global__ void __launch_bounds__(THREADS)
    round_values(const float* __restrict__ values, int64 count, float* __restrict__ result) {
  const int64 at = int64(blockIdx.x) * THREADS + threadIdx.x;
  if (at >= count) return;
  result[at] = fabsf(values[at]) <= MOST_TICKS * TICK ? ticks_of(values[at]) * TICK : values[at];
}

// Finds the widths, and each chunk's size in bytes. That is 0 if a value is out of range.
extern "C" __global__ void __launch_bounds__(THREADS)
    measure(const Chunk* __restrict__ chunks, const float* __restrict__ data, int64 dim,
            unsigned char* widths, int64* __restrict__ sizes) {
  const Numbers numbers(chunks, data, dim, widths);
  __shared__ int needed[WIDEST + THREADS + WIDEST];  // no number widens one that is further off
  int unfit = 0;
  for (int first = 0; first < numbers.count; first += THREADS) {
    for (int i = threadIdx.x; i < WIDEST + THREADS + WIDEST; i += THREADS) {
      const int at = first + i - WIDEST;
      needed[i] = at >= 0 && at < numbers.count ? min(bit_length(numbers[at]), WIDEST) : 0;
    }
    __syncthreads();
    if (const int at = first + threadIdx.x; at < numbers.count) {
      const int* own = needed + WIDEST + threadIdx.x;
      int width = *own;
#pragma unroll
      for (int away = 1; away < WIDEST; ++away) width = max(width, max(own[-away], own[away]) - away);
      numbers.widths[at] = width;
      unfit |= at >= HEADER_NUMBERS &&
               !(fabsf(rintf(numbers.values[at - HEADER_NUMBERS] / TICK)) <= MOST_TICKS);
    }
    __syncthreads();
  }
  int length = 0;
  for (int at = threadIdx.x; at < numbers.count; at += THREADS) length += numbers.code(at).length;
  int64 bits = OPENING_BITS, faults = 0;
  sum_before(length, bits);
  sum_before(unfit, faults);
  if (threadIdx.x == 0) sizes[blockIdx.x] = faults ? 0 : (bits + 7) / 8;
}

// `content` begins as zeros.
extern "C" __global__ void __launch_bounds__(THREADS)
    encode(const Chunk* __restrict__ chunks, const float* __restrict__ data, int64 dim,
           unsigned char* widths, const int64* __restrict__ bounds, uint64* content) {
  const Numbers numbers(chunks, data, dim, widths);
  int64 position = 8 * bounds[blockIdx.x];
  if (threadIdx.x == 0) {
    put(content, position, {MARK | uint64(numbers.widths[0]) << MARK_BITS, OPENING_BITS});
  }
  position += OPENING_BITS;
  for (int first = 0; first < numbers.count; first += THREADS) {
    const int at = first + threadIdx.x;
    const Code code = at < numbers.count ? numbers.code(at) : Code{0, 0};
    const int64 start = position;
    put(content, start + sum_before(code.length, position), code);
  }
}

// The 64 bits from a position. It never reads past the word `last`.
__device__ __forceinline__ uint64 peek(const uint64* content, int64 position, int64 last) {
  const int64 word = min(position >> 6, last);
  const int shift = position & 63;
  return content[word] >> shift | content[min(word + 1, last)] << 1 << (63 - shift);
}

// Damage gives wrong values, and nothing worse. `result` begins as zeros.
extern "C" __global__ void __launch_bounds__(WARP)
    decode(const Chunk* __restrict__ chunks, const uint64* __restrict__ content,
           const int64* __restrict__ bounds, int64 dim, unsigned* result) {
  const Chunk chunk = chunks[blockIdx.x];
  unsigned* numbers = result + chunk.first_frame * dim;
  const int count = chunk.frames * dim;
  if (threadIdx.x == 0) {
    const int64 last = (bounds[blockIdx.x + 1] - 1) / 8;
    int64 position = 8 * bounds[blockIdx.x] + OPENING_BITS;
    int width = min(int(peek(content, position - 5, last) & 31), WIDEST), before = width;
    for (int at = -HEADER_NUMBERS; at < count;) {
      const uint64 word = peek(content, position, last);
      if (width == 0) {
        const int lower = __ffs(unsigned(word) | 1 << WIDEST) - 1;
        at += 1 << lower | low_bits(word >> (lower + 1), lower);
        position += 2 * lower + 1, before = 0, width = 1;
        continue;
      }
      const int steps = word & 1, after = min(width + steps * (int(word & 2) - 1), WIDEST);
      const int own_bits = width - (width >= max(before, after));
      const unsigned number = low_bits(word >> (1 + steps), own_bits) | 1 << own_bits;
      if (at >= 0) numbers[at] = low_bits(number, width);
      position += 1 + steps + own_bits, before = width, width = after, ++at;
    }
  }
  __syncthreads();
  for (int column = threadIdx.x; column < dim; column += WARP) {
    unsigned ticks = 0;
    for (int at = column; at < count; at += dim) {
      ticks += numbers[at] >> 1 ^ -(numbers[at] & 1);
      numbers[at] = __float_as_int(int(ticks) * TICK);
    }
  }
}
