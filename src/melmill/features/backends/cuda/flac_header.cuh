// Frame headers (RFC 9639, section 9.1).

#include "flac_bits.cuh"

// A row of the table that flac.py builds.
struct Span {
  i64 rate, channels, bits, min_block, max_block;  // From STREAMINFO.
  i64 offset, length;                              // Its bytes, in the uploaded data.
  i64 begin_sample, samples;                       // What they hold, of the file's samples.
  i64 channel;                                     // The one that is wanted.
  i64 first_tile, first_slot, first_output;        // Its share of the work and of the buffers.

  __device__ Bytes bytes(const u8* data) const { return {data + offset, int(length)}; }

  // No two frames begin within min_block samples, so each has a slot to itself.
  __device__ i64 slot(int first) const { return first_slot + first / int(min_block); }
};

enum class Stereo { NONE, LEFT_SIDE, SIDE_RIGHT, MID_SIDE };

struct Header {
  bool valid;
  int length;  // In bytes.
  int first;   // Its first sample, counted from the span's.
  int size;    // In samples.
  Stereo stereo;
};

__constant__ const int CODED_RATES[12] = {0,     88200, 176400, 192000, 8000,  16000,
                                          22050, 24000, 32000,  44100,  48000, 96000};
__constant__ const int CODED_DEPTHS[8] = {0, 8, 12, -1, 16, 20, 24, 32};

__device__ inline bool crc8_holds(Bytes bytes) {
  u32 crc = 0;
  for (int at = 0; at < bytes.length; ++at) {
    crc ^= bytes[at];
    for (int bit = 0; bit < 8; ++bit) crc = crc << 1 ^ (crc & 0x80 ? 0x107 : 0);
  }
  return crc == 0;
}

// Valid if `bytes` begin with a header that agrees with STREAMINFO, for samples within the span.
__device__ inline Header parse_header(Bytes bytes, const Span& span) {
  if (bytes[0] != 0xFF || (bytes[1] | 1) != 0xF9) return {};
  const bool counts_samples = bytes[1] & 1;
  const int size_code = bytes[2] >> 4, rate_code = bytes[2] & 15;
  const int channel_code = bytes[3] >> 4, depth_code = bytes[3] >> 1 & 7;
  if (size_code == 0 || rate_code == 15 || channel_code > 10 || bytes[3] & 1) return {};
  if ((channel_code < 8 ? channel_code + 1 : 2) != span.channels) return {};
  if (depth_code != 0 && CODED_DEPTHS[depth_code] != span.bits) return {};
  if (!counts_samples && span.min_block != span.max_block) return {};

  // The frame's number, or its first sample's, is coded like UTF-8.
  const int leading_ones = __clz(~(bytes[4] << 24));
  if (leading_ones == 1 || leading_ones > (counts_samples ? 7 : 6)) return {};
  i64 number = bytes[4] & 0x7F >> leading_ones;
  int at = 5;
  for (; at < 4 + leading_ones; ++at) {
    if (bytes[at] >> 6 != 2) return {};
    number = number << 6 | (bytes[at] & 0x3F);
  }
  const i64 first = (counts_samples ? number : number * span.max_block) - span.begin_sample;

  const auto read = [&](int count) {
    int value = 0;
    while (count--) value = value << 8 | bytes[at++];
    return value;
  };
  const int size = size_code == 1   ? 192
                   : size_code <= 5 ? 144 << size_code
                   : size_code <= 7 ? read(size_code - 5) + 1
                                    : 1 << size_code;
  const i64 rate = rate_code == 0    ? span.rate
                   : rate_code <= 11 ? CODED_RATES[rate_code]
                   : rate_code == 12 ? read(1) * 1000
                                     : read(2) * (rate_code == 13 ? 1 : 10);
  const int length = at + 1;
  if (rate != span.rate || size > span.max_block) return {};
  if (first < 0 || first + size > span.samples) return {};
  if (length > bytes.length || !crc8_holds(bytes.slice(0, length))) return {};
  return {true, length, int(first), size, Stereo(channel_code < 8 ? 0 : channel_code - 7)};
}
