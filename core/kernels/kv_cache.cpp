#include "kernels/kv_cache.h"

#include <ATen/ops/empty.h>

#include <ranges>
#include <utility>

namespace trainyard {
namespace {

void append_rows(std::vector<std::int64_t>& rows, std::int64_t first, std::int64_t count) {
  for (std::int64_t row = first; row < first + count; ++row) rows.push_back(row);
}

// In both kinds of tensor, the rows are the last dimension but one.
constexpr std::int64_t kRows = -2;

void resize_rows(std::map<std::size_t, Tensor>& tensors, std::int64_t rows, std::span<const RowCopy> kept) {
  for (Tensor& tensor : tensors | std::views::values) {
    std::vector<std::int64_t> sizes = tensor.sizes().vec();
    sizes.end()[kRows] = rows;
    const Tensor old = std::exchange(tensor, at::empty(sizes, tensor.options()));
    for (const auto& [from, to, count] : kept) tensor.narrow(kRows, to, count).copy_(old.narrow(kRows, from, count));
  }
}

void copy_rows(const std::map<std::size_t, Tensor>& tensors, std::span<const RowCopy> copies, at::Device device) {
  if (copies.empty() || tensors.empty()) return;
  std::vector<std::int64_t> sources;
  std::vector<std::int64_t> targets;
  for (const auto& [from, to, count] : copies) {
    append_rows(sources, from, count);
    append_rows(targets, to, count);
  }
  const Tensor from = to_device(sources, device);
  const Tensor to = to_device(targets, device);
  for (const Tensor& tensor : tensors | std::views::values) {
    tensor.index_copy_(kRows, to, tensor.index_select(kRows, from));
  }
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

void KvCache::add_layer(std::size_t id, std::int64_t num_kv_heads, std::int64_t head_dim) {
  layers_[id] = at::empty({2 * num_kv_heads, 0, head_dim}, options_);
}

void KvCache::add_states(std::size_t id, std::int64_t elements) {
  states_[id] = at::empty({0, elements}, options_.dtype(at::kFloat));
}

void KvCache::begin_pass(std::vector<CachedSequence> sequences) {
  sequences_ = std::move(sequences);
  indices_.clear();
  for (const Tensor& layer : layers_ | std::views::values) {
    if (!indices_.contains(layer.size(0))) indices_[layer.size(0)] = CacheIndex::of(sequences_, layer);
  }
}

void KvCache::resize(std::int64_t rows, std::int64_t slots, const CacheCopies& kept) {
  resize_rows(layers_, rows, kept.tokens);
  resize_rows(states_, slots, kept.states);
}

void KvCache::copy(const CacheCopies& copies) {
  copy_rows(layers_, copies.tokens, options_.device());
  copy_rows(states_, copies.states, options_.device());
}

}  // namespace trainyard
