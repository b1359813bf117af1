#include "parallel/group.h"

#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cstring>
#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace trainyard {
namespace {

using Works = std::vector<c10::intrusive_ptr<c10d::Work>>;

/// NCCL matches messages by their order alone, so nothing may rely on a tag.
constexpr int kNoTag = 0;

/// A tensor in memory that the backend can access. Gloo needs host memory, so a GPU tensor is copied there and back.
class StagedTensor {
 public:
  StagedTensor(const Tensor& tensor, bool on_host) : tensor_(tensor), staged_{on_host ? tensor.cpu() : tensor} {
    // Given a strided view, Gloo computes wrong numbers and overwrites the neighbours without an error.
    TORCH_CHECK(tensor.is_contiguous(), "A collective needs a contiguous tensor.");
  }

  [[nodiscard]] std::vector<Tensor>& list() { return staged_; }

  [[nodiscard]] Completion completion(Works works) const {
    return [works = std::move(works), tensor = tensor_, staged = staged_.front()] {
      for (const auto& work : works) work->wait();
      if (!staged.is_same(tensor)) tensor.copy_(staged);
    };
  }

 private:
  Tensor tensor_;
  std::vector<Tensor> staged_;
};

}  // namespace

Group::Group(const c10::intrusive_ptr<c10d::Backend>& backend)
    : backend_(backend.get(), [backend](c10d::Backend* /*owned by the capture*/) {}),
      rank_(backend->getRank()),
      size_(backend->getSize()),
      is_gloo_(backend->getBackendName() == "gloo") {}

Tensor Group::shard_of(const Tensor& full, int rank) const { return full.view({size_, -1})[rank]; }

Completion Group::all_reduce(const Tensor& full) const {
  if (!backend_) return [] {};
  StagedTensor tensor(full, is_gloo_);
  return tensor.completion({backend_->allreduce(tensor.list())});
}

Completion Group::reduce_scatter(const Tensor& full) const {
  // Gloo's reduce-scatter is only a full copy followed by an all-reduce.
  if (!backend_ || is_gloo_) return all_reduce(full);
  StagedTensor tensor(full, false);
  Tensor shard = shard_of(full, rank_);
  return tensor.completion({backend_->_reduce_scatter_base(shard, tensor.list().front())});
}

Completion Group::all_gather(const Tensor& full) const {
  if (!backend_) return [] {};
  StagedTensor tensor(full, is_gloo_);
  if (!is_gloo_) {
    Tensor shard = shard_of(full, rank_);
    return tensor.completion({backend_->_allgather_base(tensor.list().front(), shard)});
  }
  // Gloo's all-gather allocates a second full tensor and copies it, so broadcast each shard in place instead.
  Works works;
  for (int rank = 0; rank < size_; ++rank) {
    std::vector<Tensor> shard = {shard_of(tensor.list().front(), rank)};
    works.push_back(backend_->broadcast(shard, {.rootRank = rank}));
  }
  return tensor.completion(std::move(works));
}

Completion Group::send(const Tensor& tensor, int to) const {
  StagedTensor sent(tensor, is_gloo_);
  return [work = backend_->send(sent.list(), to, kNoTag), sent] { work->wait(); };
}

void Group::receive(const Tensor& into, int from) const {
  StagedTensor tensor(into, is_gloo_);
  tensor.completion({backend_->recv(tensor.list(), from, kNoTag)})();
}

std::vector<Json> Group::all_gather_object(const Json& value) const {
  constexpr std::int64_t kInitialBytes = 4096;
  constexpr std::int64_t kHeader = sizeof(std::int64_t);
  // CBOR, because JSON text would lose NaN and infinity.
  const std::vector<std::uint8_t> bytes = Json::to_cbor(value);
  // Each rank's row holds its value's size, and as much of the value as fits.
  const auto gather = [&](std::int64_t capacity) {
    Tensor local = at::zeros({kHeader + capacity}, at::kByte);
    const std::int64_t size = std::ssize(bytes);
    std::memcpy(local.data_ptr(), &size, kHeader);
    std::memcpy(local.slice(0, kHeader).data_ptr(), bytes.data(), std::min(size, capacity));
    if (!backend_) return local.unsqueeze(0);
    Tensor all = at::zeros({size_ * local.numel()}, at::kByte);
    backend_->_allgather_base(all, local)->wait();
    return all.view({size_, -1});
  };
  Tensor rows = gather(kInitialBytes);
  const Tensor sizes = rows.slice(1, 0, kHeader).contiguous().view(at::kLong);
  if (const auto largest = sizes.max().item<std::int64_t>(); largest > kInitialBytes) rows = gather(largest);

  std::vector<Json> values;
  for (int rank = 0; rank < size_; ++rank) {
    const std::uint8_t* row = rows[rank].slice(0, kHeader).data_ptr<std::uint8_t>();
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
