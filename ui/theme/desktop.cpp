#include "ui/theme/desktop.h"

#include <QDBusConnection>
#include <QDBusMessage>
#include <QDBusPendingCallWatcher>
#include <QDBusPendingReply>
#include <QThreadPool>

#include "ui/support/background.h"

namespace trainyard {
namespace {

constexpr auto kPortal = "org.freedesktop.portal.Desktop";
constexpr auto kPortalPath = "/org/freedesktop/portal/desktop";
constexpr auto kSettings = "org.freedesktop.portal.Settings";
constexpr auto kAppearance = "org.freedesktop.appearance";
constexpr auto kScheme = "color-scheme";

}  // namespace

void notifyDesktop(const QString& title, const QString& text) {
  // Connecting to the bus blocks.
  QThreadPool::globalInstance()->start([title, text] {
    constexpr auto kService = "org.freedesktop.Notifications";
    constexpr int kDefaultTimeout = -1;
    QDBusMessage call = QDBusMessage::createMethodCall(kService, "/org/freedesktop/Notifications", kService, "Notify");
    // Notification servers parse markup in the body, but not in the title.
    call << "Trainyard" << 0U << "trainyard" << title << text.toHtmlEscaped() << QStringList() << QVariantMap()
         << kDefaultTimeout;
    QDBusConnection::sessionBus().send(call);
  });
}

DesktopColorScheme::DesktopColorScheme(QObject* parent) : QObject(parent) {
  const auto listen = [this] {
    // The slot's types are looked up by name, and Qt registers this one only on first use.
    qRegisterMetaType<QDBusVariant>();
    QDBusConnection bus = QDBusConnection::sessionBus();
    bus.connect({}, kPortalPath, kSettings, "SettingChanged", this,
                SLOT(handleSetting(QString, QString, QDBusVariant)));
    QDBusMessage call = QDBusMessage::createMethodCall(kPortal, kPortalPath, kSettings, "Read");
    auto* answer = new QDBusPendingCallWatcher(bus.asyncCall(call << kAppearance << kScheme), this);
    connect(answer, &QDBusPendingCallWatcher::finished, this, [this, answer] {
      const QDBusPendingReply<QDBusVariant> reply = *answer;
      // Read wraps its result in two variants.
      if (reply.isValid()) handleSetting(kAppearance, kScheme, reply.value().variant().value<QDBusVariant>());
    });
  };
  const auto connectToBus = [listen]() -> Continuation {
    return QDBusConnection::sessionBus().isConnected() ? Continuation(listen) : [] {};
  };
  inBackground(this, connectToBus, [](const UiError&) {});
}

void DesktopColorScheme::handleSetting(const QString& group, const QString& key, const QDBusVariant& value) {
  constexpr unsigned kPrefersDark = 1;
  if (group == kAppearance && key == kScheme) emit preferred(value.variant().toUInt() == kPrefersDark);
}

}  // namespace trainyard
