// The bits of a FLAC stream.

#include "bytes.cuh"

__device__ inline u32 big_endian(u32 word) { return __byte_perm(word, 0, 0x0123); }

// Whether these bytes end in the CRC-16 of those before, that is, whether the CRC's polynomial
// divides them. It is (x + 1)(x^15 + x + 1), and neither factor needs a table: the first divides
// what has even parity, and the second divides x^60 + x^4 + 1, which takes a word at a time.
// Zeros before or after the bytes change nothing.
__device__ inline bool crc16_holds(Bytes bytes) {
  constexpr int IN_FLIGHT = 8;
  u32 parity = 0;
  u64 remainder = 0;
  for (int at = bytes.first_chunk(); at < bytes.length; at += 16 * IN_FLIGHT) {
    uint4 chunks[IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; ++i) chunks[i] = bytes.chunk(at + 16 * i);
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; ++i) {
      const u32 words[] = {chunks[i].x, chunks[i].y, chunks[i].z, chunks[i].w};
#pragma unroll
      for (int w = 0; w < 4; ++w) {
        const u64 carry = remainder >> 28;
        remainder = ((remainder & 0xFFFFFFF) << 32 | big_endian(words[w])) ^ carry ^ carry << 4;
        parity ^= words[w];
      }
    }
  }
  while (const u64 carry = remainder >> 15) remainder = (remainder & 0x7FFF) ^ carry ^ carry << 1;
  return remainder == 0 && __popc(parity) % 2 == 0;
}

// Reads one thread's bits. The threads of a warp read far apart, so that at almost every sample
// one of them would wait for memory, and the rest with it. Instead each keeps a ring of words in
// its own bank of shared memory, and asks for the next 32 bytes well before it needs them.
class BitReader {
 public:
  static constexpr int RING_WORDS = 32;
  static constexpr int PEEKS = 16;  // How many times peek() and skip(32) may follow top_up().

  __device__ BitReader(Bytes bytes, u32* ring, int stride)
      : bytes_(bytes), ring_(ring), stride_(stride), position_(-8 * bytes.first_chunk()) {
    request();
  }

  __device__ void top_up() {
    while (filled_ < position_ / 32 + PEEKS + 2) {
      const u32 words[] = {next_[0].x, next_[0].y, next_[0].z, next_[0].w,
                           next_[1].x, next_[1].y, next_[1].z, next_[1].w};
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        ring_[(filled_ % RING_WORDS + i) * stride_] = big_endian(words[i]);
      }
      filled_ += 8;
      request();
    }
  }

  // The next 32 bits.
  __device__ u32 peek() const {
    const u32 index = position_ / 32;
    return __funnelshift_l(word(index + 1), word(index), position_);
  }
  __device__ void skip(int bits) { position_ += bits; }

  // Numbers of 0 to 31 bits. `take_signed` is one peek; the others top up for themselves.
  __device__ int take_signed(int bits) {
    const int value = bits ? int(peek()) >> (32 - bits) : 0;
    skip(bits);
    return value;
  }
  __device__ int read_signed(int bits) {
    top_up();
    return take_signed(bits);
  }
  __device__ u32 read(int bits) { return read_signed(bits) & ((1u << bits) - 1); }

  // Counts the zeros before a one. If there is none, bits_left() ends up negative.
  __device__ u32 read_unary() {
    u32 count = 0;
    int zeros;
    do {
      top_up();
      zeros = __clz(peek());
      count += zeros;
      skip(zeros);
    } while (zeros == 32 && bits_left() > 0);
    skip(1);
    return count;
  }

  __device__ int bits_left() const {
    return 8 * (bytes_.length - bytes_.first_chunk()) - int(position_);
  }

 private:
  __device__ u32 word(u32 index) const { return ring_[index % RING_WORDS * stride_]; }

  __device__ void request() {
    const int at = bytes_.first_chunk() + 4 * int(filled_);
    next_[0] = bytes_.chunk(at);
    next_[1] = bytes_.chunk(at + 16);
  }

  Bytes bytes_;
  u32* ring_;
  int stride_;
  u32 position_;    // In bits, from the first chunk.
  u32 filled_ = 0;  // In words, likewise.
  uint4 next_[2];
};
