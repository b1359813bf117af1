#include "train/bad_samples.h"

#include <fmt/format.h>

namespace trainyard {

void BadSamples::leave_out(PackedStep& step, std::span<const std::int64_t> indices, const PackingLimits& limits) {
  for (std::set<std::int64_t> failed;; step = pack_step(dataset_, indices, limits, mesh_.data.rank(), failed)) {
    Json own = Json::array();
    for (const FailedSample& sample : step.failed) own.push_back({sample.index, sample.reason});
    const std::size_t known = failed.size();
    for (const Json& rank : mesh_.control.exchange(own)) {
      for (const Json& sample : rank) {
        failed.insert(sample[0].get<std::int64_t>());
        if (!seen_.insert(sample[0].get<std::int64_t>()).second) continue;
        const std::string reason = sample[1];
        notices_.push_back(fmt::format("{} It carries no loss. Clips that failed so far: {}.", reason, seen_.size()));
      }
    }
    if (failed.size() == known) return;
  }
}

std::optional<std::string> BadSamples::excess(const std::string& split) const {
  if (static_cast<double>(seen_.size()) <= most_share_ * static_cast<double>(dataset_.size())) return std::nullopt;
  return fmt::format(
      "{} of the {} {} clips do not decode, which is more than data.max_bad_share allows. The run is "
      "saved. Resume with a higher share, or fix the data and resume with --allow-changed-inputs.",
      seen_.size(), dataset_.size(), split);
}

}  // namespace trainyard
