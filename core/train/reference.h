#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/weight_source.h"
#include "data/position.h"
#include "job/job.h"
#include "parallel/executor.h"
#include "run/logging/reference_log.h"

namespace trainyard {

/// Returns one more step's lists of examples, or none at the end.
using NextExamples = std::function<std::vector<std::vector<Example>>()>;

/// The model as the run began. It has no memory of its own: its trained tensors are read into the executor while they
/// are needed. Every rank must make the same calls, between steps.
class Reference {
 public:
  using Store = std::function<void(const ReferenceValues&)>;

  /// All arguments must outlive it. `position` is the trainer's, and `frozen` the fingerprint of the frozen weights.
  Reference(const Job& job, Executor& executor, const Position& position, const std::string& frozen);

  /// Starts from the `known` log-probabilities, and passes new ones to `store`.
  void keep(ReferenceValues known, Store store);

  /// Calls `work` while the executor has the starting weights. Throws SharedError if they cannot be read.
  void visit(const std::function<void()>& work);

  /// Gives examples and probes their kReferenceColumn. Each sequence is computed once in a run. If the weights have to
  /// be read for that, it uses them for some `later` steps too.
  void add_column(std::span<Example> examples, std::span<Example> probes, const NextExamples& later);

 private:
  [[nodiscard]] std::uint64_t key_of(const LabelledTokens& sequence) const;
  [[nodiscard]] bool knows(std::span<const Example> examples) const;
  /// Packs all the examples as their step does, even if some are known, so that a value does not depend on when it was
  /// computed.
  void compute(std::span<const Example> examples);
  void look_ahead(const NextExamples& later, double seconds);

  const Job& job_;
  Executor& executor_;
  const Position& position_;
  std::string salt_;
  std::optional<WeightSource> weights_;
  ReferenceValues values_;
  Store store_;
};

}  // namespace trainyard
