#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "evaluation/inputs/eval_rows.h"
#include "infer/generate.h"
#include "saved_model/saved_model.h"
#include "train/bad_samples.h"

namespace trainyard {

/// Makes the batches of a packed step, with a teacher's predictions in them.
using TaughtBatches = std::function<std::vector<Batch>(const PackedStep&)>;

/// Computes losses and predictions for many rows in any parallel layout. The rows are dealt out to the data-parallel
/// ranks. Every rank must make the same calls, and gets all the results.
class Predictor {
 public:
  /// `executor` and `recipe` must outlive it. All ranks call `progress` together, so it may communicate or throw.
  Predictor(Executor& executor, const Recipe& recipe, const ModelSource& model, ProgressSink progress = {});

  [[nodiscard]] Executor& executor() { return executor_; }
  void report(const Progress& progress) const;

  /// Returns each sample's summed loss, or NaN if it cannot be decoded. Each must be one sequence with targets.
  /// `indices` must ascend.
  std::vector<double> losses(BadSamples& samples, std::span<const std::int64_t> indices);

  /// Returns the losses on each example's chosen and rejected replies, of which a rated reply is one.
  std::vector<RowOutput> reply_losses(const Dataset& dataset, std::span<const std::int64_t> indices);

  /// Returns each row's losses and prediction, and with a `teacher` its teacher_kl. A row that cannot be decoded has no
  /// tokens.
  std::vector<RowOutput> outputs(const EvalRows& rows, const TaughtBatches& teacher = {});
  /// Adds the generated answers to the outputs of text rows.
  void add_answers(const EvalRows& rows, std::span<RowOutput> outputs);

  /// These decode greedily.
  std::vector<Reply> answer(std::span<const std::vector<Token>> prompts, std::int64_t max_new_tokens,
                            const char* task = "Answering the rows");
  std::vector<Reply> transcribe(const Dataset& clips, std::span<const std::int64_t> indices,
                                std::int64_t max_new_tokens);

  using RequestMaker = std::function<GenerateRequest(std::size_t, const GenerateOptions&)>;
  /// Answers `count` requests, which `make_request` makes from greedy options. Each `group_size` requests in a row have
  /// one prompt, so they go to one rank if there are enough groups for all.
  std::vector<Reply> generate(std::size_t count, std::int64_t max_new_tokens, const char* task,
                              const RequestMaker& make_request, std::size_t group_size = 1);

 private:
  std::vector<RowOutput> label_losses(BadSamples& samples, const EvalRows& rows, const TaughtBatches& teacher);
  void add_transcripts(const EvalRows& rows, std::span<RowOutput> outputs);
  void add_classes(BadSamples& samples, const EvalRows& rows, std::span<RowOutput> outputs);
  /// Packs the samples a few micro-batches at a time. `measure` returns a number for each sample of this rank's part,
  /// or none on a stage before the last.
  std::vector<double> per_sample(BadSamples& samples, std::span<const std::int64_t> indices, const char* task,
                                 const std::function<std::vector<double>(const PackedStep&)>& measure);

  Executor& executor_;
  const Mesh& mesh_;
  const Recipe& recipe_;
  SavedModel model_;
  ProgressSink progress_;
};

}  // namespace trainyard
