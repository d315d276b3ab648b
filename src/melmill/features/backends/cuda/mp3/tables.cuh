// What tables.py packs.

#include "../bytes.cuh"

constexpr int SUBBANDS = 32, SLOTS = GRANULE / SUBBANDS, MOST_BANDS = 39, RATES = 9;
constexpr int QUAD_TABLES = 32;  // The number of the first.

enum Layout { LONG, SHORT, MIXED };  // Of a granule's bands.
enum BlockType { NORMAL_BLOCK, START_BLOCK, SHORT_BLOCKS, STOP_BLOCK };

struct Tables {
  float magnitudes[8207];    // n^(4/3)
  float quarter_powers[4];   // 2^(n/4)
  float left_shares[7];      // By MPEG-1's intensity position. The right's are the reverse.
  float alias_cosines[8], alias_sines[8];
  float block_windows[4][2 * SLOTS];
  float synthesis[16][SUBBANDS];
  unsigned short frame_bytes[RATES][16];
  unsigned short band_starts[RATES][3][MOST_BANDS + 1];
  unsigned short lines[RATES][3][GRANULE];
  unsigned short linbits[QUAD_TABLES], roots[QUAD_TABLES + 2];  // The trees' nodes follow.

  __device__ int node(int at) const { return reinterpret_cast<const short*>(this + 1)[at]; }
  __device__ float two_to_quarters(int quarters) const {
    return quarter_powers[quarters & 3] * __int_as_float(((quarters >> 2) + 127) << 23);
  }
};
