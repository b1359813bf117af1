#include "ui/support/preferences.h"

#include <QSettings>
#include <QThreadPool>
#include <optional>

namespace trainyard {
namespace {

std::optional<QVariantMap> remembered;

QVariantMap& values() {
  if (!remembered) {
    const QSettings file;
    remembered.emplace();
    for (const QString& key : file.allKeys()) remembered->insert(key, file.value(key));
  }
  return *remembered;
}

QThreadPool& writer() {
  static QThreadPool pool;
  pool.setMaxThreadCount(1);  // So that writes keep their order.
  return pool;
}

}  // namespace

QVariant preference(const QString& key, const QVariant& otherwise) { return values().value(key, otherwise); }

void setPreference(const QString& key, const QVariant& value) {
  if (std::exchange(values()[key], value) == value) return;
  writer().start([key, value] { QSettings().setValue(key, value); });
}

void flushPreferences() {
  writer().waitForDone();
  remembered.reset();
}

}  // namespace trainyard
