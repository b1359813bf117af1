#include "ui/support/preferences.h"

#include <QSettings>
#include <QThreadPool>
#include <optional>

namespace trainyard {
namespace {

std::optional<QVariantMap> cache;

QVariantMap& values() {
  if (!cache) {
    const QSettings file;
    cache.emplace();
    for (const QString& key : file.allKeys()) cache->insert(key, file.value(key));
  }
  return *cache;
}

QThreadPool& writer() {
  static QThreadPool pool;
  pool.setMaxThreadCount(1);  // Keeps the writes in order.
  return pool;
}

}  // namespace

QVariant preference(const QString& key, const QVariant& fallback) { return values().value(key, fallback); }

void setPreference(const QString& key, const QVariant& value) {
  if (std::exchange(values()[key], value) == value) return;
  writer().start([key, value] { QSettings().setValue(key, value); });
}

void flushPreferences() {
  writer().waitForDone();
  cache.reset();
}

}  // namespace trainyard
