#pragma once

#include <QVariant>

// The window's saved preferences. They are read once, and written in the background.

namespace trainyard {

QVariant preference(const QString& key, const QVariant& fallback = {});
void setPreference(const QString& key, const QVariant& value);

/// Waits for pending writes and drops the cache.
void flushPreferences();

}  // namespace trainyard
