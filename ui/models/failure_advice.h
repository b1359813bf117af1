#pragma once

#include <QStringList>

#include "ui/models/run_snapshot.h"

namespace trainyard {

/// The initial values of the resume dialog.
struct ResumeOptions {
  std::optional<std::int64_t> step;  ///< The checkpoint's step; empty for the latest.
  QStringList overrides;

  bool operator==(const ResumeOptions&) const = default;
};

/// What went wrong in a run, and the resume options that may fix it.
struct FailureAdvice {
  QString cause;     ///< Empty if nothing is wrong.
  QString fixLabel;  ///< The button's text; empty if there is no fix to offer.
  ResumeOptions options;
  bool allGroupsTie = false;  ///< GRPO had nothing to learn from, so the fix is a new run and not a resume.

  static FailureAdvice of(const RunSnapshot& run);
  bool operator==(const FailureAdvice&) const = default;
};

/// Whether the run failed over its rewards without ever having a group whose rewards differed.
bool failedOnTies(const RunSnapshot& run);

}  // namespace trainyard
