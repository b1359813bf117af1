#include "kernels/kv_cache.h"

#include <ATen/ops/empty.h>

#include <utility>

namespace trainyard {
namespace {

void append_rows(std::vector<std::int64_t>& rows, std::int64_t first, std::int64_t count) {
  for (std::int64_t row = first; row < first + count; ++row) rows.push_back(row);
}

}  // namespace

CacheIndex CacheIndex::of(std::vector<CachedSequence> sequences, const Tensor& layer) {
  if (!backend_of(layer).is_gpu) return {std::move(sequences)};
  std::vector<std::int64_t> rows;
  for (const CachedSequence& each : sequences) append_rows(rows, each.first + each.cached, each.count);
  std::vector<std::int32_t> query_starts = {0};
  std::vector<std::int32_t> key_starts;
  std::vector<std::int32_t> key_lengths;
  const std::int64_t num_kv_heads = layer.size(0) / 2;
  for (std::int64_t head = 0; head < num_kv_heads; ++head) {
    for (const CachedSequence& each : sequences) {
      query_starts.push_back(static_cast<std::int32_t>(query_starts.back() + each.count));
      key_starts.push_back(static_cast<std::int32_t>(head * layer.size(1) + each.first));
      key_lengths.push_back(static_cast<std::int32_t>(each.length()));
    }
  }
  key_starts.push_back(static_cast<std::int32_t>(num_kv_heads * layer.size(1)));
  const at::Device device = layer.device();
  return {std::move(sequences), to_device(rows, device), to_device(query_starts, device), to_device(key_starts, device),
          to_device(key_lengths, device)};
}

KvCache::KvCache(std::size_t first_layer, std::size_t end_layer, std::int64_t num_kv_heads, std::int64_t head_dim,
                 const at::TensorOptions& options)
    : first_layer_(first_layer),
      layers_(end_layer - first_layer, at::empty({2 * num_kv_heads, 0, head_dim}, options)) {}

CacheIndex KvCache::index(std::vector<CachedSequence> sequences) const {
  return layers_.empty() ? CacheIndex() : CacheIndex::of(std::move(sequences), layers_.front());
}

void KvCache::resize(std::int64_t rows, std::span<const RowCopy> kept) {
  for (Tensor& layer : layers_) {
    const Tensor old = std::exchange(layer, at::empty({layer.size(0), rows, layer.size(2)}, layer.options()));
    for (const auto& [from, to, count] : kept) layer.narrow(1, to, count).copy_(old.narrow(1, from, count));
  }
}

void KvCache::copy(std::span<const RowCopy> copies) {
  if (copies.empty() || layers_.empty()) return;
  std::vector<std::int64_t> sources;
  std::vector<std::int64_t> targets;
  for (const auto& [from, to, count] : copies) {
    append_rows(sources, from, count);
    append_rows(targets, to, count);
  }
  const Tensor from = to_device(sources, layers_.front().device());
  const Tensor to = to_device(targets, layers_.front().device());
  for (const Tensor& layer : layers_) layer.index_copy_(1, to, layer.index_select(1, from));
}

}  // namespace trainyard
