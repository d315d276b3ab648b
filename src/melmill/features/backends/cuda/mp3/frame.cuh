// A frame's header and side information (ISO/IEC 11172-3 and 13818-3, layer III).

#include "tables.cuh"

// Frames that follow one another in a file, and the samples wanted of them.
struct Span {
  i64 offset, length, frames;
  i64 rate;  // Its number: 0 to 2 in MPEG-1, 3 to 5 in MPEG-2, 6 to 8 in MPEG-2.5.
  i64 channels, channel;
  i64 first, count;
  i64 first_main, first_place, first_granule, first_spectrum, first_tile, first_output;

  __device__ Bytes bytes(const u8* data) const { return {data + offset, int(length)}; }
  __device__ bool is_mpeg1() const { return rate < 3; }
  __device__ int side_bytes() const {
    return is_mpeg1() ? (channels == 1 ? 17 : 32) : (channels == 1 ? 9 : 17);
  }
  // The granules that the wanted samples depend on. The first may lie before the file.
  __device__ int lowest_granule() const { return int(first / GRANULE) - LEAD_GRANULES; }
  __device__ int end_granule() const { return int((first + count + GRANULE - 1) / GRANULE); }
};

// Where a frame begins: in its span's bytes, and in the main data of all its span's frames.
struct Place {
  int frame, main;
};

struct Header {
  u32 bits;

  __device__ Header(Bytes bytes, int at)
      : bits(bytes[at] << 24 | bytes[at + 1] << 16 | bytes[at + 2] << 8 | bytes[at + 3]) {}

  __device__ int length() const { return bits >> 16 & 1 ? 4 : 6; }  // With its CRC.
  __device__ int mode() const { return bits >> 6 & 3; }
  __device__ bool has_intensity() const { return mode() == 1 && bits & 0x10; }
  __device__ bool has_mid_side() const { return mode() == 1 && bits & 0x20; }

  // 0 unless it is a frame of this span's kind.
  __device__ int frame_bytes(const Span& span, const Tables& tables) const {
    const u32 rate = u32(span.rate), version = rate < 3 ? 3 : rate < 6 ? 2 : 0;
    const bool fits = (bits & 0xFFFE0C00) == (0xFFE20000 | version << 19 | rate % 3 << 10) &&
                      (mode() == 3) == (span.channels == 1);
    const int size = tables.frame_bytes[rate][bits >> 12 & 15];
    return fits && size ? size + int(bits >> 9 & 1) : 0;
  }
};

class BitReader {
 public:
  __device__ BitReader(Bytes bytes, int position)
      : bytes_(bytes), position_(position), high_(word(position / 32)), low_(word(position / 32 + 1)) {}

  __device__ int position() const { return position_; }
  __device__ u32 peek() const { return __funnelshift_l(low_, high_, position_); }

  // Of at most 31 bits.
  __device__ void skip(int bits) {
    if ((position_ & 31) + bits >= 32) high_ = low_, low_ = word((position_ >> 5) + 2);
    position_ += bits;
  }
  __device__ int read(int bits) {
    const u32 value = peek() >> 1 >> (31 - bits);
    skip(bits);
    return value;
  }

 private:
  __device__ u32 word(int index) const { return Header(bytes_, 4 * index).bits; }

  Bytes bytes_;
  int position_;
  u32 high_, low_;
};

// How one channel of one granule is coded.
struct Part {
  int begin, end;  // In bits of the frame's main data.
  int big_values, global_gain, compress, block_type = NORMAL_BLOCK;
  bool is_switched, is_mixed = false, preflag = false;
  int tables, subblock_gains = 0;  // Three fields each, of 5 and of 3 bits.
  int region0 = 0, region1 = 0, scale, quad_table;

  __device__ Layout layout() const {
    return block_type != SHORT_BLOCKS ? LONG : is_mixed ? MIXED : SHORT;
  }
  __device__ int table(int region) const { return tables >> 5 * (2 - region) & 31; }
  __device__ int subblock_gain(int window) const { return subblock_gains >> 3 * (2 - window) & 7; }
};

class Frame {
 public:
  const Header header;

  __device__ Frame(const Span& span, Bytes bytes, int at)
      : header(bytes, at),
        side_(bytes.slice(at + header.length(), at + header.length() + span.side_bytes())),
        is_mpeg1_(span.is_mpeg1()),
        channels_(int(span.channels)) {}

  // How far before the frame's own main data its granules begin, in bytes.
  __device__ int reservoir() const { return field(0, is_mpeg1_ ? 9 : 8); }

  // Which of four groups of scale factors the second granule takes from the first.
  __device__ int shared_groups(int channel) const {
    return field(first_part() - 4 * (channels_ - channel), 4);
  }

  __device__ Part part(int granule, int channel) const {
    const int number = granule * channels_ + channel, size = is_mpeg1_ ? 59 : 63;
    Part part;
    part.begin = 0;
    for (int i = 0; i < number; ++i) part.begin += field(first_part() + i * size, 12);
    BitReader side(side_, first_part() + number * size);
    part.end = part.begin + side.read(12);
    part.big_values = side.read(9);
    part.global_gain = side.read(8);
    part.compress = side.read(is_mpeg1_ ? 4 : 9);
    part.is_switched = side.read(1);
    if (part.is_switched) {
      part.block_type = side.read(2);
      part.is_mixed = side.read(1);
      part.tables = side.read(10) << 5;
      part.subblock_gains = side.read(9);
    } else {
      part.tables = side.read(15);
      part.region0 = side.read(4);
      part.region1 = side.read(3);
    }
    if (is_mpeg1_) part.preflag = side.read(1);
    part.scale = side.read(1);
    part.quad_table = QUAD_TABLES + side.read(1);
    return part;
  }

 private:
  __device__ int first_part() const { return is_mpeg1_ ? 16 + 2 * channels_ : 8 + channels_; }
  __device__ int field(int at, int bits) const {
    return Header(side_, at / 8).bits << at % 8 >> (32 - bits);
  }

  Bytes side_;
  bool is_mpeg1_;
  int channels_;
};
