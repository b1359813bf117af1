#include "train/reference.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "base/stopwatch.h"
#include "job/run_base.h"
#include "train/all_ranks.h"
#include "train/batches.h"

namespace trainyard {

Reference::Reference(const Job& job, Executor& executor, const Position& position, const std::string& frozen)
    : job_(job), executor_(executor), position_(position), salt_(json_line({frozen, job.plan.precision})) {}

void Reference::keep(ReferenceValues known, Store store) {
  values_ = std::move(known);
  store_ = std::move(store);
}

void Reference::visit(const std::function<void()>& work) {
  if (position_.updates == 0) {
    work();
    return;
  }
  if (!weights_) {
    run_on_all_ranks(executor_.mesh().control, [&] {
      require_run_base(job_.recipe, job_.model, {});
      weights_.emplace(job_.recipe, job_.model, std::nullopt);
      return Json();
    });
  }
  executor_.chunks().with_trained_weights(std::cref(*weights_), work);
}

void Reference::add_column(std::span<Example> examples, std::span<Example> probes, const NextExamples& later) {
  if (!knows(examples) || !knows(probes)) {
    const auto start = Clock::now();
    visit([&] {
      // Long enough that reading the weights is a small part of the time, and short enough for a pause to be prompt.
      const double seconds = std::min(20 * seconds_since(start), 60.0);
      const auto loaded = Clock::now();
      compute(examples);
      compute(probes);
      if (later) look_ahead(later, seconds - seconds_since(loaded));
    });
  }
  for (const std::span<Example> list : {examples, probes}) {
    for (Example& example : list) {
      std::vector<double>& column = example.columns[kReferenceColumn];
      for (const LabelledTokens& sequence : example.sequences) {
        const auto found = values_.find(key_of(sequence));
        column.push_back(found == values_.end() ? NAN : found->second);
      }
    }
  }
}

void Reference::look_ahead(const NextExamples& later, double seconds) {
  const auto start = Clock::now();
  while (executor_.mesh().control.all_gather_object(seconds_since(start) < seconds).front().get<bool>()) {
    const std::vector<std::vector<Example>> lists = later();
    if (std::ranges::all_of(lists, [&](const std::vector<Example>& list) { return knows(list); })) return;
    for (const std::vector<Example>& list : lists) compute(list);
  }
}

std::uint64_t Reference::key_of(const LabelledTokens& sequence) const {
  Hasher hasher;
  hasher.add(salt_);
  hasher.add(std::as_bytes(std::span(sequence.input_ids)));
  hasher.add(std::as_bytes(std::span(sequence.labels)));
  return std::stoull(hasher.digest(), nullptr, 16);
}

bool Reference::knows(std::span<const Example> examples) const {
  return std::ranges::all_of(examples, [&](const Example& example) {
    return std::ranges::all_of(example.sequences,
                               [&](const LabelledTokens& one) { return values_.contains(key_of(one)); });
  });
}

void Reference::compute(std::span<const Example> examples) {
  if (knows(examples)) return;
  const std::vector<std::vector<double>> log_probs = sequence_log_probs(examples, executor_);
  ReferenceValues added;
  for (std::size_t i = 0; i < examples.size(); ++i) {
    for (std::size_t k = 0; k < log_probs[i].size(); ++k) {
      // An overflow is not kept. It makes the step's loss not finite, which the loop reports.
      if (!std::isfinite(log_probs[i][k])) continue;
      const auto [place, is_new] = values_.emplace(key_of(examples[i].sequences[k]), log_probs[i][k]);
      if (is_new) added.insert(*place);
    }
  }
  if (store_) store_(added);
}

}  // namespace trainyard
