#include "audit/repeats.h"

#include <unordered_map>
#include <utility>

namespace trainyard {
namespace {

/// The rows with one input and one answer.
struct Answer {
  std::int64_t first_row = 0;
  std::int64_t count = 0;
};

/// The two most common answers to one input.
struct Input {
  Answer best;
  Answer second;
};

std::uint64_t question_of(const RowKeys& row) { return row.rated.value_or(row.input); }

}  // namespace

Repeats find_repeats(std::span<const RowKeys> train, std::span<const RowKeys> validation) {
  std::unordered_map<std::uint64_t, Answer> answers(train.size());
  for (std::int64_t row = 0; row < std::ssize(train); ++row) {
    ++answers.try_emplace(train[row].whole, Answer{row}).first->second.count;
  }

  Repeats repeats;
  std::unordered_map<std::uint64_t, Input> inputs(answers.size());
  for (std::int64_t row = 0; row < std::ssize(train); ++row) {
    const Answer& answer = answers.at(train[row].whole);
    if (answer.first_row != row) {
      repeats.duplicates.push_back({row, answer.first_row});
      continue;
    }
    Input& input = inputs[question_of(train[row])];
    if (answer.count > input.second.count) input.second = answer;
    if (input.second.count > input.best.count) std::swap(input.best, input.second);
  }

  std::unordered_map<std::uint64_t, std::int64_t> validated(validation.size());
  for (std::int64_t row = 0; row < std::ssize(validation); ++row) validated.try_emplace(validation[row].input, row);

  for (std::int64_t row = 0; row < std::ssize(train); ++row) {
    if (const auto& [best, second] = inputs.at(question_of(train[row])); second.count > 0) {
      const bool is_best = train[row].whole == train[best.first_row].whole;
      repeats.conflicts.push_back({row, (is_best ? second : best).first_row, !is_best || best.count == second.count});
    }
    if (const auto found = validated.find(train[row].input); found != validated.end()) {
      repeats.leaks.push_back({row, found->second});
    }
  }
  return repeats;
}

}  // namespace trainyard
