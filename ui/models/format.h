#pragma once

#include <QString>
#include <QStringList>
#include <cstdint>
#include <optional>

#include "run/records.h"
#include "ui/theme/theme.h"

// How values read in the window. A number that is missing or not finite is a dash.

namespace trainyard {

QString lossText(std::optional<double> loss);
QString percentText(std::optional<double> fraction);
QString rateText(std::optional<double> rate);
QString countText(std::optional<double> count);
QString durationText(std::optional<double> seconds);
QString bytesText(std::int64_t bytes);

QString stateText(RunState state);
Ink stateInk(RunState state);

/// The path's last part.
QString nameOf(const QString& path);
/// The parts that are not empty, with dots between them.
QString dotted(QStringList parts);
/// A tool tip that shows `text` as it is: Qt would otherwise guess whether it is HTML.
QString plainTip(const QString& text);

}  // namespace trainyard
