#include <fmt/format.h>

#include <QTest>

#include "queue/scheduling.h"
#include "support/registry.h"

namespace trainyard {
namespace {

/// The schedule, such as "0,1 | waits | 2", on a machine with four GPUs, eight cores and 100 bytes of memory.
QString schedule(const std::vector<Resources>& live, const std::vector<Resources>& waiting) {
  QStringList words;
  for (const auto& gpus : schedule_runs({.gpus = {0, 1, 2, 3}, .cores = 8, .host_bytes = 100}, live, waiting)) {
    words += !gpus ? "waits" : gpus->empty() ? "starts" : fmt::format("{}", fmt::join(*gpus, ",")).c_str();
  }
  return words.join(" | ");
}

}  // namespace

class SchedulingTest : public QObject {
  Q_OBJECT
 private slots:
  void runsShareTheFreeGpus() {
    QCOMPARE(schedule({}, {{.any_gpus = 2}, {.any_gpus = 1}, {.any_gpus = 2}}), "0,1 | 2 | waits");
    QCOMPARE(schedule({{.gpus = {0, 2}}}, {{.any_gpus = 2}}), "1,3");
  }

  void aRunWaitsForTheSpecificGpusItAskedFor() {
    QCOMPARE(schedule({{.gpus = {1}}}, {{.gpus = {0, 1}}, {.gpus = {3}}, {.any_gpus = 1}}), "waits | 3 | 2");
  }

  void smallRunsNeverStarveALargeOne() {
    QCOMPARE(schedule({{.gpus = {0}}}, {{.any_gpus = 4}, {.any_gpus = 1}, {.cores = 8}}), "waits | waits | starts");
  }

  void coresAndHostMemoryAreScheduledToo() {
    QCOMPARE(schedule({{.cores = 4}}, {{.cores = 4}, {.cores = 1}}), "starts | waits");
    QCOMPARE(schedule({{.gpus = {0}, .host_bytes = 60}}, {{.any_gpus = 1, .host_bytes = 50}}), "waits");
  }

  void aRunThatNeedsMoreThanTheMachineHasStillStarts() {
    QCOMPARE(schedule({}, {{.cores = 16, .host_bytes = 200}}), "starts");
    QCOMPARE(schedule({}, {{.gpus = {7}}}), "7");
  }
};

TRAINYARD_TEST(SchedulingTest)

}  // namespace trainyard

#include "scheduling_test.moc"
