#pragma once

#include <QSharedPointer>
#include <QString>
#include <functional>

#include "ui/models/history.h"

class QCPAxisTicker;

namespace trainyard {

// Tick positions and labels for the charts' axes.

QSharedPointer<QCPAxisTicker> xAxisTicker(Axis axis);
QSharedPointer<QCPAxisTicker> valueTicker(std::function<QString(double)> text, bool logarithmic);

/// "0.5", "1.2k", "40M".
QString shortCount(double count);

}  // namespace trainyard
