#include "queue/scheduling.h"

#include <fmt/format.h>

#include <QTest>

#include "support/registry.h"

namespace trainyard {
namespace {

/// "0,1 | waits | 2" on a machine of four GPUs, eight cores and 100 bytes.
QString turns(const std::vector<Share>& live, const std::vector<Share>& waiting) {
  QStringList words;
  for (const auto& turn : take_turns({.gpus = {0, 1, 2, 3}, .cores = 8, .host_bytes = 100}, live, waiting)) {
    words += !turn ? "waits" : turn->empty() ? "starts" : fmt::format("{}", fmt::join(*turn, ",")).c_str();
  }
  return words.join(" | ");
}

}  // namespace

class QueueTurnsTest : public QObject {
  Q_OBJECT
 private slots:
  void runsTakeTheFreeGpusSideBySide() {
    QCOMPARE(turns({}, {{.any_gpus = 2}, {.any_gpus = 1}, {.any_gpus = 2}}), "0,1 | 2 | waits");
    QCOMPARE(turns({{.gpus = {0, 2}}}, {{.any_gpus = 2}}), "1,3");
  }

  void namedGpusAreWaitedFor() {
    QCOMPARE(turns({{.gpus = {1}}}, {{.gpus = {0, 1}}, {.gpus = {3}}, {.any_gpus = 1}}), "waits | 3 | 2");
  }

  void smallRunsNeverStarveALargeOne() {
    QCOMPARE(turns({{.gpus = {0}}}, {{.any_gpus = 4}, {.any_gpus = 1}, {.cores = 8}}), "waits | waits | starts");
  }

  void coresAndTheHostsMemoryAreSharedToo() {
    QCOMPARE(turns({{.cores = 4}}, {{.cores = 4}, {.cores = 1}}), "starts | waits");
    QCOMPARE(turns({{.gpus = {0}, .host_bytes = 60}}, {{.any_gpus = 1, .host_bytes = 50}}), "waits");
  }

  void aRunThatWantsTooMuchStillGetsItsTurn() {
    QCOMPARE(turns({}, {{.cores = 16, .host_bytes = 200}}), "starts");
    QCOMPARE(turns({}, {{.gpus = {7}}}), "7");
  }
};

TRAINYARD_TEST(QueueTurnsTest)

}  // namespace trainyard

#include "queue_turns_test.moc"
