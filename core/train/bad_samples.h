#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "data/packing.h"
#include "job/job.h"
#include "parallel/mesh.h"

namespace trainyard {

/// Tracks the samples of one split that fail to decode during a step, such as damaged audio clips. It does nothing for
/// a modality that decodes all its samples before the run. Every rank must make the same calls.
class BadSamples {
 public:
  /// `job` and `mesh` must outlive it.
  BadSamples(const Job& job, Split split, const Mesh& mesh) : job_(job), split_(split), mesh_(mesh) {}

  /// Packs the step again without the samples that failed on any rank, so that all ranks agree on its token count, and
  /// pipeline stages on its shapes.
  void drop_from(PackedStep& step, std::span<const std::int64_t> indices, const PackingLimits& limits);

  /// Returns a notice for each sample that has failed for the first time since the last call.
  [[nodiscard]] std::vector<std::string> take_notices() { return std::exchange(notices_, {}); }

  /// Returns an error message once more samples have failed than `data.max_bad_share` allows.
  [[nodiscard]] std::optional<std::string> limit_error() const;

 private:
  [[nodiscard]] const Dataset& dataset() const { return split_ == Split::kTrain ? job_.train : *job_.validation; }

  const Job& job_;
  Split split_;
  const Mesh& mesh_;
  std::set<std::int64_t> seen_;
  std::vector<std::string> notices_;
};

}  // namespace trainyard
