#pragma once

#include <QVariant>

// What the window remembers between starts. Read once; written in the background.

namespace trainyard {

QVariant preference(const QString& key, const QVariant& otherwise = {});
void setPreference(const QString& key, const QVariant& value);

/// Waits until all is written, and reads it anew when next asked.
void flushPreferences();

}  // namespace trainyard
