#include "support/registry.h"

#include <QCoreApplication>
#include <QElapsedTimer>
#include <QTemporaryDir>
#include <QTest>
#include <fstream>
#include <vector>

namespace trainyard::testing {
namespace {

std::vector<std::function<std::unique_ptr<QObject>()>>& factories() {
  static std::vector<std::function<std::unique_ptr<QObject>()>> all;
  return all;
}

/// For `./dev test`, which lists the slowest.
void note_time(const QObject& test, const QElapsedTimer& timer) {
  const QString folder = qEnvironmentVariable("TRAINYARD_TEST_TIMES");
  if (folder.isEmpty()) return;
  std::ofstream(folder.toStdString() + "/" + QCoreApplication::applicationName().toStdString(), std::ios::app)
      << timer.elapsed() / 1000 << " " << test.metaObject()->className() << "\n";
}

}  // namespace

bool register_test(std::function<std::unique_ptr<QObject>()> make) {
  factories().push_back(std::move(make));
  return true;
}

int run_tests(int argc, char** argv) {
  const QTemporaryDir data_cache;
  qputenv("TRAINYARD_DATA_CACHE", data_cache.path().toUtf8());
  QStringList arguments(argv, argv + argc);
  const QString only = argc > 1 && !arguments[1].startsWith('-') ? arguments.takeAt(1) : QString();
  int classes = 0;
  int failures = 0;
  for (const auto& make : factories()) {
    const auto test = make();
    if (!only.isEmpty() && QString(test->metaObject()->className()).section("::", -1) != only) continue;
    ++classes;
    try {
      QElapsedTimer timer;
      timer.start();
      failures += QTest::qExec(test.get(), arguments);
      note_time(*test, timer);
    } catch (const std::exception& error) {
      // Aborting would re-enter Qt's crash handler forever.
      qCritical("%s", error.what());
      return 1;
    }
  }
  if (classes == 0) qCritical("No test class matches.");
  return classes > 0 && failures == 0 ? 0 : 1;
}

}  // namespace trainyard::testing

[[gnu::weak]] int main(int argc, char** argv) {
  const QCoreApplication application(argc, argv);
  return trainyard::testing::run_tests(argc, argv);
}
