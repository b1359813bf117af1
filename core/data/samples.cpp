#include "data/samples.h"

#include <algorithm>
#include <stdexcept>

namespace trainyard {

void MicroBatch::append_sequence(std::span<const Token> input_ids, std::span<const Token> labels) {
  const std::int64_t start = std::ssize(ids);
  for (std::int64_t position = 0; position < std::ssize(input_ids); ++position) {
    ids.push_back(input_ids[position]);
    positions.push_back(position);
    if (position == 0 || labels[position] == kNoLoss) continue;
    loss_rows.push_back(start + position - 1);
    targets.push_back(labels[position]);
    loss_samples.push_back(std::ssize(lengths));
  }
  lengths.push_back(std::ssize(input_ids));
}

void MicroBatch::append_example(const Example& example) {
  for (const LabelledTokens& sequence : example.sequences) append_sequence(sequence.input_ids, sequence.labels);
  for (const auto& [name, values] : example.columns) std::ranges::copy(values, std::back_inserter(columns[name]));
}

Example Samples::example(std::int64_t /*index*/) const { throw std::logic_error("Only text samples are examples."); }

}  // namespace trainyard
