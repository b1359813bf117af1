#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

#include "device/device.h"

// `heads` is [tokens, query heads + 2·kv_heads, head width]: queries, then keys, then values. The
// result is [tokens, query heads · head width]. A token sees the last `window` tokens, itself included; with 0, all.

namespace trainyard {

/// The window of an encoder, whose rows see those that follow them too.
constexpr std::int64_t kBothWays = -1;

/// Where the samples lie in a packed sequence.
struct SampleBounds {
  std::vector<std::int64_t> lengths;
  Tensor offsets;  ///< int32, on the device: 0, then where each sample ends.

  static SampleBounds of(std::vector<std::int64_t> lengths, at::Device device);
  [[nodiscard]] std::int64_t total() const { return std::reduce(lengths.begin(), lengths.end()); }
};

/// Each token attends within its own sample. No mask over the whole sequence is ever built.
Tensor packed_attention(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples,
                        std::int64_t window = 0);

/// One layer's keys and values for the tokens of a sequence so far.
struct KeyValues {
  Tensor keys;
  Tensor values;
};

/// For decoding one sequence, any number of tokens at a time. Appends to `past`, which keeps no more than the window.
Tensor cached_attention(const Tensor& heads, std::int64_t kv_heads, KeyValues& past, std::int64_t window = 0);

}  // namespace trainyard
