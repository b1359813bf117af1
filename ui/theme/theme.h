#pragma once

#include <QColor>
#include <QFont>
#include <QObject>
#include <cstdint>

#include "ui/support/tone.h"

namespace trainyard {

/// The named colours behind the palette, the style sheet, the icons and the charts.
enum class ColorRole : std::uint8_t {
  kWindow,
  kSurface,
  kHover,
  kBorder,
  kOutline,
  kText,
  kMuted,
  kFaint,
  kAccent,
  kAccentFill,
  kAccentPressed,
  kAccentTint,
  kOnAccent,
  kValidation,
  kSuccess,
  kSuccessTint,
  kWarning,
  kWarningTint,
  kDanger,
  kDangerTint,
  kRail,
  kRailActive,
  kRailText,
};

/// The light or dark theme. Needs a QApplication, which owns it.
class Theme : public QObject {
  Q_OBJECT
 public:
  enum class Mode : std::uint8_t { kSystem, kLight, kDark };

  /// The first call applies the saved mode to the application.
  static Theme& instance();

  [[nodiscard]] Mode mode() const { return mode_; }
  [[nodiscard]] bool isDark() const { return mode_ == Mode::kSystem ? systemIsDark_ : mode_ == Mode::kDark; }
  void setMode(Mode mode);

 signals:
  void changed();

 private:
  explicit Theme(QObject* parent);
  void apply() const;

  Mode mode_ = Mode::kSystem;
  bool systemIsDark_ = false;
};

QColor color(ColorRole colorRole, double opacity = 1);

QColor toneColor(Tone tone);
QColor runColor(int slot);

QFont textFont(int pixels, QFont::Weight weight = QFont::Normal);
/// Fixed-width, for YAML, logs and columns of numbers.
QFont codeFont(int pixels = 12);

}  // namespace trainyard
