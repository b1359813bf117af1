#include "evaluation/pairing.h"

#include <fmt/format.h>

#include <map>
#include <tuple>

#include "base/error.h"

namespace trainyard {

void pair_with(Evaluation& evaluation, Evaluation other) {
  // Each model may have its own prompt. A text without a reference is its prompt.
  const auto key = [](const RowResult& row) {
    return std::tuple(row.file, row.line,
                      row.reference.empty() && row.rejected.empty() ? row.prompt : row.reference + row.rejected);
  };
  // A JSON array on one line gives several rows the same key. They are paired in order.
  std::multimap<std::tuple<std::string, std::int64_t, std::string>, RowResult*> others;
  for (RowResult& row : other.rows) others.emplace(key(row), &row);
  for (RowResult& row : evaluation.rows) {
    const auto [first, last] = others.equal_range(key(row));
    if (first == last) continue;
    const bool both_answer = first->second->output.prediction.has_value() == row.output.prediction.has_value();
    if (!both_answer && evaluation.info.shape == RowShape::kReferences) continue;
    RowResult& match = *others.extract(first).mapped();
    row.baseline = std::move(match.output);
    row.is_trained_on = row.is_trained_on || match.is_trained_on;
    if (row.baseline->tokens != row.output.tokens || row.baseline->rejected_tokens != row.output.rejected_tokens) {
      evaluation.info.losses_compare = false;
    }
  }
  const std::size_t unpaired = std::erase_if(evaluation.rows, [](const RowResult& row) { return !row.baseline; });
  if (evaluation.rows.empty()) {
    throw InputError("The two models' tokenizers cut this data into different rows, so they cannot be compared on it.");
  }
  if (unpaired > 0) {
    evaluation.info.notices.push_back(
        fmt::format("Rows that only one of the models could take are left out: {}.", unpaired));
  }
}

}  // namespace trainyard
