#include "ui/support/format.h"

#include <QTextDocument>
#include <cmath>

#include "base/format.h"

namespace trainyard {
namespace {

constexpr auto kDash = "–";

bool isNumber(std::optional<double> value) { return value && std::isfinite(*value); }

}  // namespace

QString lossText(std::optional<double> loss) { return isNumber(loss) ? QString::number(*loss, 'f', 4) : kDash; }

QString percentText(std::optional<double> fraction) {
  return isNumber(fraction) ? QString::number(*fraction * 100, 'f', 1) + "%" : kDash;
}

QString scientificText(std::optional<double> value) {
  if (!isNumber(value)) return kDash;
  return *value == 0 ? QString("0") : QString::number(*value, 'e', 2).replace("e-0", "e-");
}

QString countText(std::optional<double> count) {
  return isNumber(count) ? QString::fromStdString(describe_count(*count)) : kDash;
}

QString durationText(std::optional<double> seconds) {
  return isNumber(seconds) ? QString::fromStdString(describe_duration(*seconds)) : kDash;
}

QString bytesText(std::int64_t bytes) { return QString::fromStdString(describe_bytes(bytes)); }

QString stateText(RunState state) {
  switch (state) {
    case RunState::kStarting:
      return QObject::tr("Starting");
    case RunState::kRunning:
      return QObject::tr("Running");
    case RunState::kPaused:
      return QObject::tr("Paused");
    case RunState::kStopped:
      return QObject::tr("Stopped");
    case RunState::kFinished:
      return QObject::tr("Finished");
    case RunState::kFailed:
      return QObject::tr("Failed");
    case RunState::kInterrupted:
      return QObject::tr("Interrupted");
    case RunState::kSuspended:
      return QObject::tr("Suspended");
    case RunState::kQueued:
      return QObject::tr("Queued");
  }
  return {};
}

Tone stateTone(RunState state) {
  switch (state) {
    case RunState::kStarting:
    case RunState::kRunning:
      return Tone::kAccent;
    case RunState::kPaused:
    case RunState::kSuspended:
      return Tone::kWarning;
    case RunState::kStopped:
    case RunState::kQueued:
      return Tone::kMuted;
    case RunState::kFinished:
      return Tone::kSuccess;
    case RunState::kFailed:
    case RunState::kInterrupted:
      return Tone::kDanger;
  }
  return Tone::kMuted;
}

QString throughputTitle(const ModalityTraits& traits) {
  return QObject::tr("%1 per second").arg(capitalized(traits.unit_plural));
}

QString capitalized(std::string_view text) {
  const QString words = fromView(text);
  return words.left(1).toUpper() + words.mid(1);
}

QString fileName(const QString& path) { return path.section('/', -1); }

QString joinWithDots(QStringList parts) {
  parts.removeAll(QString());
  return parts.join(" · ");
}

QString plainToolTip(const QString& text) { return Qt::convertFromPlainText(text, Qt::WhiteSpaceNormal); }

}  // namespace trainyard
