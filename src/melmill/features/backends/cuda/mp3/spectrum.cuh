// From one granule's bits to its whole numbers and gains. A function that returns false has met
// something that the standard forbids, or that decoders disagree on.

#include "scale_factors.cuh"

// One channel of a granule. The wanted channel's spectrum is the sum over all of them.
struct Spectrum {
  u32 pairs[GRANULE / 2];  // Of 16-bit values, in the stream's order.
  float gains[MOST_BANDS];
  int lines;  // The rest are zero, and are not written.
  u8 layout, block_type, is_mixed;

  __device__ int value(int line) const { return short(pairs[line / 2] >> line % 2 * 16); }
};

__device__ inline int read_code(BitReader& reader, int root, const Tables& tables) {
  const u32 bits = reader.peek();
  int node = tables.node(root + int(bits >> (32 - FIRST_BITS))), taken = 0;
  for (int seen = FIRST_BITS; node < 0; seen += FURTHER_BITS) {
    node = tables.node(int(bits << seen >> (32 - FURTHER_BITS)) - node);
    taken = seen;
  }
  reader.skip(taken + (node >> 8));
  return node & 255;
}

// With its further bits and its sign, as half of a pair.
__device__ inline u32 read_value(BitReader& reader, int value, int linbits) {
  const int further = value == 15 ? linbits : 0, bits = reader.read(value ? further + 1 : 0);
  value += bits >> 1;
  return u32(bits & 1 ? -value : value) & 0xFFFF;
}

__device__ inline u32 read_pair(BitReader& reader, int x, int y, int linbits) {
  const u32 first = read_value(reader, x, linbits);
  return first | read_value(reader, y, linbits) << 16;
}

__device__ inline bool read_values(BitReader& reader, const Part& part, int rate,
                                   const Tables& tables, Spectrum& spectrum) {
  const unsigned short* starts = tables.band_starts[rate][LONG];
  int region1 = starts[part.region0 + 1], region2 = starts[part.region0 + part.region1 + 2];
  if (part.is_switched) {
    region1 = part.layout() == LONG ? starts[8] : tables.band_starts[rate][SHORT][9];
    region2 = GRANULE;
  }
  int line = 0;
  for (; line < 2 * part.big_values; line += 2) {
    const int table = part.table((line >= region1) + (line >= region2));
    if (table == 4 || table == 14) return false;
    const int code = read_code(reader, tables.roots[table], tables);
    spectrum.pairs[line / 2] = read_pair(reader, code >> 4, code & 15, tables.linbits[table]);
  }
  if (reader.position() > part.end) return false;
  for (; line + 4 <= GRANULE; line += 4) {
    const int code = read_code(reader, tables.roots[part.quad_table], tables);
    if (reader.position() >= part.end) break;  // It was padding.
    spectrum.pairs[line / 2] = read_pair(reader, code >> 3, code >> 2 & 1, 0);
    spectrum.pairs[line / 2 + 1] = read_pair(reader, code >> 1 & 1, code & 1, 0);
    if (reader.position() > part.end) return false;
  }
  spectrum.lines = line;
  return true;
}

class Granule {
 public:
  // `main` is the main data from where the frame's granules begin to where the frame ends.
  __device__ Granule(const Span& span, const Frame& frame, int number, Bytes main,
                     const Tables& tables)
      : span_(span), frame_(frame), number_(number), main_(main), tables_(tables) {}

  __device__ bool unpack(Spectrum* spectra) {
    for (int channel = 0; channel < span_.channels; ++channel) {
      if (!read(channel, spectra[channel])) return false;
    }
    if (frame_.header.has_intensity() || frame_.header.has_mid_side()) return mix(spectra[0], spectra[1]);
    if (span_.channels == 2) spectra[1 - span_.channel].lines = 0;
    return true;
  }

