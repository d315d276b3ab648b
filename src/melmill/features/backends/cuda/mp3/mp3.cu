// Decodes spans of MP3 frames, in four steps:
//   find_frames      follows the headers from each frame to the next;
//   join_main_data   puts what follows each frame's side information end to end, so that the bit
//                    reservoir is only an offset;
//   unpack_granules  reads a granule's scale factors and Huffman codes;
//   synthesize       turns a tile of granules into samples.
//
// `ok` starts true for each span. Only find_frames decides whether the others may work on it.

#include "synthesis.cuh"

constexpr int NO_FRAMES = -1;  // In a span's first place.
constexpr float LOUDEST = 8;   // Beyond this the CPU decides, which has the limit on amplitude.

// A warp to a span, of which one thread works: each step waits for the one before.
extern "C" __global__ void find_frames(const Span* spans, int span_count, bool* ok,
                                       const Tables* tables, const u8* data, Place* places) {
  const int item = (blockIdx.x * blockDim.x + threadIdx.x) / WARP;
  if (item >= span_count || threadIdx.x % WARP) return;
  const Span span = spans[item];
  const Bytes bytes = span.bytes(data);
  places += span.first_place;
  Place place = {0, 0};
  bool is_sound = ok[item] && span.end_granule() <= span.frames * (span.is_mpeg1() ? 2 : 1);
  for (int frame = 0; frame < span.frames && is_sound; ++frame) {
    const Header header(bytes, place.frame);
    const int size = header.frame_bytes(span, *tables);
    const int main = size - header.length() - span.side_bytes();
    places[frame] = place;
    place = {place.frame + size, place.main + main};
    is_sound = main >= 0;
  }
  places[span.frames] = place;
  if (!is_sound || place.frame != bytes.length) places[0].frame = NO_FRAMES, ok[item] = false;
}

// A warp to a frame.
extern "C" __global__ void join_main_data(const Span* spans, int span_count, const bool*,
                                          const u8* data, const Place* places, i64 place_count,
                                          u8* main) {
  const i64 index = (i64(blockIdx.x) * blockDim.x + threadIdx.x) / WARP;
  if (index >= place_count) return;
  const Span& span =
      spans[find_span(spans, span_count, index, [](const Span& span) { return span.first_place; })];
  if (places[span.first_place].frame == NO_FRAMES || index == span.first_place + span.frames) return;
  const Place own = places[index], next = places[index + 1];
  const Bytes bytes = span.bytes(data).slice(next.frame - (next.main - own.main), next.frame);
  main += span.first_main + own.main;
  for (int i = threadIdx.x % WARP; i < bytes.length; i += WARP) main[i] = bytes[i];
}

// A thread to a granule. One before the file, or in doubt, is left as silence.
extern "C" __global__ void unpack_granules(const Span* spans, int span_count, bool* ok,
                                           const Tables* tables, const u8* data,
                                           const Place* places, const u8* main, i64 granule_count,
                                           Spectrum* spectra) {
  const i64 index = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index >= granule_count) return;
  const int item =
      find_span(spans, span_count, index, [](const Span& span) { return span.first_granule; });
  const Span& span = spans[item];
  spectra += span.first_spectrum + (index - span.first_granule) * span.channels;
  const auto silence = [&] {
    for (Spectrum* own = spectra; own < spectra + span.channels; ++own) {
      own->lines = own->layout = own->block_type = own->is_mixed = 0;
    }
  };
  silence();
  const int granule = span.lowest_granule() + int(index - span.first_granule);
  places += span.first_place;
  if (granule < 0 || places[0].frame == NO_FRAMES) return;

  const int per_frame = span.is_mpeg1() ? 2 : 1, number = granule / per_frame;
  const auto frame_at = [&](int i) { return Frame(span, span.bytes(data), places[i].frame); };
  const Frame frame = frame_at(number);
  const int begin = places[number].main - frame.reservoir();
  const int earliest = number ? max(0, places[number - 1].main - frame_at(number - 1).reservoir()) : 0;
  if (begin >= earliest) {
    const Bytes own = {main + span.first_main + begin, places[number + 1].main - begin};
    if (Granule(span, frame, granule % per_frame, own, *tables).unpack(spectra)) return;
  }
  silence();
  ok[item] = false;
}

// A block to a tile of granules. Its first LEAD_GRANULES serve only the overlap and the history.
extern "C" __global__ void __launch_bounds__(TILE_WARPS * WARP, 2)
    synthesize(const Span* spans, int span_count, bool* ok, const Tables* __restrict__ tables,
               const Spectrum* __restrict__ spectra, float* __restrict__ output) {
  __shared__ float tile[TILE_WARPS * SLOTS * ROW];
  const int item =
      find_span(spans, span_count, blockIdx.x, [](const Span& span) { return span.first_tile; });
  const Span& span = spans[item];
  if (span.channel < 0 || span.channel >= span.channels) return;
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  const int number = int(blockIdx.x - span.first_tile) * (TILE_WARPS - LEAD_GRANULES) + warp;
  const int granule = span.lowest_granule() + number;
  const bool exists = granule < span.end_granule();
  float* own = tile + warp * SLOTS * ROW;

  float halves[2 * SLOTS] = {};
  if (exists) {
    spectra += span.first_spectrum + number * span.channels;
    dequantize(spectra, span, *tables, lane, own);
    __syncwarp();
    to_subband(own, spectra[span.channel], lane, *tables, halves);
    __syncwarp();
  }
#pragma unroll
  for (int slot = 0; slot < SLOTS; ++slot) own[slot * ROW + lane] = halves[slot];
  __syncthreads();
  if (warp + 1 < TILE_WARPS) {
#pragma unroll
    for (int slot = SLOTS; slot < 2 * SLOTS; ++slot) own[slot * ROW + lane] += halves[slot];
  }
  __syncthreads();
  if (threadIdx.x < TILE_WARPS * SLOTS) transform_row(tile + threadIdx.x * ROW);
  __syncthreads();
  if (!exists || warp < LEAD_GRANULES) return;

  float samples[SLOTS] = {};
  filter_rows(own, lane, *tables, samples);
  const int first = granule * GRANULE + lane - int(span.first), count = int(span.count);
  output += span.first_output;
#pragma unroll
  for (int slot = 0; slot < SLOTS; ++slot) {
    const int at = first + slot * SUBBANDS;
    if (at < 0 || at >= count) continue;
    output[at] = samples[slot];
    if (fabsf(samples[slot]) > LOUDEST) ok[item] = false;
  }
}
