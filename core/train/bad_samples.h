#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "data/packing.h"
#include "parallel/mesh.h"

namespace trainyard {

/// The samples of one split that turn out bad only when a rank reads them. Every rank must make the same calls.
class BadSamples {
 public:
  /// `dataset` and `mesh` must outlive it.
  BadSamples(const Dataset& dataset, const Mesh& mesh, double most_share)
      : dataset_(dataset), mesh_(mesh), most_share_(most_share) {}

  /// Packs the step again without those that failed on any rank, so that all agree on its count of tokens, and the
  /// stages of a pipeline on its shapes.
  void leave_out(PackedStep& step, std::span<const std::int64_t> indices, const PackingLimits& limits);

  /// A sentence for each that has failed for the first time since the last call.
  [[nodiscard]] std::vector<std::string> take_notices() { return std::exchange(notices_, {}); }
  /// Once more than the share have failed, a sentence that says so.
  [[nodiscard]] std::optional<std::string> excess(const std::string& split) const;

 private:
  const Dataset& dataset_;
  const Mesh& mesh_;
  double most_share_;
  std::set<std::int64_t> seen_;
  std::vector<std::string> notices_;
};

}  // namespace trainyard
