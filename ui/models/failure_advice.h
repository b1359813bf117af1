#pragma once

#include <QStringList>

#include "ui/models/run_snapshot.h"

namespace trainyard {

/// Where and how a resume is proposed.
struct ResumeWish {
  std::optional<std::int64_t> step;  ///< Of a checkpoint. Empty: the latest.
  QStringList overrides;

  bool operator==(const ResumeWish&) const = default;
};

/// What is wrong with a run, and the resume that may fix it.
struct Trouble {
  QString cause;   ///< Empty if all is well.
  QString remedy;  ///< A button's name. Empty if no resume would help.
  ResumeWish wish;

  static Trouble of(const RunSnapshot& run);
  bool operator==(const Trouble&) const = default;
};

}  // namespace trainyard
