// The kernels for attention whose scores are capped. NVRTC compiles this file after gpu_kernels.cu.

/// One row of a band's scores, which are [num_kv_heads, queries, group, keys]. One thread block handles it.
struct ScoreRow {
  Index first;    ///< Its offset in the scores.
  int statistic;  ///< Its offset in a tensor of [queries, num_heads].
  int begin;      ///< The keys that it attends to.
  int end;
};

struct BandShape {
  int num_kv_heads;
  int queries;
  int group;
  int keys;
  int first_key;
};

__device__ ScoreRow score_row(const int* seen, BandShape shape) {
  const int row = blockIdx.x;
  const int query = row / shape.group % shape.queries;
  const int kv_head = row / (shape.group * shape.queries);
  return {static_cast<Index>(row) * shape.keys,
          (query * shape.num_kv_heads + kv_head) * shape.group + row % shape.group, seen[2 * query] - shape.first_key,
          seen[2 * query + 1] - shape.first_key};
}

extern "C" __global__ void capped_softmax(const float* scores, const int* seen, Element* probabilities,
                                          float* logsumexp, BandShape shape, float scale, float softcap) {
  const ScoreRow row = score_row(seen, shape);
  float thread_max = kLowest;
  float sum = 0;
  for (int key = row.begin + threadIdx.x; key < row.end; key += blockDim.x) {
    const float score = soft_cap(scale * scores[row.first + key], softcap);
    const float new_max = fmaxf(thread_max, score);
    sum = sum * exponential(thread_max - new_max) + exponential(score - new_max);
    thread_max = new_max;
  }
  const float row_max = row_all_reduce(thread_max, [](float a, float b) { return fmaxf(a, b); });
  const float log_sum = row_max + logf(row_sum(sum * exponential(thread_max - row_max)));
  if (threadIdx.x == 0) logsumexp[row.statistic] = log_sum;
  for (int key = threadIdx.x; key < shape.keys; key += blockDim.x) {
    const bool is_seen = key >= row.begin && key < row.end;
    probabilities[row.first + key] =
        from_float(is_seen ? exponential(soft_cap(scale * scores[row.first + key], softcap) - log_sum) : 0);
  }
}

extern "C" __global__ void capped_softmax_backward(const float* scores, const float* d_probabilities, const int* seen,
                                                   const float* logsumexp, const float* delta, Element* probabilities,
                                                   Element* d_scores, BandShape shape, float scale, float softcap) {
  const ScoreRow row = score_row(seen, shape);
  const float log_sum = logsumexp[row.statistic];
  const float row_delta = delta[row.statistic];
  for (int key = threadIdx.x; key < shape.keys; key += blockDim.x) {
    const Index offset = row.first + key;
    float probability = 0;
    float gradient = 0;
    if (key >= row.begin && key < row.end) {
      const float score = soft_cap(scale * scores[offset], softcap);
      probability = exponential(score - log_sum);
      gradient = probability * (d_probabilities[offset] - row_delta) * soft_cap_slope(score, softcap) * scale;
    }
    probabilities[offset] = from_float(probability);
    d_scores[offset] = from_float(gradient);
  }
}

constexpr int kDecodeWarps = 16;

struct DecodeShape {
  Index cache_rows;
  int num_heads;
  int num_kv_heads;
  int packs;  ///< Of a head, and at most a warp's lanes.
  int window;
};

/// One thread block per sequence and query head. It skips a sequence with several new tokens. Each warp takes every
/// kDecodeWarps-th key, and each lane a pack of its features.
extern "C" __global__ void __launch_bounds__(kWarp* kDecodeWarps)
    capped_decode(const Pack* qkv, const Pack* cache, const int* query_starts, const int* key_starts,
                  const int* key_lengths, Pack* y, DecodeShape shape, float scale, float softcap) {
  const int sequence = blockIdx.x / shape.num_heads;
  const int head = blockIdx.x % shape.num_heads;
  const Index token = query_starts[sequence];
  if (query_starts[sequence + 1] != token + 1) return;
  const int lane = threadIdx.x;
  const int warp = threadIdx.y;
  const bool has_pack = lane < shape.packs;
  const Index query_row = token * (shape.num_heads + 2 * shape.num_kv_heads) + head;
  const Values query = has_pack ? load(qkv + query_row * shape.packs + lane) : Values{};
  const Index first_row = head / (shape.num_heads / shape.num_kv_heads) * shape.cache_rows + key_starts[sequence];
  const Index values_offset = shape.num_kv_heads * shape.cache_rows * shape.packs;
  const int length = key_lengths[sequence];

  float top = kLowest;
  float total = 0;
  Values sums{};
  for (int key = (shape.window > 0 ? length - min(length, shape.window) : 0) + warp; key < length;
       key += kDecodeWarps) {
    const Index offset = (first_row + key) * shape.packs + lane;
    const Values keys = has_pack ? load(cache + offset) : Values{};
    const Values values = has_pack ? load(cache + values_offset + offset) : Values{};
    float product = 0;
    for (int i = 0; i < kLanes; ++i) product += query.at[i] * keys.at[i];
    const float score = soft_cap(scale * row_sum(product), softcap);
    const float new_top = fmaxf(top, score);
    const float kept = exponential(top - new_top);
    const float weight = exponential(score - new_top);
    for (int i = 0; i < kLanes; ++i) sums.at[i] = sums.at[i] * kept + values.at[i] * weight;
    total = total * kept + weight;
    top = new_top;
  }

  __shared__ Values warp_sums[kDecodeWarps][kWarp];
  __shared__ float warp_tops[kDecodeWarps];
  __shared__ float warp_totals[kDecodeWarps];
  warp_sums[warp][lane] = sums;
  if (lane == 0) {
    warp_tops[warp] = top;
    warp_totals[warp] = total;
  }
  __syncthreads();
  if (warp > 0 || !has_pack) return;
  for (const float other : warp_tops) top = fmaxf(top, other);
  total = 0;
  sums = Values{};
  for (int other = 0; other < kDecodeWarps; ++other) {
    const float weight = exponential(warp_tops[other] - top);
    total += warp_totals[other] * weight;
    for (int i = 0; i < kLanes; ++i) sums.at[i] += warp_sums[other][lane].at[i] * weight;
  }
  for (float& sum : sums.at) sum /= total;
  store(y + (token * shape.num_heads + head) * shape.packs + lane, sums);
}
