#pragma once

#include <span>
#include <string>
#include <vector>

#include "scoring/intervals.h"
#include "verdict/evaluation.h"

// One score of an evaluation, row by row.

namespace trainyard {

struct Measure {
  std::string name;
  std::vector<std::size_t> rows;  ///< The indices of the rows that have this score.
  std::vector<Term> terms;        ///< Like `rows`.
  std::vector<Term> baseline;     ///< Like `rows`. Empty if there is nothing to compare with.
  Bounds bounds;
  bool is_right_or_wrong = false;
  /// Like `rows`: what chance would score. Only where the other model has no rewards to compare with.
  std::vector<Term> chance;
};

bool lower_is_better(const std::string& name);
/// Whether it is loss, chosen_loss or rejected_loss.
bool is_loss(const std::string& name);
/// The name of the loss on the references: chosen_loss for preferences, whose validation `loss` is another figure.
const char* reference_loss_name(const EvaluationInfo& info);

/// The scores that need no scorer: wer and cer, or accuracy.
std::vector<std::string> built_in_scores(AnswerKind kind);

/// The scores that some row has, the main one first. The losses come last; perplexity is not among them.
std::vector<Measure> measures_of(const Evaluation& evaluation);

/// The row's own figure, such as its loss per token.
double rate_of(const Term& term);

}  // namespace trainyard
