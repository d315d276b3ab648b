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

// Makes a + b of a, and a - b of b.
__device__ __forceinline__ void butterfly(Complex& a, Complex& b) {
  const Complex difference = a - b;
  a = a + b, b = difference;
}

// The same with b times a factor. FUSED takes six instructions and not eight, and rounds otherwise.
__device__ __forceinline__ void butterfly(Complex& a, Complex& b, Complex factor) {
  if (!FUSED) return butterfly(a, b = b * factor);
  const Complex sum = {fmaf(b.x, factor.x, fmaf(-b.y, factor.y, a.x)),
                       fmaf(b.y, factor.x, fmaf(b.x, factor.y, a.y))};
  b = {fmaf(2, a.x, -sum.x), fmaf(2, a.y, -sum.y)}, a = sum;
}

// Joins the transforms of the even and the odd inputs, which lie in the two halves of z.
template <int N, int K = 0>
__device__ __forceinline__ void butterflies(Complex* z) {
  if constexpr (K < N / 2) {
    constexpr float real = cosine(double(K) / N), imaginary = -sine(double(K) / N);
    Complex& odd = z[K + N / 2];
    if constexpr (K == 0) butterfly(z[K], odd);
    else if constexpr (4 * K == N) butterfly(z[K], odd = times_minus_i(odd));
    else butterfly(z[K], odd, {real, imaginary});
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

// The same, of inputs that are first multiplied by the powers of some w; N is a power of two.
// The powers move into the butterflies' factors, of which half are the others times -i. So from
// `first` on there are N / 2 factors: those for N / 2 inputs and w^2, then w exp(-2 pi i k / N).
template <int N, int STRIDE = 1, class Factors>
__device__ __forceinline__ void twisted_dft(const Complex* in, Complex* out, const Factors& factors,
                                            int first) {
  if constexpr (N == 1) {
    out[0] = in[0];
  } else {
    twisted_dft<N / 2, 2 * STRIDE>(in, out, factors, first);
    twisted_dft<N / 2, 2 * STRIDE>(in + STRIDE, out + N / 2, factors, first);
#pragma unroll
    for (int k = 0; 4 * k < N; ++k) {
      const Complex factor = factors[first + N / 4 + k];
      butterfly(out[k], out[k + N / 2], factor);
      if (N > 2) butterfly(out[k + N / 4], out[k + N / 4 + N / 2], times_minus_i(factor));
    }
  }
}
