// Subframes (RFC 9639, section 9.2), decoded a group of samples at a time.
//
// Each thread of a warp has a subframe of its own. To keep them on one path, all four types are
// treated as a linear predictor and a residual: a verbatim subframe predicts nothing, and a
// constant one repeats its first sample with a residual of no bits.

#include "flac_bits.cuh"

constexpr int GROUP = BitReader::PEEKS;
constexpr int MAX_ORDER = 32;
constexpr int USUAL_ORDER = 12;  // The most that encoders use, unless told to leave the subset.

using Group = int[GROUP];

__device__ inline int unfold(u32 folded) { return int(folded >> 1) ^ -int(folded & 1); }

// Below 2^(bits - 1) if and only if the value fits in `bits`.
__device__ inline u32 magnitude(int value) { return value ^ value >> 31; }

// The partitions of a coded residual.
class Residual {
 public:
  // Plain numbers of `width` bits, with no header.
  __device__ void start_plain(int width, int count) {
    escaped_ = true;
    parameter_ = width;
    left_ = count;
  }

  __device__ void start_coded(BitReader& reader, int size, int order) {
    const int header = reader.read(6), method = header >> 4, partition_order = header & 15;
    parameter_bits_ = 4 + method;
    partition_size_ = size >> partition_order;
    valid = method < 2 && partition_size_ << partition_order == size && partition_size_ > order;
    if (!valid) return start_plain(0, size);
    start_partition(reader);
    left_ -= order;
  }

  __device__ int read_one(BitReader& reader) {
    if (left_ == 0) start_partition(reader);
    --left_;
    if (escaped_) return reader.read_signed(parameter_);
    const u64 high = u64(reader.read_unary()) << parameter_;
    const u64 folded = high | reader.read(parameter_);
    valid &= folded < 0xFFFFFFFF;
    return unfold(u32(folded));
  }

  // As GROUP calls of read_one, with no branch between samples. Reads no residual and returns
  // false if a partition ends within the group, or a code is longer than 32 bits.
  __device__ bool read_group(BitReader& reader, Group& values) {
    if (left_ == 0) start_partition(reader);
    if (left_ < GROUP) return false;
    reader.top_up();
    if (escaped_) {
#pragma unroll
      for (int i = 0; i < GROUP; ++i) values[i] = reader.take_signed(parameter_);
    } else {
      const int bits_before = reader.bits_left();
      int longest = 0;
#pragma unroll
      for (int i = 0; i < GROUP; ++i) {
        const u32 bits = reader.peek();
        const int zeros = __clz(bits), length = zeros + 1 + parameter_;
        reader.skip(length);
        longest = length > longest ? length : longest;
        // The code's own value includes the one that ends its zeros.
        values[i] = unfold((bits >> (-length & 31)) + (u32(zeros - 1) << parameter_));
      }
      if (longest > 32) {
        reader.skip(reader.bits_left() - bits_before);
        return false;
      }
    }
    left_ -= GROUP;
    return true;
  }

  bool valid = true;

 private:
  __device__ void start_partition(BitReader& reader) {
    parameter_ = reader.read(parameter_bits_);
    escaped_ = parameter_ == (1 << parameter_bits_) - 1;
    if (escaped_) parameter_ = reader.read(5);
    left_ = partition_size_;
  }

  int parameter_bits_ = 4, partition_size_ = 0;
  int left_ = 0;       // Residuals, in this partition.
  int parameter_ = 0;  // Rice's, or the width of an escaped partition's numbers.
  bool escaped_ = false;
};

// One instruction. Written in C++, NVRTC widens the factors once and then spends four on each.
__device__ inline i64 multiply_add(int a, int b, i64 sum) {
#ifdef __CUDACC__
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(sum) : "r"(a), "r"(b));
  return sum;
#else
  return sum + i64(a) * b;
#endif
}

// Its arrays are indexed by constants alone, so that they stay in registers.
struct Predictor {
  int order = 0, shift = 0;
  int coefficients[MAX_ORDER] = {};  // The first is for the latest sample.
  int history[MAX_ORDER] = {};       // The latest sample comes first.

