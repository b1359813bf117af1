// The fused kernels, for elements of one type. NVRTC compiles element_maths.h and this, and includes nothing.
// A thread moves packs of eight elements and computes in fp32. No sum uses atomics, so every result repeats exactly.

using namespace trainyard::element;

using Index = long long;
constexpr int kLanes = 8;
constexpr int kWarp = 32;
constexpr float kLowest = -3.402823466e38F;

// The simulator compiles this file for the host too, and has its own of these.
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

// The empty kernel names the element type in the machine code, where the simulator looks for it.
#if defined(ELEMENT_BF16)
extern "C" __global__ void elements_are_bf16() {}
using Element = unsigned short;
__device__ float widen(Element bits) { return __uint_as_float(static_cast<unsigned>(bits) << 16); }
__device__ Element narrow(float value) { return round_to_bf16(value); }
#elif defined(ELEMENT_FP16)
extern "C" __global__ void elements_are_fp16() {}
using Element = unsigned short;
__device__ float widen(Element bits) { return widen_fp16(bits); }
__device__ Element narrow(float value) { return round_to_fp16(value); }
#else
extern "C" __global__ void elements_are_fp32() {}
using Element = float;
__device__ float widen(Element value) { return value; }
__device__ Element narrow(float value) { return value; }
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
  for (int i = 0; i < kLanes; ++i) values.at[i] = widen(pack.at[i]);
  return values;
}

__device__ void store(Pack* to, const Values& values) {
  Pack pack;
  for (int i = 0; i < kLanes; ++i) pack.at[i] = narrow(values.at[i]);
  *to = pack;
}

/// A weight lies anywhere in its chunk, so it may not be aligned as a pack.
__device__ Values load_unaligned(const Element* from) {
  Values values;
  for (int i = 0; i < kLanes; ++i) values.at[i] = widen(from[i]);
  return values;
}

