#pragma once

#include <QIcon>

#include "ui/theme/theme.h"

namespace trainyard {

/// Returns resources/icons/NAME.svg drawn in `colorRole`, or in `checked` on a checked button. The icon follows theme
/// changes.
QIcon icon(const QString& name, ColorRole colorRole, ColorRole checked);
inline QIcon icon(const QString& name, ColorRole colorRole = ColorRole::kMuted) {
  return icon(name, colorRole, colorRole);
}

}  // namespace trainyard
