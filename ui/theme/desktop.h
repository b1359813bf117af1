#pragma once

#include <QDBusVariant>
#include <QObject>

// The user's desktop, over its session bus. Without one, nothing here does anything.

namespace trainyard {

/// Shows plain text in a notification.
void notifyDesktop(const QString& title, const QString& text);

/// Hears whether the desktop prefers dark, at first and whenever that changes.
class DesktopShade : public QObject {
  Q_OBJECT
 public:
  explicit DesktopShade(QObject* parent);

 signals:
  void preferred(bool dark);

 private slots:
  void takeSetting(const QString& group, const QString& key, const QDBusVariant& value);
};

}  // namespace trainyard
