#pragma once

#include <QStringList>

#include "recipe/choices.h"

namespace trainyard {

/// What is being tried.
struct Trial {
  QString run;
  Task task = Task::kSft;
  std::int64_t step = 0;
  QString name;  ///< The checkpoint's.

  bool operator==(const Trial&) const = default;
};

/// The option that keeps a model off the GPUs, or none.
inline QStringList deviceOptions(bool onCpu) { return onCpu ? QStringList{"--device", "cpu"} : QStringList(); }

}  // namespace trainyard
