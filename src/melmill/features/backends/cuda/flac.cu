// Decodes spans of FLAC frames (RFC 9639), in three steps:
//   find_headers   looks at every byte for what may be a frame header;
//   link_frames    keeps those that lead to the next header with a CRC-16 that holds;
//   decode_frames  decodes a frame to a thread, and checks that the frames fill the span.
//
// Constants from flac.py: TILE_BYTES, FRAME_THREADS.

#include "flac_frame.cuh"

// What is known of the frame, if any, that begins within min_block samples. Starts as zeros.
struct Slot {
  // The earliest and the latest header that claim it, each coded so that atomicMax keeps it. Audio
  // can look like a header by chance; with two claims, the true one is still there.
  int bytes_from_earliest, bytes_through_latest;
  int begin, end;  // The frame, in the span's bytes; `end` stays 0 if there is none.
  int first;       // Its first sample.

  __device__ int claims(int length) const {
    if (bytes_through_latest == 0) return 0;
    return claim(0, length) == claim(1, length) ? 1 : 2;
  }
  __device__ int claim(int which, int length) const {
    return which == 0 ? length - bytes_from_earliest : bytes_through_latest - 1;
  }
};

__device__ inline int span_of_slot(const Span* spans, int count, i64 slot) {
  return find_span(spans, count, slot, [](const Span& span) { return span.first_slot; });
}

// Bit 8 * b + w is set if a sync code may begin at byte b of word w.
__device__ inline u32 sync_codes(uint4 chunk) {
  const u32 words[] = {chunk.x, chunk.y, chunk.z, chunk.w, 0xF8};  // The next byte might fit.
  u32 found = 0;
#pragma unroll
  for (int w = 0; w < 4; ++w) {
    const u32 following = words[w] >> 8 | words[w + 1] << 24;
    const u32 match = words[w] & ((following ^ 0x06060606) | 0x01010101);  // FF at FF F8, FF F9.
    found |= (((match & 0x7F7F7F7F) + 0x01010101) & match & 0x80808080) >> (7 - w);
  }
  return found;
}

// A block to a tile of a span's bytes.
extern "C" __global__ void find_headers(const u8* data, const Span* spans, int span_count,
                                        Slot* slots) {
  const Span& span = spans[find_span(spans, span_count, blockIdx.x,
                                     [](const Span& span) { return span.first_tile; })];
  const Bytes bytes = span.bytes(data);
  const int tile = bytes.first_chunk() + int(blockIdx.x - span.first_tile) * TILE_BYTES;
  const int stop = tile + TILE_BYTES < bytes.length ? tile + TILE_BYTES : bytes.length;
  for (int chunk = tile + 16 * int(threadIdx.x); chunk < stop; chunk += 16 * int(blockDim.x)) {
    for (u32 found = sync_codes(bytes.chunk(chunk)); found; found &= found - 1) {
      const int bit = __ffs(found) - 1, at = chunk + bit % 8 * 4 + bit / 8;
      const Header header = parse_header(bytes.slice(at, bytes.length), span);
      if (!header.valid) continue;
      Slot& slot = slots[span.slot(header.first)];
      atomicMax(&slot.bytes_from_earliest, bytes.length - at);
      atomicMax(&slot.bytes_through_latest, at + 1);
    }
  }
}

// Where the frame with this header ends, or 0 if it is no frame.
__device__ inline int find_end(Bytes bytes, const Span& span, const Slot* slots, int begin,
                               const Header& header) {
  // Well above any frame that an encoder writes; it bounds the work that damage can cause.
  const int longest = int(span.channels) * (8 * header.size + 256);
  const int next = header.first + header.size;
  const Slot* following = next < span.samples ? &slots[span.slot(next)] : nullptr;
  for (int i = 0; i < (following ? following->claims(bytes.length) : 1); ++i) {
    const int end = following ? following->claim(i, bytes.length) : bytes.length;
    if (end > begin + header.length && end - begin <= longest &&
        crc16_holds(bytes.slice(begin, end))) {
      return end;
    }
  }
  return 0;
}

// A thread to a slot. Adds up the bytes of each span's frames in `framed`.
extern "C" __global__ void link_frames(const u8* data, const Span* spans, int span_count,
                                       Slot* slots, i64 slot_count, u64* framed) {
  const i64 index = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index >= slot_count) return;
  const int item = span_of_slot(spans, span_count, index);
  const Span& span = spans[item];
  const Bytes bytes = span.bytes(data);
  Slot& slot = slots[index];
  for (int i = 0; i < slot.claims(bytes.length); ++i) {
    const int begin = slot.claim(i, bytes.length);
    const Header header = parse_header(bytes.slice(begin, bytes.length), span);
    if (const int end = find_end(bytes, span, slots, begin, header)) {
      slot.begin = begin;
      slot.end = end;
      slot.first = header.first;
      atomicAdd(&framed[item], u64(end - begin));
      return;
    }
  }
}

// A thread to a slot. `ok` starts true. It stays so if a frame opens the span, each leads to the
// next or to the span's end, and their bytes add up to the span's, which leaves room for no other.
extern "C" __global__ void __launch_bounds__(FRAME_THREADS)
    decode_frames(const u8* data, const Span* spans, int span_count, const Slot* slots,
                  i64 slot_count, const u64* framed, short* shorts, float* floats, int* held,
                  bool* ok) {
  __shared__ u32 rings[BitReader::RING_WORDS * FRAME_THREADS];
  const i64 index = i64(blockIdx.x) * FRAME_THREADS + threadIdx.x;
  if (index >= slot_count) return;
  const int item = span_of_slot(spans, span_count, index);
  const Span& span = spans[item];
  const Slot slot = slots[index];
  const bool opens_span = slot.end != 0 && slot.begin == 0 && slot.first == 0;
  if (framed[item] != u64(span.length) || (index == span.first_slot && !opens_span)) {
    ok[item] = false;
    return;
  }
  if (slot.end == 0) return;

  const Bytes frame = span.bytes(data).slice(slot.begin, slot.end);
  const Header header = parse_header(frame, span);
  const int next = header.first + header.size;
  if (next < span.samples) {
    const Slot& following = slots[span.slot(next)];
    if (following.end == 0 || following.begin != slot.end || following.first != next) {
      ok[item] = false;
    }
  }
  BitReader reader(frame.slice(header.length, frame.length), rings + threadIdx.x, FRAME_THREADS);
  if (!decode_frame(reader, header, span, {shorts, floats, held})) ok[item] = false;
}
