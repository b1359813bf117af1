#include "results.h"

#include <QProcess>
#include <QTest>

#include "base/system.h"
#include "ui/support/background.h"

namespace trainyard::testing {

QString outputOf(const QStringList& arguments) {
  QProcess process;
  process.start(fromPath(sibling_path("trainyard")), arguments);
  process.closeWriteChannel();
  const bool succeeded = process.waitForFinished(120'000) && process.exitCode() == 0;
  QTest::qVerify(succeeded, qPrintable(arguments.join(' ')), process.readAllStandardError(), __FILE__, __LINE__);
  return QString::fromUtf8(process.readAllStandardOutput());
}

}  // namespace trainyard::testing
