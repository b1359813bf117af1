#pragma once

#include <QIcon>

#include "ui/theme/theme.h"

namespace trainyard {

/// resources/icons/NAME.svg, drawn in `ink`, or in `checked` on a checked button. It follows changes of theme.
QIcon icon(const QString& name, Ink ink, Ink checked);
inline QIcon icon(const QString& name, Ink ink = Ink::kMuted) { return icon(name, ink, ink); }

}  // namespace trainyard
