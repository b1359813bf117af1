// The fused CUDA kernels, for one dtype. NVRTC compiles element_maths.h followed by this file, with no includes. Each
// thread loads packs of eight elements and computes in fp32. No sum uses atomics, so results are deterministic.

using namespace trainyard::element;

using Index = long long;
constexpr int kLanes = 8;
constexpr int kWarp = 32;
constexpr float kLowest = -3.402823466e38F;

// The simulator also compiles this file for the host, and defines these itself.
#ifdef __CUDA_ARCH__
__device__ unsigned short round_to_fp16(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
__device__ float widen_fp16(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
#if __CUDA_ARCH__ >= 800
__device__ unsigned short round_to_bf16(float value) {
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif
#endif

// The empty kernel's name records the dtype in the cubin, where the simulator looks for it.
#if defined(ELEMENT_BF16)
extern "C" __global__ void elements_are_bf16() {}
using Element = unsigned short;
__device__ float to_float(Element bits) { return __uint_as_float(static_cast<unsigned>(bits) << 16); }
__device__ Element from_float(float value) { return round_to_bf16(value); }
#elif defined(ELEMENT_FP16)
extern "C" __global__ void elements_are_fp16() {}
using Element = unsigned short;
__device__ float to_float(Element bits) { return widen_fp16(bits); }
__device__ Element from_float(float value) { return round_to_fp16(value); }
#else
extern "C" __global__ void elements_are_fp32() {}
using Element = float;
__device__ float to_float(Element value) { return value; }
__device__ Element from_float(float value) { return value; }
#endif

struct alignas(16) Values {
  float at[kLanes];
};

struct alignas(16) Pack {
  Element at[kLanes];
};

__device__ Values load(const Pack* from) {
  const Pack pack = *from;
  Values values;
  for (int i = 0; i < kLanes; ++i) values.at[i] = to_float(pack.at[i]);
  return values;
}

__device__ void store(Pack* to, const Values& values) {
  Pack pack;
  for (int i = 0; i < kLanes; ++i) pack.at[i] = from_float(values.at[i]);
  *to = pack;
}

/// Returns what this thread's pack of normalized columns is multiplied by. A weight can start anywhere in its chunk, so
/// it may not be aligned.
__device__ Values load_norm_weights(const Element* weight, bool adds_one) {
  Values values;
  for (int i = 0; i < kLanes; ++i) {
    values.at[i] = (adds_one ? 1 : 0) + (weight ? to_float(weight[threadIdx.x * kLanes + i]) : 0);
  }
  return values;
}

/// All-reduces `value` over one row of the thread block. The row must be a whole number of warps.
template <typename Value, typename Combine>
__device__ Value row_all_reduce(Value value, Combine combine) {
  __shared__ Value per_warp[kWarp];
  for (int step = kWarp / 2; step > 0; step /= 2) value = combine(value, __shfl_xor_sync(~0U, value, step));
  const int warps = blockDim.x / kWarp;
  if (warps == 1) return value;
  Value* row = per_warp + threadIdx.y * warps;
  __syncthreads();
  if (threadIdx.x % kWarp == 0) row[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = row[0];
  for (int warp = 1; warp < warps; ++warp) value = combine(value, row[warp]);
  return value;
}

__device__ float row_sum(float value) {
  return row_all_reduce(value, [](float a, float b) { return a + b; });
}

__device__ Index thread_index() { return static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x; }

// In both passes of RMSNorm, a thread handles one pack of columns and loops over the rows.

/// With a `branch`, normalizes x + branch and also writes that to `sum`.
extern "C" __global__ void __launch_bounds__(1024)
    rms_norm(const Pack* x, const Pack* branch, const Element* weight, Pack* sum, Pack* y, float* inverse_rms,
             Index rows, int packs, float eps, bool adds_one) {
  const bool has_columns = threadIdx.x < packs;
  const Values weights = has_columns ? load_norm_weights(weight, adds_one) : Values{};
  for (Index first = blockIdx.x * blockDim.y; first < rows; first += gridDim.x * blockDim.y) {
    const Index row = first + threadIdx.y;
    const bool active = has_columns && row < rows;
    const Index offset = row * packs + threadIdx.x;
    Values values = active ? load(x + offset) : Values{};
    if (active && branch) {
      const Values added = load(branch + offset);
      for (int i = 0; i < kLanes; ++i) values.at[i] = to_float(from_float(values.at[i] + added.at[i]));
      store(sum + offset, values);
    }
    float squares = 0;
    for (const float value : values.at) squares += value * value;
    const float inverse = rsqrtf(row_sum(squares) / (packs * kLanes) + eps);
    if (!active) continue;
    for (int i = 0; i < kLanes; ++i) {
      const float normalized = values.at[i] * inverse;
      values.at[i] = (adds_one ? normalized : to_float(from_float(normalized))) * weights.at[i];
    }
    store(y + offset, values);
    if (threadIdx.x == 0) inverse_rms[row] = inverse;
  }
}

/// `weight_partials`, if given, receives one row of partial sums per row of threads.
extern "C" __global__ void __launch_bounds__(1024)
    rms_norm_backward(const Pack* dy, const Pack* d_residual, const Pack* x, const float* inverse_rms,
                      const Element* weight, Pack* dx, Values* weight_partials, Index rows, int packs, bool adds_one) {
  const bool has_columns = threadIdx.x < packs;
  const Values weights = has_columns ? load_norm_weights(weight, adds_one) : Values{};
  Values weight_partial{};
  for (Index first = blockIdx.x * blockDim.y; first < rows; first += gridDim.x * blockDim.y) {
    const Index row = first + threadIdx.y;
    const bool active = has_columns && row < rows;
    const Index offset = row * packs + threadIdx.x;
    Values gradient = active ? load(dy + offset) : Values{};
    Values normalized = active ? load(x + offset) : Values{};
    const float inverse = active ? inverse_rms[row] : 0;
    float projection = 0;
    for (int i = 0; i < kLanes; ++i) {
      normalized.at[i] *= inverse;
      weight_partial.at[i] += gradient.at[i] * normalized.at[i];
      gradient.at[i] *= weights.at[i];
      projection += gradient.at[i] * normalized.at[i];
    }
    projection = row_sum(projection) / (packs * kLanes);
    if (!active) continue;
    Values sum = d_residual ? load(d_residual + offset) : Values{};
    for (int i = 0; i < kLanes; ++i) sum.at[i] += norm_backward(gradient.at[i], normalized.at[i], projection, inverse);
    store(dx + offset, sum);
  }
  if (weight_partials && has_columns)
    weight_partials[(blockIdx.x * blockDim.y + threadIdx.y) * packs + threadIdx.x] = weight_partial;
}

/// The strides are those of the rows, in packs.
extern "C" __global__ void glu(const Pack* gate, const Pack* up, Pack* y, Index rows, int packs, int gate_stride,
                               int up_stride, Gate function) {
  const Index offset = thread_index();
  if (offset >= rows * packs) return;
  const Index row = offset / packs;
  const Index column = offset - row * packs;
  const Values gates = load(gate + row * gate_stride + column);
  Values values = load(up + row * up_stride + column);
  for (int i = 0; i < kLanes; ++i) values.at[i] = gated(function, gates.at[i], values.at[i]);
  store(y + offset, values);
}

extern "C" __global__ void glu_backward(const Pack* dy, const Pack* gate, const Pack* up, Pack* d_gate, Pack* d_up,
                                        Index rows, int packs, int gate_stride, int up_stride, int gradient_stride,
                                        Gate function) {
  const Index offset = thread_index();
  if (offset >= rows * packs) return;
  const Index row = offset / packs;
  const Index column = offset - row * packs;
  const Values gradient = load(dy + offset);
  Values gates = load(gate + row * gate_stride + column);
  Values values = load(up + row * up_stride + column);
  for (int i = 0; i < kLanes; ++i) gated_backward(function, gradient.at[i], gates.at[i], values.at[i]);
  store(d_gate + row * gradient_stride + column, gates);
  store(d_up + row * gradient_stride + column, values);
}

/// A head has 2·packs packs. A thread rotates a pair of the first 2·angle_packs, or copies two of the others.
extern "C" __global__ void rope(const Pack* x, const Pack* cos, const Pack* sin, Pack* y, Index tokens, int heads,
                                int num_rope_heads, int packs, int angle_packs, float direction) {
  const Index pair = thread_index();
  if (pair >= tokens * heads * packs) return;
  const Index head = pair / packs;
  const Index token = head / heads;
  const int place = pair - head * packs;
  const bool has_angle = place < angle_packs;
  const Index offset = 2 * head * packs + (has_angle ? place : 2 * place);
  const int distance = has_angle ? angle_packs : 1;
  Values first = load(x + offset);
  Values second = load(x + offset + distance);
  if (has_angle && head - token * heads < num_rope_heads) {
    const Index angle = token * angle_packs + place;
    const Values cosines = load(cos + angle);
    const Values sines = load(sin + angle);
    for (int i = 0; i < kLanes; ++i) rotate_pair(first.at[i], second.at[i], cosines.at[i], direction * sines.at[i]);
  }
  store(y + offset, first);
  store(y + offset + distance, second);
}

__device__ Values load_logits(const Pack* from, float softcap) {
  Values values = load(from);
  if (softcap > 0) {
    for (float& value : values.at) value = soft_cap(value, softcap);
  }
  return values;
}

/// One thread block per row, whose last pack may extend into padding. With `differentiate`, the gradient overwrites the
/// logits.
extern "C" __global__ void __launch_bounds__(1024)
    softmax_loss(Pack* logits, const Index* targets, float* losses, bool* correct, int columns, Index packs_per_row,
                 float softcap, bool differentiate, float scale) {
  Pack* row = logits + blockIdx.x * packs_per_row;
  const int packs = (columns + kLanes - 1) / kLanes;
  const int target = targets[blockIdx.x];
  const float uncapped = to_float(row[target / kLanes].at[target % kLanes]);
  const float target_logit = softcap > 0 ? soft_cap(uncapped, softcap) : uncapped;

  // Online softmax: `sum` is the sum of exp(logit - running max).
  float thread_max = kLowest;
  int thread_argmax = columns;
  float sum = 0;
  int pack = threadIdx.x;
  for (; pack < packs; pack += blockDim.x) {
    Values values = load_logits(row + pack, softcap);
    if (pack == packs - 1) {
      for (int i = 0; i < kLanes; ++i) values.at[i] = pack * kLanes + i < columns ? values.at[i] : kLowest;
    }
    float top = values.at[0];
    for (const float value : values.at) top = fmaxf(top, value);
    if (top > thread_max) {
      sum *= exponential(thread_max - top);
      thread_max = top;
      for (int i = kLanes - 1; i >= 0; --i) thread_argmax = values.at[i] == top ? pack * kLanes + i : thread_argmax;
    }
    for (const float value : values.at) sum += exponential(value - thread_max);
  }
  const float row_max = row_all_reduce(thread_max, [](float a, float b) { return fmaxf(a, b); });
  const int argmax =
      row_all_reduce(thread_max == row_max ? thread_argmax : columns, [](int a, int b) { return min(a, b); });
  sum = row_sum(sum * exponential(thread_max - row_max));
  if (threadIdx.x == 0) {
    losses[blockIdx.x] = logf(sum) - (target_logit - row_max);
    correct[blockIdx.x] = argmax == target;
  }
  if (!differentiate) return;

  // Iterates backwards, since the packs read last are the most likely to still be cached.
  const float factor = scale / sum;
  for (pack -= blockDim.x; pack >= 0; pack -= blockDim.x) {
    Values values = load_logits(row + pack, softcap);
    for (int i = 0; i < kLanes; ++i) {
      const float gradient = exponential(values.at[i] - row_max) * factor - (pack * kLanes + i == target ? scale : 0);
      values.at[i] = softcap > 0 ? gradient * soft_cap_slope(values.at[i], softcap) : gradient;
    }
    store(row + pack, values);
  }
}

struct Levels {
  float at[16];
};

/// One word of codes gives one pack. Every ninth word is the scale of the eight before it.
extern "C" __global__ void dequantize(const unsigned* words, Pack* y, Index packs, Levels levels_argument) {
  // Divergent reads of kernel parameters are serialized, and reads of shared memory are not.
  __shared__ Levels levels;
  if (threadIdx.x == 0) levels = levels_argument;
  __syncthreads();
  const Index pack = thread_index();
  if (pack >= packs) return;
  const unsigned* block = words + pack / 8 * 9;
  const unsigned codes = block[pack % 8];
  const float scale = __uint_as_float(block[8]);
  Values values;
  for (int i = 0; i < kLanes; ++i) values.at[i] = levels.at[(codes >> (4 * i)) & 15] * scale;
  store(y + pack, values);
}

extern "C" __global__ void dropout(const Pack* x, const unsigned* token_keys, Pack* y, Index rows, int packs,
                                   DropoutFactors factors) {
  const Index offset = thread_index();
  if (offset >= rows * packs) return;
  const Index row = offset / packs;
  const unsigned first_column = (offset - row * packs) * kLanes;
  Values values = load(x + offset);
  for (int i = 0; i < kLanes; ++i)
    values.at[i] = apply_dropout(values.at[i], token_keys[row], first_column + i, factors);
  store(y + offset, values);
}

/// One thread per element, since a tensor's part of a shard can start at any offset.
template <typename Moment>
__device__ void adam_step(float* master, const float* gradient, Moment* exp_avg, Moment* exp_avg_sq, Element* rounded,
                          Index elements, const AdamFactors& factors) {
  const Index i = thread_index();
  if (i >= elements) return;
  Moment local_exp_avg = exp_avg[i];
  Moment local_exp_avg_sq = exp_avg_sq[i];
  const float weight = adam(master[i], gradient[i], local_exp_avg, local_exp_avg_sq, static_cast<unsigned>(i), factors);
  master[i] = weight;
  exp_avg[i] = local_exp_avg;
  exp_avg_sq[i] = local_exp_avg_sq;
  if (rounded) rounded[i] = from_float(weight);
}

extern "C" __global__ void adam_fp32(float* master, const float* gradient, float* exp_avg, float* exp_avg_sq,
                                     Element* rounded, Index elements, AdamFactors factors) {
  adam_step(master, gradient, exp_avg, exp_avg_sq, rounded, elements, factors);
}

extern "C" __global__ void adam_bf16(float* master, const float* gradient, unsigned short* exp_avg,
                                     unsigned short* exp_avg_sq, Element* rounded, Index elements,
                                     AdamFactors factors) {
  adam_step(master, gradient, exp_avg, exp_avg_sq, rounded, elements, factors);
}
