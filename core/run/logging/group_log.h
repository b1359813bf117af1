#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/json.h"
#include "data/origins.h"
#include "text/token.h"

// Writes and reads groups.jsonl, which records the completions that GRPO sampled at each step.

namespace trainyard {

struct SampledCompletion {
  std::vector<Token> ids;  ///< With the stop token, if it ended with one.
  std::string text;
  bool is_cut = false;         ///< It reached objective.max_new_tokens or the end of the context.
  std::vector<double> scores;  ///< One for each of objective.rewards, before its weight.
  double reward = 0;
  double advantage = 0;
};

/// One prompt's completions.
struct CompletionGroup {
  std::int64_t index = 0;  ///< The prompt's, in the training data.
  SampleOrigin origin;
  std::string prompt;
  std::string reference;
  std::vector<SampledCompletion> completions;
  std::vector<std::string> score_names;  ///< Only when read: objective.rewards at that step, which a resume may change.

  /// Whether all rewards are equal.
  [[nodiscard]] bool is_tied() const;
};

Json group_line(std::int64_t step, const std::vector<CompletionGroup>& groups,
                const std::vector<std::string>& score_names = {});
/// Throws Json::exception for a damaged line.
std::vector<CompletionGroup> groups_from(const Json& line);

/// Removes `step` and all later steps, which a resumed run takes again. The file therefore stays sorted by step.
void rewind_groups(const std::filesystem::path& run, std::int64_t step);

/// Returns a step's groups, by binary search. Throws InputError if the run has not sampled at that step.
std::vector<CompletionGroup> read_step_groups(const std::filesystem::path& run, std::int64_t step);

}  // namespace trainyard
