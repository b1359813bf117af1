#include "audit/history.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "base/files.h"
#include "modalities/traits.h"
#include "recipe/recipe.h"
#include "run/logging/sample_log.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

constexpr std::int64_t kUnknown = -1;

/// Finds a logged step's samples in the data as it is now.
class SampleFinder {
 public:
  SampleFinder(const Recipe& recipe, const Dataset& train, const SampleOrigins& origins)
      : origins_(origins),
        tokens_(train.size()),
        stamps_(DataStamps::take(recipe, text_files_of(train, recipe.task))),
        has_same_samples_(fs::exists(recipe.output / run_files::kInputs) &&
                          read_input_fingerprints(recipe.output).data == train.fingerprint()) {
    for (std::int64_t index = 0; index < train.size(); ++index) tokens_[index] = train.supervised_tokens(index);
  }

  /// Returns each sample's index, or kUnknown. Empty if the step's files have changed since.
  std::vector<std::int64_t> find(const LoggedStep& step) {
    std::vector<std::int64_t> indices;
    indices.reserve(step.samples.size());
    std::vector<std::string> files;
    std::unordered_set<std::string> seen;
    for (const SampleScore& sample : step.samples) {
      indices.push_back(index_of(sample));
      // The file's present path, so that the stamp still matches after the data has moved.
      std::string file = indices.back() == kUnknown ? sample.origin.file : origins_.at(indices.back()).file;
      if (seen.insert(file).second) files.push_back(std::move(file));
    }
    const bool has_stamps = !step.stamp.empty() && !stamps_.by_file().empty();
    if (has_stamps ? step.stamp != stamps_.of(files) : !has_same_samples_) indices.clear();
    return indices;
  }

 private:
  static std::string key_of(const SampleOrigin& origin) { return origin.file + ":" + std::to_string(origin.line); }

  [[nodiscard]] bool matches(std::int64_t index, const SampleScore& sample) const {
    if (index < 0 || index >= std::ssize(tokens_) || tokens_[index] != sample.supervised_tokens) return false;
    const SampleOrigin origin = origins_.at(index);
    return origin.line == sample.origin.line &&
           (origin.file == sample.origin.file ||
            fs::path(origin.file).filename() == fs::path(sample.origin.file).filename());
  }

  /// The file and line serve if the log has no index, or if the run was resumed with other rows left out.
  std::int64_t index_of(const SampleScore& sample) {
    if (matches(sample.index, sample)) return sample.index;
    if (by_place_.empty()) {
      for (std::int64_t index = 0; index < std::ssize(tokens_); ++index) {
        const auto [place, is_new] = by_place_.try_emplace(key_of(origins_.at(index)), index);
        if (!is_new) place->second = kUnknown;
      }
    }
    const auto found = by_place_.find(key_of(sample.origin));
    return found != by_place_.end() && matches(found->second, sample) ? found->second : kUnknown;
  }

  const SampleOrigins& origins_;
  std::vector<std::int64_t> tokens_;
  DataStamps stamps_;
  bool has_same_samples_;
  std::unordered_map<std::string, std::int64_t> by_place_;
};

/// The log has the mean loss per token, but a pair's or a rated reply's loss as a whole.
SampleLoss visit_of(const SampleScore& sample, std::int64_t index, const Recipe& recipe, const Dataset& train) {
  if (!is_preference(recipe.task)) {
    return {index, sample.supervised_tokens, sample.loss * static_cast<double>(sample.supervised_tokens)};
  }
  if (row_kind(recipe.task) == RowKind::kPairs) return {index, 1, sample.loss};
  // A class's weight does not make its rows harder.
  const bool is_good = train.examples({&index, 1}).front().columns.at(kLabelColumn).front() != 0;
  const double weight = is_good ? recipe.objective.desirable_weight : recipe.objective.undesirable_weight;
  return {index, 1, weight > 0 ? sample.loss / weight : 0};
}

struct StepStart {
  std::int64_t step = 0;
  std::size_t first_visit = 0;
  bool is_stale = false;
};

}  // namespace

LossHistory read_loss_history(const Recipe& recipe, const Dataset& train, const SampleOrigins& origins) {
  SampleFinder finder(recipe, train, origins);
  std::vector<SampleLoss> visits;
  std::vector<StepStart> steps;
  for_each_logged_step(recipe.output, [&](const LoggedStep& step) {
    for (; !steps.empty() && steps.back().step >= step.step; steps.pop_back()) visits.resize(steps.back().first_visit);
    const std::vector<std::int64_t> indices = finder.find(step);
    steps.push_back({step.step, visits.size(), indices.size() != step.samples.size()});
    for (std::size_t i = 0; i < indices.size(); ++i) {
      const SampleScore& sample = step.samples[i];
      if (indices[i] == kUnknown || !std::isfinite(sample.loss)) continue;
      visits.push_back(visit_of(sample, indices[i], recipe, train));
    }
  });
  return {std::move(visits), std::ssize(steps), std::ranges::count(steps, true, &StepStart::is_stale)};
}

}  // namespace trainyard
