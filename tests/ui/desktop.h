#pragma once

#include <QDBusVariant>
#include <QObject>
#include <QProcess>

namespace trainyard::testing {

/// A private session bus with fake desktop services. Without it, tests would show notifications on the developer's
/// screen.
class Desktop : public QObject {
  Q_OBJECT
  Q_CLASSINFO("D-Bus Interface", "org.freedesktop.Notifications")
 public:
  /// Construct it before the first window.
  explicit Desktop(const QString& folder);
  ~Desktop() override;

  static void preferDark(bool dark);

  /// Title and body, with a line break between them.
  static inline QStringList notifications;

 public slots:
  static uint Notify(const QString& program, uint replaces, const QString& icon, const QString& title,
                     const QString& body, const QStringList& actions, const QVariantMap& hints, int milliseconds);

 private:
  QProcess bus_;
};

}  // namespace trainyard::testing
