// Small discrete Fourier transforms, wholly in one thread's registers.

#include "common.cuh"

using Complex = float2;

__device__ __forceinline__ Complex operator+(Complex a, Complex b) { return {a.x + b.x, a.y + b.y}; }
__device__ __forceinline__ Complex operator-(Complex a, Complex b) { return {a.x - b.x, a.y - b.y}; }
__device__ __forceinline__ Complex operator*(float a, Complex b) { return {a * b.x, a * b.y}; }
__device__ __forceinline__ Complex operator*(Complex a, Complex b) {
  return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}
__device__ __forceinline__ Complex conjugate(Complex a) { return {a.x, -a.y}; }
__device__ __forceinline__ Complex times_minus_i(Complex a) { return {a.y, -a.x}; }
__device__ __forceinline__ float squared_norm(Complex a) { return a.x * a.x + a.y * a.y; }

// cos(2 pi turns), by its series, for the compiler to evaluate.
__device__ constexpr float cosine(double turns) {
  const double angle = 6.283185307179586 * turns;
  double sum = 1, term = 1;
  for (int n = 2; n < 40; n += 2) sum += term *= -angle * angle / (n * (n - 1));
  return sum;
}
__device__ constexpr float sine(double turns) { return cosine(turns - 0.25); }

// Joins the transforms of the even and the odd inputs, which lie in the two halves of z.
template <int N, int K = 0>
__device__ __forceinline__ void butterflies(Complex* z) {
  if constexpr (K < N / 2) {
    constexpr float real = cosine(double(K) / N), imaginary = -sine(double(K) / N);
    Complex odd = z[K + N / 2];
    if constexpr (4 * K == N) odd = times_minus_i(odd);
    else if constexpr (K > 0) odd = odd * Complex{real, imaginary};
    z[K + N / 2] = z[K] - odd;
    z[K] = z[K] + odd;
    butterflies<N, K + 1>(z);
  }
}

// Transforms N inputs that lie STRIDE apart. N is a power of two, or five times one.
template <int N, int STRIDE = 1>
__device__ __forceinline__ void dft(const Complex* in, Complex* out) {
  if constexpr (N == 1) {
    out[0] = in[0];
  } else if constexpr (N == 5) {
    constexpr float c1 = cosine(0.2), c2 = cosine(0.4), s1 = sine(0.2), s2 = sine(0.4);
    const Complex sum1 = in[STRIDE] + in[4 * STRIDE], sum2 = in[2 * STRIDE] + in[3 * STRIDE];
    const Complex gap1 = in[STRIDE] - in[4 * STRIDE], gap2 = in[2 * STRIDE] - in[3 * STRIDE];
    const Complex even1 = in[0] + c1 * sum1 + c2 * sum2, odd1 = times_minus_i(s1 * gap1 + s2 * gap2);
    const Complex even2 = in[0] + c2 * sum1 + c1 * sum2, odd2 = times_minus_i(s2 * gap1 - s1 * gap2);
    out[0] = in[0] + sum1 + sum2;
    out[1] = even1 + odd1, out[4] = even1 - odd1;
    out[2] = even2 + odd2, out[3] = even2 - odd2;
  } else {
    static_assert(N % 2 == 0, "no butterfly for this size");
    dft<N / 2, 2 * STRIDE>(in, out);
    dft<N / 2, 2 * STRIDE>(in + STRIDE, out + N / 2);
    butterflies<N>(out);
  }
}
