#include "data/example.h"

#include <algorithm>
#include <ranges>

namespace trainyard {
namespace {

bool has_loss(Token label) { return label != kNoLoss; }

}  // namespace

std::int64_t Example::tokens() const {
  std::int64_t count = 0;
  for (const LabelledTokens& sequence : sequences) count += std::ssize(sequence.input_ids);
  return count;
}

std::int64_t Example::supervised_tokens() const {
  std::int64_t count = 0;
  for (const LabelledTokens& sequence : sequences) count += count_targets(sequence);
  return count;
}

std::int64_t count_targets(const LabelledTokens& sequence) {
  return std::ranges::count_if(sequence.labels | std::views::drop(1), has_loss);
}

std::int64_t prompt_length(const LabelledTokens& sequence) {
  return std::ranges::find_if(sequence.labels, has_loss) - sequence.labels.begin();
}

}  // namespace trainyard
