#pragma once

#include <QStringList>

#include "modalities/traits.h"

namespace trainyard {

/// The checkpoint that the Try page runs.
struct TryTarget {
  QString run;
  const ModalityTraits* traits = &traits_of({});  ///< Never null.
  std::int64_t step = 0;
  QString name;  ///< The checkpoint's display name.

  bool operator==(const TryTarget&) const = default;
};

/// Returns the options that keep a model off the GPUs, if `onCpu`.
inline QStringList deviceOptions(bool onCpu) { return onCpu ? QStringList{"--device", "cpu"} : QStringList(); }

}  // namespace trainyard
