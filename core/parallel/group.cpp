#include "parallel/group.h"

#include <ATen/ops/zeros.h>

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

void Group::send(const Tensor& tensor, int to) const {
  backend_->send(Reachable(tensor, is_gloo_).list(), to, kNoTag)->wait();
}

void Group::receive(const Tensor& into, int from) const {
  Reachable tensor(into, is_gloo_);
  tensor.completion({backend_->recv(tensor.list(), from, kNoTag)})();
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
