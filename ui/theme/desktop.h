#pragma once

#include <QObject>
#include <QtDBus/QDBusVariant>

// Desktop integration over the D-Bus session bus. Without a bus, these do nothing.

namespace trainyard {

/// Shows plain text in a notification.
void notifyDesktop(const QString& title, const QString& text);

/// Reports whether the desktop prefers a dark theme, at startup and on every change.
class DesktopColorScheme : public QObject {
  Q_OBJECT
 public:
  explicit DesktopColorScheme(QObject* parent);

 signals:
  void preferred(bool dark);

 private slots:
  void handleSetting(const QString& group, const QString& key, const QDBusVariant& value);
};

}  // namespace trainyard
