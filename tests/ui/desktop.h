#pragma once

#include <QDBusVariant>
#include <QObject>
#include <QProcess>

namespace trainyard::testing {

/// A session bus of the tests' own, with the part of a desktop that the window talks to. Without it, tests would put
/// notifications on the developer's screen.
class Desktop : public QObject {
  Q_OBJECT
  Q_CLASSINFO("D-Bus Interface", "org.freedesktop.Notifications")
 public:
  /// Before the first window.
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
