#include "desktop.h"

#include <sys/prctl.h>

#include <QDBusConnection>
#include <QDBusMessage>
#include <QFile>
#include <csignal>

namespace trainyard::testing {
namespace {

constexpr auto kConnection = "desktop";

}  // namespace

Desktop::Desktop(const QString& folder) {
  const QString address = "unix:path=" + folder + "/bus";
  qputenv("DBUS_SESSION_BUS_ADDRESS", address.toUtf8());
  // The default configuration would start the system's real services on demand.
  QFile configuration(folder + "/bus.conf");
  if (!configuration.open(QIODevice::WriteOnly)) qFatal("Cannot configure a bus.");
  configuration.write("<busconfig><listen>" + address.toUtf8() +
                      R"(</listen><policy context="default"><allow own="*"/><allow send_destination="*"/>)"
                      R"(<allow receive_sender="*"/></policy></busconfig>)");
  configuration.close();
  bus_.setChildProcessModifier([] { ::prctl(PR_SET_PDEATHSIG, SIGKILL); });
  bus_.start("dbus-daemon", {"--config-file", configuration.fileName(), "--nofork", "--print-address"});
  if (!bus_.waitForReadyRead()) qFatal("dbus-daemon did not start.");
  QDBusConnection bus = QDBusConnection::connectToBus(address, kConnection);
  bus.registerObject("/org/freedesktop/Notifications", this, QDBusConnection::ExportAllSlots);
  bus.registerService("org.freedesktop.Notifications");
}

Desktop::~Desktop() {
  bus_.terminate();
  bus_.waitForFinished();
}

void Desktop::preferDark(bool dark) {
  QDBusMessage signal = QDBusMessage::createSignal("/org/freedesktop/portal/desktop", "org.freedesktop.portal.Settings",
                                                   "SettingChanged");
  signal << "org.freedesktop.appearance" << "color-scheme" << QVariant::fromValue(QDBusVariant(dark ? 1U : 2U));
  QDBusConnection(kConnection).send(signal);
}

uint Desktop::Notify(const QString&, uint, const QString&, const QString& title, const QString& body,
                     const QStringList&, const QVariantMap&, int) {
  notifications.append(title + "\n" + body);
  return static_cast<uint>(notifications.size());
}

}  // namespace trainyard::testing