 private:
  __device__ bool read(int channel, Spectrum& spectrum) {
    const bool is_mpeg1 = span_.is_mpeg1();
    part_ = frame_.part(number_, channel);
    const Layout layout = part_.layout();
    if (part_.end > 8 * main_.length || part_.big_values > GRANULE / 2) return false;
    if (part_.is_switched && part_.block_type == NORMAL_BLOCK) return false;
    if (part_.is_mixed && span_.rate >= 6) return false;

    factors_ = {};
    const int kept = number_ && layout == LONG ? frame_.shared_groups(channel) : 0;
    if (kept) {
      const Part earlier = frame_.part(0, channel);
      if (earlier.layout() != LONG) return false;
      BitReader reader(main_, earlier.begin);
      factors_.read(reader, scheme_of(earlier, true, false), LONG, 0);
      if (reader.position() > earlier.end) return false;
    }
    BitReader reader(main_, part_.begin);
    const Scheme scheme = scheme_of(part_, is_mpeg1, channel && frame_.header.has_intensity());
    factors_.read(reader, scheme, layout, kept);
    part_.preflag |= scheme.number == 2;

    const Bands bands(layout, is_mpeg1);
    for (int band = 0; band < bands.count; ++band) {
      spectrum.gains[band] = factors_.gain(band, bands, part_, tables_);
    }
    spectrum.layout = layout, spectrum.block_type = part_.block_type;
    spectrum.is_mixed = part_.is_mixed;
    return read_values(reader, part_, int(span_.rate), tables_, spectrum);
  }

  // Scales the gains of both, so that their sum is the wanted channel.
  __device__ bool mix(Spectrum& left, Spectrum& right) const {
    if (left.layout != right.layout) return false;
    const Bands bands(Layout(right.layout), span_.is_mpeg1());
    const int wanted = int(span_.channel), windows = right.layout == LONG ? 1 : 3;
    const bool has_intensity = frame_.header.has_intensity();
    if (has_intensity && part_.begin == part_.end) return false;
    if (has_intensity && right.layout == MIXED && !span_.is_mpeg1()) return false;

    int heard = 0;  // A bit for each window in which the right has a value here or further up.
    for (int band = bands.count - 1; band >= 0; --band) {
      float of_left = !wanted, of_right = wanted;
      if (frame_.header.has_mid_side()) of_left = HALF_ROOT, of_right = wanted ? -HALF_ROOT : HALF_ROOT;
      if (has_intensity) {
        const int own = band < bands.long_ones ? 7 : 1 << bands.window(band);
        if (holds_values(right, band)) heard |= own;
        const bool is_top = band >= bands.count - windows;  // It has no factor of its own.
        const int source = is_top ? band - windows : band, position = factors_.of[source];
        const bool is_off = span_.is_mpeg1() ? position >= 7 : factors_.are_highest >> source & 1;
        if (heard & own) {
          if (is_top && windows == 3 && position != 7) return false;
        } else if (is_off != (position == 7) || position > 15) {
          return false;
        } else if (!is_off) {
          of_left = share(position, wanted);
        }
      }
      left.gains[band] *= of_left, right.gains[band] *= of_right;
    }
    return true;
  }

  __device__ bool holds_values(const Spectrum& spectrum, int band) const {
    const unsigned short* starts = tables_.band_starts[span_.rate][spectrum.layout];
    for (int line = starts[band]; line < min(int(starts[band + 1]), spectrum.lines); line += 2) {
      if (spectrum.pairs[line / 2]) return true;
    }
    return false;
  }

  // How much of the left's values intensity stereo gives to this channel.
  __device__ float share(int position, int channel) const {
    if (span_.is_mpeg1()) return tables_.left_shares[channel ? 6 - position : position];
    const int steps = position % 2 == channel ? 0 : (position + 1) / 2;
    return tables_.two_to_quarters(-(steps << (part_.compress & 1)));
  }

  static constexpr float HALF_ROOT = 0.70710678f;
  const Span& span_;
  const Frame& frame_;
  int number_;
  Bytes main_;
  const Tables& tables_;
  Part part_;  // This and the next are of the channel last read.
  ScaleFactors factors_;
};
