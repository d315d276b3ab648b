// From a frame's subframes to the samples of one channel (RFC 9639, sections 4.2 and 9.3).

#include "flac_header.cuh"
#include "flac_subframe.cuh"

// A group, as it moves to and from memory: in 16-byte pieces where it is whole and aligned.
template <class T>
struct alignas(16) Packet {
  T items[GROUP];

  __device__ static bool fits(const T* address, int count) {
    return count == GROUP && reinterpret_cast<u64>(address) % 16 == 0;
  }
  __device__ void store(T* to, int count) const {
    if (fits(to, count)) {
      *reinterpret_cast<Packet*>(to) = *this;
      return;
    }
#pragma unroll
    for (int i = 0; i < GROUP; ++i) {
      if (i < count) to[i] = items[i];
    }
  }
  __device__ static Packet load(const T* from, int count) {
    if (fits(from, count)) return *reinterpret_cast<const Packet*>(from);
    Packet packet;
#pragma unroll
    for (int i = 0; i < GROUP; ++i) packet.items[i] = i < count ? from[i] : 0;
    return packet;
  }
};

// Where samples go, all three indexed alike. One of the first two is null.
struct Output {
  short* shorts;  // Scaled to 16 bits.
  float* floats;  // Scaled to a full scale of 1.
  int* held;      // The first subframe of a stereo frame, until the second is known.

  __device__ void write(i64 at, const Group& values, int count, int bits) const {
    if (shorts) {
      Packet<short> packet;
#pragma unroll
      for (int i = 0; i < GROUP; ++i) packet.items[i] = short(u32(values[i]) << (16 - bits));
      packet.store(shorts + at, count);
    } else {
      Packet<float> packet;
#pragma unroll
      for (int i = 0; i < GROUP; ++i) {
        packet.items[i] = int(u32(values[i]) << (32 - bits)) * 0x1p-31f;
      }
      packet.store(floats + at, count);
    }
  }
};

struct Pair {
  u32 left, right;
};

// From the two subframes of a frame that codes their difference, the side. The mid is their mean,
// rounded down, so it lies half the side, rounded down, above the right channel.
__device__ inline Pair unmix(Stereo stereo, u32 first, u32 second) {
  if (stereo == Stereo::LEFT_SIDE) return {first, first - second};
  const u32 right = stereo == Stereo::SIDE_RIGHT ? second : first - (int(second) >> 1);
  const u32 side = stereo == Stereo::SIDE_RIGHT ? first : second;
  return {right + side, right};
}

// Reads all that follows the header, and writes the wanted channel. False if the frame is invalid.
__device__ inline bool decode_frame(BitReader& reader, const Header& header, const Span& span,
                                    const Output& output) {
  const i64 start = span.first_output + header.first;
  const int bits = span.bits, channels = span.channels, wanted = span.channel;
  const bool mixed = header.stereo != Stereo::NONE;
  const int side = !mixed ? -1 : header.stereo == Stereo::SIDE_RIGHT ? 0 : 1;
  u32 magnitudes = 0;
  bool valid = true;
  for (int subframe = 0; valid && subframe < channels; ++subframe) {
    const auto emit = [&](int at, Group& values, int count) {
      if (mixed && subframe == 0) {
        Packet<int> first;
#pragma unroll
        for (int i = 0; i < GROUP; ++i) first.items[i] = values[i];
        first.store(output.held + start + at, count);
      } else if (mixed || subframe == wanted) {
        if (mixed) {
          const auto first = Packet<int>::load(output.held + start + at, count);
#pragma unroll
          for (int i = 0; i < GROUP; ++i) {
            const Pair pair = unmix(header.stereo, first.items[i], values[i]);
            if (i < count) magnitudes |= magnitude(pair.left) | magnitude(pair.right);
            values[i] = wanted == 0 ? pair.left : pair.right;
          }
        }
        output.write(start + at, values, count, bits);
      }
    };
    valid = decode_subframe(reader, bits + (subframe == side), header.size, emit);
  }
  // Zeros up to a whole byte, then the CRC-16 and nothing else.
  const int padding = reader.bits_left() - 16;
  if (!valid || padding < 0 || padding > 7) return false;
  return reader.read(padding) == 0 && magnitudes >> (bits - 1) == 0;
}
