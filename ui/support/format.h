#pragma once

#include <QString>
#include <QStringList>
#include <cstdint>
#include <optional>
#include <string_view>

#include "modalities/traits.h"
#include "run/records.h"
#include "ui/support/tone.h"

// Formats values for display. A missing or non-finite number is shown as a dash.

namespace trainyard {

QString lossText(std::optional<double> loss);
QString percentText(std::optional<double> fraction);
QString scientificText(std::optional<double> value);
QString countText(std::optional<double> count);
QString durationText(std::optional<double> seconds);
QString bytesText(std::int64_t bytes);

QString stateText(RunState state);
Tone stateTone(RunState state);
/// "Tokens per second" or "Images per second".
QString throughputTitle(const ModalityTraits& traits);

inline QString fromView(std::string_view text) { return QString::fromUtf8(QByteArrayView(text)); }
/// Returns `text` with its first letter in upper case.
QString capitalized(std::string_view text);

/// Returns the last component of `path`.
QString fileName(const QString& path);
/// Joins the non-empty parts with " · ".
QString joinWithDots(QStringList parts);
/// Escapes `text` for a tooltip. Qt would otherwise guess whether it is HTML.
QString plainToolTip(const QString& text);

}  // namespace trainyard
