#include "parallel/group.h"

#include <ATen/ops/zeros.h>

#include <cstring>
#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace trainyard {
namespace {

Completion completion_of(const c10::intrusive_ptr<c10d::Work>& work) {
  return [work] { work->wait(); };
}

/// Given a strided view, Gloo computes wrong numbers and overwrites the neighbours without an error.
Tensor checked(const Tensor& tensor) {
  TORCH_CHECK(tensor.is_contiguous(), "A collective needs a contiguous tensor.");
  return tensor;
}

}  // namespace

Group::Group(const c10::intrusive_ptr<c10d::Backend>& backend)
    : backend_(backend.get(), [backend](c10d::Backend* /*owned by the capture*/) {}),
      rank_(backend->getRank()),
      size_(backend->getSize()) {}

Tensor Group::own_shard(const Tensor& whole) const { return checked(whole).view({size_, -1})[rank_]; }

Completion Group::all_reduce(const Tensor& whole) const {
  if (!backend_) return [] {};
  std::vector<Tensor> tensors = {checked(whole)};
  return completion_of(backend_->allreduce(tensors));
}

Completion Group::reduce_scatter(const Tensor& whole) const {
  // Gloo's own is a copy of the whole followed by an all-reduce.
  if (!backend_ || backend_->getBackendName() == "gloo") return all_reduce(whole);
  Tensor input = whole;
  Tensor shard = own_shard(whole);
  return completion_of(backend_->_reduce_scatter_base(shard, input));
}

Completion Group::all_gather(const Tensor& whole) const {
  if (!backend_) return [] {};
  Tensor output = whole;
  Tensor shard = own_shard(whole);
  return completion_of(backend_->_allgather_base(output, shard));
}

std::vector<Json> Group::exchange(const Json& value) const {
  // CBOR, because JSON text would lose NaN and infinity.
  const std::vector<std::uint8_t> bytes = Json::to_cbor(value);
  const Tensor sizes = at::zeros({size_}, at::kLong);
  sizes[rank_] = std::ssize(bytes);
  all_gather(sizes)();

  const Tensor rows = at::zeros({size_, sizes.max().item<std::int64_t>()}, at::kByte);
  std::memcpy(rows[rank_].data_ptr(), bytes.data(), bytes.size());
  all_gather(rows.flatten())();

  std::vector<Json> values;
  for (int rank = 0; rank < size_; ++rank) {
    const std::uint8_t* row = rows[rank].data_ptr<std::uint8_t>();
    values.push_back(Json::from_cbor(row, row + sizes[rank].item<std::int64_t>()));
  }
  return values;
}

void Group::barrier() const {
  if (backend_) backend_->barrier()->wait();
}

void Group::shut_down() const {
  if (backend_) backend_->shutdown();
}

}  // namespace trainyard
