#pragma once

#include <memory>
#include <vector>

#include "base/json.h"
#include "device/backends.h"
#include "device/device.h"

namespace trainyard {

/// Ranks that communicate. All of them must make the same calls in the same order. The default is a group of one.
class Group {
 public:
  Group() = default;
  explicit Group(const c10::intrusive_ptr<c10d::Backend>& backend);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  /// Whether a completion holds up the calling thread. Otherwise it only makes the current stream wait.
  [[nodiscard]] bool waits_on_host() const { return is_gloo_; }

  // In place, on contiguous tensors. A rank's shard is its equal part of a flat tensor.
  [[nodiscard]] Completion all_reduce(const Tensor& whole) const;
  /// Leaves the sum in this rank's shard, and anything in the rest.
  [[nodiscard]] Completion reduce_scatter(const Tensor& whole) const;
  /// Fills the other ranks' shards.
  [[nodiscard]] Completion all_gather(const Tensor& whole) const;

  /// Between two ranks, matched by their order. Either may wait for the other.
  [[nodiscard]] Completion send(const Tensor& tensor, int to) const;
  void receive(const Tensor& into, int from) const;

  /// Each rank's value, by rank. For a group on the host. Values of a few kilobytes take one all-gather.
  [[nodiscard]] std::vector<Json> exchange(const Json& value) const;

  void barrier() const;

  /// Ends the communication in good order. Skip it after a failure, when a peer may never answer.
  void shut_down() const;

 private:
  [[nodiscard]] Tensor shard_of(const Tensor& whole, int rank) const;

  std::shared_ptr<c10d::Backend> backend_;
  int rank_ = 0;
  int size_ = 1;
  bool is_gloo_ = false;
};

}  // namespace trainyard
