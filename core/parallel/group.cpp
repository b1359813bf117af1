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

/// A tensor in memory that a backend can reach: Gloo works on the host's only.
class Reachable {
 public:
  Reachable(const Tensor& tensor, bool on_host) : tensor_(tensor), reached_{on_host ? tensor.cpu() : tensor} {
    // Given a strided view, Gloo computes wrong numbers and overwrites the neighbours without an error.
    TORCH_CHECK(tensor.is_contiguous(), "A collective needs a contiguous tensor.");
  }

  [[nodiscard]] std::vector<Tensor>& list() { return reached_; }

  [[nodiscard]] Completion completion(Works works) const {
    return [works = std::move(works), tensor = tensor_, reached = reached_.front()] {
      for (const auto& work : works) work->wait();
      if (!reached.is_same(tensor)) tensor.copy_(reached);
    };
  }

 private:
  Tensor tensor_;
  std::vector<Tensor> reached_;
};

}  // namespace

Group::Group(const c10::intrusive_ptr<c10d::Backend>& backend)
    : backend_(backend.get(), [backend](c10d::Backend* /*owned by the capture*/) {}),
      rank_(backend->getRank()),
      size_(backend->getSize()),
      is_gloo_(backend->getBackendName() == "gloo") {}

Tensor Group::shard_of(const Tensor& whole, int rank) const { return whole.view({size_, -1})[rank]; }

Completion Group::all_reduce(const Tensor& whole) const {
  if (!backend_) return [] {};
  Reachable tensor(whole, is_gloo_);
  return tensor.completion({backend_->allreduce(tensor.list())});
}

Completion Group::reduce_scatter(const Tensor& whole) const {
  // Gloo's own is a copy of the whole followed by an all-reduce.
  if (!backend_ || is_gloo_) return all_reduce(whole);
  Reachable tensor(whole, false);
  Tensor shard = shard_of(whole, rank_);
  return tensor.completion({backend_->_reduce_scatter_base(shard, tensor.list().front())});
}

Completion Group::all_gather(const Tensor& whole) const {
  if (!backend_) return [] {};
  Reachable tensor(whole, is_gloo_);
  if (!is_gloo_) {
    Tensor shard = shard_of(whole, rank_);
    return tensor.completion({backend_->_allgather_base(tensor.list().front(), shard)});
  }
  // Gloo's own gathers into a second whole, and copies that.
  Works works;
  for (int rank = 0; rank < size_; ++rank) {
    std::vector<Tensor> shard = {shard_of(tensor.list().front(), rank)};
    works.push_back(backend_->broadcast(shard, {.rootRank = rank}));
  }
  return tensor.completion(std::move(works));
}

Completion Group::send(const Tensor& tensor, int to) const {
  Reachable sent(tensor, is_gloo_);
  return [work = backend_->send(sent.list(), to, kNoTag), sent] { work->wait(); };
}

void Group::receive(const Tensor& into, int from) const {
  Reachable tensor(into, is_gloo_);
  tensor.completion({backend_->recv(tensor.list(), from, kNoTag)})();
}

std::vector<Json> Group::exchange(const Json& value) const {
  constexpr std::int64_t kUsualBytes = 4096;
  constexpr std::int64_t kHeader = sizeof(std::int64_t);
  // CBOR, because JSON text would lose NaN and infinity.
  const std::vector<std::uint8_t> bytes = Json::to_cbor(value);
  // Each rank's row holds its value's size, and as much of the value as fits.
  const auto gather = [&](std::int64_t room) {
    Tensor own = at::zeros({kHeader + room}, at::kByte);
    const std::int64_t size = std::ssize(bytes);
    std::memcpy(own.data_ptr(), &size, kHeader);
    std::memcpy(own.slice(0, kHeader).data_ptr(), bytes.data(), std::min(size, room));
    if (!backend_) return own.unsqueeze(0);
    Tensor all = at::zeros({size_ * own.numel()}, at::kByte);
    backend_->_allgather_base(all, own)->wait();
    return all.view({size_, -1});
  };
  Tensor rows = gather(kUsualBytes);
  const Tensor sizes = rows.slice(1, 0, kHeader).contiguous().view(at::kLong);
  if (const auto largest = sizes.max().item<std::int64_t>(); largest > kUsualBytes) rows = gather(largest);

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
