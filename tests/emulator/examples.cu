// Small kernels, right and wrong, that show what the emulator and the runtime do.

#ifdef __CUDACC__
extern __shared__ unsigned char shared_memory[];
#endif

// Scales each block's sum, through a shuffle, shared memory and a barrier.
extern "C" __global__ void block_sums(const float* values, long long count, float scale, float* sums) {
  float* warp_sums = reinterpret_cast<float*>(shared_memory);
  const long long i = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = i < count ? values[i] : 0;
  for (int bit = 16; bit; bit /= 2) sum += __shfl_xor_sync(~0u, sum, bit);
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = sum;
  if (BARRIER) __syncthreads();
  if (threadIdx.x == 0) sums[blockIdx.x] = scale * (warp_sums[0] + warp_sums[1]);
}

extern "C" __global__ void divergent_barrier() {
  if (threadIdx.x % 2) __syncthreads();
  else __syncwarp();
}