  // Turns residuals into samples, but for the first `given`, which are samples already.
  template <int TAPS>
  __device__ void restore(Group& values, int given) {
#pragma unroll
    for (int i = 0; i < GROUP; ++i) {
      i64 sum = 0;
#pragma unroll
      for (int tap = TAPS - 1; tap >= 0; --tap) {
        const int past = tap < i ? values[i - 1 - tap] : history[tap - i];
        sum = multiply_add(coefficients[tap], past, sum);
      }
      if (i >= given) values[i] = int(u32(values[i]) + u32(sum >> shift));
    }
#pragma unroll
    for (int tap = TAPS - 1; tap >= 0; --tap) {
      history[tap] = tap < GROUP ? values[GROUP - 1 - tap] : history[tap - GROUP];
    }
  }
};

__constant__ const int FIXED_COEFFICIENTS[5][4] = {{}, {1}, {2, -1}, {3, -3, 1}, {4, -6, 4, -1}};

// Reads from the subframe's type to its first residual. False if the format forbids what it finds.
__device__ inline bool read_predictor(BitReader& reader, int type, int bits, int size,
                                      int* warm_up, Predictor& predictor, Residual& residual) {
  const bool constant = type == 0, verbatim = type == 1;
  const bool fixed = type >= 8 && type <= 12, linear = type >= 32 && type < 64;
  const int order = linear ? type - 31 : fixed ? type - 8 : constant ? 1 : 0;
  if (!(constant || verbatim || ((fixed || linear) && order < size))) return false;
  predictor.order = order;
#pragma unroll 1
  for (int i = 0; i < order; ++i) warm_up[i] = reader.read_signed(bits);

  int precision = 0;
  if (linear) {
    const int fields = reader.read(9);
    precision = (fields >> 5) + 1;
    predictor.shift = fields & 31;
    if (precision == 16 || predictor.shift >= 16) return false;  // The shift's top bit is a sign.
  }
  int coefficients[MAX_ORDER];
#pragma unroll 1
  for (int i = 0; i < order; ++i) {
    coefficients[i] = linear ? reader.read_signed(precision) : FIXED_COEFFICIENTS[order][i];
  }
#pragma unroll
  for (int i = 0; i < MAX_ORDER; ++i) predictor.coefficients[i] = i < order ? coefficients[i] : 0;

  if (fixed || linear) {
    residual.start_coded(reader, size, order);
  } else {
    residual.start_plain(verbatim ? bits : 0, size - order);
  }
  return residual.valid;
}

// Calls emit(index of the first sample, samples, how many) for each group. Returns whether the
// subframe is valid and its samples fit `bits`; if not, what it emitted means nothing.
template <class Emit>
__device__ bool decode_subframe(BitReader& reader, int bits, int size, Emit emit) {
  const int header = reader.read(8);
  const u32 wasted = header & 1 ? reader.read_unary() + 1 : 0;
  if (wasted >= u32(bits)) return false;
  bits -= wasted;

  int warm_up[MAX_ORDER];
  Predictor predictor;
  Residual residual;
  if (!read_predictor(reader, header >> 1, bits, size, warm_up, predictor, residual)) return false;

  u32 magnitudes = 0;
  Group values = {};
  for (int at = 0; at < size; at += GROUP) {
    const int count = size - at < GROUP ? size - at : GROUP;
    const int given = predictor.order - at;
    if (given > 0 || !residual.read_group(reader, values)) {
#pragma unroll 1
      for (int i = 0; i < GROUP; ++i) {
        // Shifted in, since values[i] would move the group out of registers.
#pragma unroll
        for (int j = 1; j < GROUP; ++j) values[j - 1] = values[j];
        values[GROUP - 1] = i < given ? warm_up[at + i] : i < count ? residual.read_one(reader) : 0;
      }
    }
    if (predictor.order <= USUAL_ORDER) {
      predictor.restore<USUAL_ORDER>(values, given);
    } else {
      predictor.restore<MAX_ORDER>(values, given);
    }
#pragma unroll
    for (int i = 0; i < GROUP; ++i) {
      if (i < count) magnitudes |= magnitude(values[i]);
      values[i] = int(u32(values[i]) << wasted);
    }
    emit(at, values, count);
  }
  return residual.valid && magnitudes >> (bits - 1) == 0;
}