/// Combines the values of the threads in one row of a block, which is whole warps wide, and gives all the result.
template <typename Value, typename Combine>
__device__ Value across_row(Value value, Combine combine) {
  __shared__ Value of_warps[kWarp];
  for (int step = kWarp / 2; step > 0; step /= 2) value = combine(value, __shfl_xor_sync(~0U, value, step));
  const int warps = blockDim.x / kWarp;
  if (warps == 1) return value;
  Value* row = of_warps + threadIdx.y * warps;
  __syncthreads();
  if (threadIdx.x % kWarp == 0) row[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = row[0];
  for (int warp = 1; warp < warps; ++warp) value = combine(value, row[warp]);
  return value;
}

__device__ float row_sum(float value) {
  return across_row(value, [](float a, float b) { return a + b; });
}

__device__ Index thread_index() { return static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x; }

// In both passes of the norm a thread keeps to one pack's columns, and walks down the rows.

/// With an `update`, it normalises that plus `x`, which it leaves in `sum`.
extern "C" __global__ void __launch_bounds__(1024)
    rms_norm(const Pack* x, const Pack* update, const Element* gain, Pack* sum, Pack* y, float* inverse_rms, Index rows,
             int packs, float eps) {
  const bool has_columns = threadIdx.x < packs;
  const Values gains = has_columns ? load_unaligned(gain + threadIdx.x * kLanes) : Values{};
  for (Index first = blockIdx.x * blockDim.y; first < rows; first += gridDim.x * blockDim.y) {
    const Index row = first + threadIdx.y;
    const bool active = has_columns && row < rows;
    const Index place = row * packs + threadIdx.x;
    Values values = active ? load(x + place) : Values{};
    if (active && update) {
      const Values added = load(update + place);
      for (int i = 0; i < kLanes; ++i) values.at[i] = widen(narrow(values.at[i] + added.at[i]));
      store(sum + place, values);
    }
    float squares = 0;
    for (const float value : values.at) squares += value * value;
    const float inverse = rsqrtf(row_sum(squares) / (packs * kLanes) + eps);
    if (!active) continue;
    for (int i = 0; i < kLanes; ++i) values.at[i] = widen(narrow(values.at[i] * inverse)) * gains.at[i];
    store(y + place, values);
    if (threadIdx.x == 0) inverse_rms[row] = inverse;
  }
}

/// `gain_parts`, if given, takes one row of partial sums for each row of threads.
extern "C" __global__ void __launch_bounds__(1024)
    rms_norm_backward(const Pack* dy, const Pack* bypass, const Pack* x, const float* inverse_rms, const Element* gain,
                      Pack* dx, Values* gain_parts, Index rows, int packs) {
  const bool has_columns = threadIdx.x < packs;
  const Values gains = has_columns ? load_unaligned(gain + threadIdx.x * kLanes) : Values{};
  Values gain_part{};
  for (Index first = blockIdx.x * blockDim.y; first < rows; first += gridDim.x * blockDim.y) {
    const Index row = first + threadIdx.y;
    const bool active = has_columns && row < rows;
    const Index place = row * packs + threadIdx.x;
    Values gradient = active ? load(dy + place) : Values{};
    Values normal = active ? load(x + place) : Values{};
    const float inverse = active ? inverse_rms[row] : 0;
    float along_input = 0;
    for (int i = 0; i < kLanes; ++i) {
      normal.at[i] *= inverse;
      gain_part.at[i] += gradient.at[i] * normal.at[i];
      gradient.at[i] *= gains.at[i];
      along_input += gradient.at[i] * normal.at[i];
    }
    along_input = row_sum(along_input) / (packs * kLanes);
    if (!active) continue;
    Values sum = bypass ? load(bypass + place) : Values{};
    for (int i = 0; i < kLanes; ++i) sum.at[i] += norm_backward(gradient.at[i], normal.at[i], along_input, inverse);
    store(dx + place, sum);
  }
  if (gain_parts && has_columns) gain_parts[(blockIdx.x * blockDim.y + threadIdx.y) * packs + threadIdx.x] = gain_part;
}

/// A row of `x` has `packs` of gates and then as many of values.
extern "C" __global__ void swiglu(const Pack* x, Pack* y, Index rows, int packs) {
  const Index place = thread_index();
  if (place >= rows * packs) return;
  const Index gate_place = place + place / packs * packs;
  const Values gates = load(x + gate_place);
  Values values = load(x + gate_place + packs);
  for (int i = 0; i < kLanes; ++i) values.at[i] = gated(gates.at[i], values.at[i]);
  store(y + place, values);
}

extern "C" __global__ void swiglu_backward(const Pack* dy, const Pack* x, Pack* dx, Index rows, int packs) {
  const Index place = thread_index();
  if (place >= rows * packs) return;
  const Index gate_place = place + place / packs * packs;
  const Values gradient = load(dy + place);
  Values gates = load(x + gate_place);
  Values values = load(x + gate_place + packs);
  for (int i = 0; i < kLanes; ++i) gated_backward(gradient.at[i], gates.at[i], values.at[i]);
  store(dx + gate_place, gates);
  store(dx + gate_place + packs, values);
}

/// Each half of a head has `packs`.
extern "C" __global__ void turn(const Pack* x, const Pack* cos, const Pack* sin, Pack* y, Index tokens, int heads,
                                int turned_heads, int packs, float direction) {
  const Index pair = thread_index();
  if (pair >= tokens * heads * packs) return;
  const Index head = pair / packs;
  const Index token = head / heads;
  const Index place = pair + head * packs;
  Values first = load(x + place);
  Values second = load(x + place + packs);
  if (head - token * heads < turned_heads) {
    const Index angle = token * packs + (pair - head * packs);
    const Values cosines = load(cos + angle);
    const Values sines = load(sin + angle);
    for (int i = 0; i < kLanes; ++i) rotate(first.at[i], second.at[i], cosines.at[i], direction * sines.at[i]);
  }
  store(y + place, first);
  store(y + place + packs, second);
}

/// A block a row, whose last pack may reach into padding. With `differentiate`, the gradient replaces the logits.
extern "C" __global__ void __launch_bounds__(1024)
    softmax_loss(Pack* logits, const Index* targets, float* losses, bool* hits, int columns, Index packs_a_row,
                 bool differentiate, float scale) {
  Pack* row = logits + blockIdx.x * packs_a_row;
  const int packs = (columns + kLanes - 1) / kLanes;
  const int target = targets[blockIdx.x];
  const float target_logit = widen(row[target / kLanes].at[target % kLanes]);

  // `sum` is of the exponentials of the logits so far, less the largest so far.
  float own_largest = kLowest;
  int own_guess = columns;
  float sum = 0;
  int pack = threadIdx.x;
  for (; pack < packs; pack += blockDim.x) {
    Values values = load(row + pack);
    if (pack == packs - 1) {
      for (int i = 0; i < kLanes; ++i) values.at[i] = pack * kLanes + i < columns ? values.at[i] : kLowest;
    }
    float top = values.at[0];
    for (const float value : values.at) top = fmaxf(top, value);
    if (top > own_largest) {
      sum *= exponential(own_largest - top);
      own_largest = top;
      for (int i = kLanes - 1; i >= 0; --i) own_guess = values.at[i] == top ? pack * kLanes + i : own_guess;
    }
    for (const float value : values.at) sum += exponential(value - own_largest);
  }
  const float largest = across_row(own_largest, [](float a, float b) { return fmaxf(a, b); });
  const int guess = across_row(own_largest == largest ? own_guess : columns, [](int a, int b) { return min(a, b); });
  sum = row_sum(sum * exponential(own_largest - largest));
  if (threadIdx.x == 0) {
    losses[blockIdx.x] = logf(sum) - (target_logit - largest);
    hits[blockIdx.x] = guess == target;
  }
  if (!differentiate) return;

  // Backwards, since what was read last is likeliest to be in the cache still.
  const float factor = scale / sum;
  for (pack -= blockDim.x; pack >= 0; pack -= blockDim.x) {
    Values values = load(row + pack);
    for (int i = 0; i < kLanes; ++i) {
      values.at[i] = exponential(values.at[i] - largest) * factor - (pack * kLanes + i == target ? scale : 0);
    }
    store(row + pack, values);
  }
}

struct Levels {
  float at[16];
};

/// A word of codes makes a pack. Every ninth word is the scale of the eight before it.
extern "C" __global__ void dequantize(const unsigned* words, Pack* y, Index packs, Levels given) {
  // Threads that ask for different parameters are served one by one, and from shared memory all at once.
  __shared__ Levels levels;
  if (threadIdx.x == 0) levels = given;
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
                                   DropoutFactors with) {
  const Index place = thread_index();
  if (place >= rows * packs) return;
  const Index row = place / packs;
  const unsigned first_column = (place - row * packs) * kLanes;
  Values values = load(x + place);
  for (int i = 0; i < kLanes; ++i) values.at[i] = drop(values.at[i], token_keys[row], first_column + i, with);
  store(y + place, values);
}

/// A thread an element, since a tensor's part of a shard begins anywhere.
template <typename Moment>
__device__ void update(float* master, const float* gradient, Moment* mean, Moment* square, Element* rounded,
                       Index elements, const AdamFactors& with) {
  const Index i = thread_index();
  if (i >= elements) return;
  Moment own_mean = mean[i];
  Moment own_square = square[i];
  const float weight = adam(master[i], gradient[i], own_mean, own_square, static_cast<unsigned>(i), with);
  master[i] = weight;
  mean[i] = own_mean;
  square[i] = own_square;
  if (rounded) rounded[i] = narrow(weight);
}

extern "C" __global__ void adam_fp32(float* master, const float* gradient, float* mean, float* square, Element* rounded,
                                     Index elements, AdamFactors with) {
  update(master, gradient, mean, square, rounded, elements, with);
}

extern "C" __global__ void adam_bf16(float* master, const float* gradient, unsigned short* mean, unsigned short* square,
                                     Element* rounded, Index elements, AdamFactors with) {
  update(master, gradient, mean, square, rounded, elements, with);
}
