#pragma once

#include <span>

#include "model/source/model_source.h"
#include "parallel/executor.h"

namespace trainyard {

/// The frozen model that a student is distilled from, on the student's ranks. Every rank must make the same calls.
class Teacher {
 public:
  /// Loads the weights. `plan` is Plan::teacher. It and `mesh` must outlive the teacher.
  Teacher(const Plan& plan, const Recipe& recipe, const ModelSource& model, const Mesh& mesh);
  Teacher(const Teacher&) = delete;
  Teacher& operator=(const Teacher&) = delete;
  ~Teacher() = default;

  /// Runs the teacher up to its head, and gives the student's `batches` of the same step its hidden states and its
  /// head. The objective then computes both models' logits a chunk at a time.
  void add_predictions(const PackedStep& packed, std::span<Batch> batches);

 private:
  Executor executor_;
  /// On the last stage. It is a copy if ZeRO gathers the teacher's weights only during its own passes.
  Weight head_weight_;
  HeadWeights head_;
};

}  // namespace trainyard
