// The experts' kernels between the matmuls. NVRTC compiles this file after gpu_kernels.cu and expert_maths.h. Every
// matrix starts at a multiple of 16 bytes, and may have any width.

/// Loads the pack at `column` of a row, with zeros beyond the row's end.
__device__ Values load_columns(const Element* row, int column, int width) {
  if (width % kLanes == 0 && column < width) return load(reinterpret_cast<const Pack*>(row + column));
  Values values;
  for (int i = 0; i < kLanes; ++i) values.at[i] = column + i < width ? to_float(row[column + i]) : 0;
  return values;
}

__device__ void store_columns(Element* row, int column, int width, const Values& values) {
  if (width % kLanes == 0 && column < width) {
    store(reinterpret_cast<Pack*>(row + column), values);
    return;
  }
  for (int i = 0; i < kLanes; ++i) {
    if (column + i < width) row[column + i] = from_float(values.at[i]);
  }
}

struct GateAndUp {
  Values gate;
  Values up;
};

/// `row` has `size` gate values and as many up values.
__device__ GateAndUp load_gate_and_up(const Element* row, int column, int size, bool alternates) {
  if (!alternates) return {load_columns(row, column, size), load_columns(row + size, column, size)};
  GateAndUp both;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const Values pairs = load_columns(row, 2 * column + half * kLanes, 2 * size);
    for (int i = 0; i < kLanes / 2; ++i) {
      both.gate.at[half * kLanes / 2 + i] = pairs.at[2 * i];
      both.up.at[half * kLanes / 2 + i] = pairs.at[2 * i + 1];
    }
  }
  return both;
}

__device__ void store_gate_and_up(Element* row, int column, int size, bool alternates, const GateAndUp& both) {
  if (!alternates) {
    store_columns(row, column, size, both.gate);
    store_columns(row + size, column, size, both.up);
    return;
  }
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    Values pairs;
    for (int i = 0; i < kLanes / 2; ++i) {
      pairs.at[2 * i] = both.gate.at[half * kLanes / 2 + i];
      pairs.at[2 * i + 1] = both.up.at[half * kLanes / 2 + i];
    }
    store_columns(row, 2 * column + half * kLanes, 2 * size, pairs);
  }
}

extern "C" __global__ void activate_experts(const Element* gate_up, const float* weights, Element* hidden, Index rows,
                                            int size, Gating gating) {
  const int packs = (size + kLanes - 1) / kLanes;
  const Index row = thread_index() / packs;
  if (row >= rows) return;
  const int column = (thread_index() - row * packs) * kLanes;
  const GateAndUp both = load_gate_and_up(gate_up + row * 2 * size, column, size, gating.alternates);
  Values values;
  for (int i = 0; i < kLanes; ++i) values.at[i] = weights[row] * gated(both.gate.at[i], both.up.at[i], gating);
  store_columns(hidden + row * size, column, size, values);
}

/// One warp per row.
extern "C" __global__ void activate_experts_backward(Element* gate_up, const float* weights, Element* hidden,
                                                     float* d_weights, Index rows, int size, Gating gating) {
  const Index row = static_cast<Index>(blockIdx.x) * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  const float weight = weights[row];
  float d_weight = 0;
  for (int column = threadIdx.x * kLanes; column < size; column += kWarp * kLanes) {
    GateAndUp both = load_gate_and_up(gate_up + row * 2 * size, column, size, gating.alternates);
    Values values = load_columns(hidden + row * size, column, size);
    for (int i = 0; i < kLanes; ++i) {
      const float value = gated_backward(weight * values.at[i], both.gate.at[i], both.up.at[i], gating);
      d_weight += values.at[i] * value;
      values.at[i] = weight * value;
    }
    store_gate_and_up(gate_up + row * 2 * size, column, size, gating.alternates, both);
    store_columns(hidden + row * size, column, size, values);
  }
  d_weight = row_sum(d_weight);
  if (threadIdx.x == 0) d_weights[row] = d_weight;
}

extern "C" __global__ void combine_experts(const Element* values, const Index* rows, Element* sums, Index tokens,
                                           int top_k, int width) {
  const int packs = (width + kLanes - 1) / kLanes;
  const Index token = thread_index() / packs;
  if (token >= tokens) return;
  const int column = (thread_index() - token * packs) * kLanes;
  Values sum{};
  for (int choice = 0; choice < top_k; ++choice) {
    const Values row = load_columns(values + rows[token * top_k + choice] * width, column, width);
    for (int i = 0; i < kLanes; ++i) sum.at[i] += row.at[i];
  }
  store_columns(sums + token * width, column, width, sum);
}
