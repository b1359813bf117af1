#pragma once

#include <memory>
#include <vector>

#include "base/json.h"
#include "device/backends.h"
#include "device/device.h"

namespace trainyard {

/// A process group over a c10d backend. All of its ranks must make the same calls in the same order. A
/// default-constructed group has one rank and no backend.
class Group {
 public:
  Group() = default;
  explicit Group(const c10::intrusive_ptr<c10d::Backend>& backend);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  /// Whether a Completion blocks the calling thread (Gloo), or only makes the current stream wait (NCCL).
  [[nodiscard]] bool waits_on_host() const { return is_gloo_; }

  // Asynchronous, in-place collectives on contiguous tensors. A rank's shard is its equal slice of the flat tensor.
  [[nodiscard]] Completion all_reduce(const Tensor& full) const;
  /// Leaves the sum in this rank's shard. The rest of the tensor is unspecified.
  [[nodiscard]] Completion reduce_scatter(const Tensor& full) const;
  /// Fills the other ranks' shards.
  [[nodiscard]] Completion all_gather(const Tensor& full) const;

  /// Point-to-point calls are matched by order, not by tag. Either side may block until the other arrives.
  [[nodiscard]] Completion send(const Tensor& tensor, int to) const;
  void receive(const Tensor& into, int from) const;

  /// Returns every rank's value, indexed by rank. Needs a Gloo group. Values up to 4 KB take a single all-gather.
  [[nodiscard]] std::vector<Json> all_gather_object(const Json& value) const;

  void barrier() const;

  /// Shuts the backend down cleanly. Skip this after a failure, when a peer may never respond.
  void shut_down() const;

 private:
  [[nodiscard]] Tensor shard_of(const Tensor& full, int rank) const;

  std::shared_ptr<c10d::Backend> backend_;
  int rank_ = 0;
  int size_ = 1;
  bool is_gloo_ = false;
};

}  // namespace trainyard
