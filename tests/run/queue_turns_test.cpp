#include "run/queue_turns.h"

#include <fmt/format.h>

#include <QTest>

#include "support/registry.h"

namespace trainyard {
namespace {

/// "0,1 | waits | 2" on a machine of four cards, eight cores and 100 bytes.
QString turns(const std::vector<Share>& live, const std::vector<Share>& waiting) {
  QStringList words;
  for (const auto& turn : take_turns({.cards = {0, 1, 2, 3}, .cores = 8, .host_bytes = 100}, live, waiting)) {
    words += !turn ? "waits" : turn->empty() ? "starts" : fmt::format("{}", fmt::join(*turn, ",")).c_str();
  }
  return words.join(" | ");
}

}  // namespace

class QueueTurnsTest : public QObject {
  Q_OBJECT
 private slots:
  void runsTakeTheFreeCardsSideBySide() {
    QCOMPARE(turns({}, {{.any_cards = 2}, {.any_cards = 1}, {.any_cards = 2}}), "0,1 | 2 | waits");
    QCOMPARE(turns({{.cards = {0, 2}}}, {{.any_cards = 2}}), "1,3");
  }

  void namedCardsAreWaitedFor() {
    QCOMPARE(turns({{.cards = {1}}}, {{.cards = {0, 1}}, {.cards = {3}}, {.any_cards = 1}}), "waits | 3 | 2");
  }

  void smallRunsNeverStarveALargeOne() {
    QCOMPARE(turns({{.cards = {0}}}, {{.any_cards = 4}, {.any_cards = 1}, {.cores = 8}}), "waits | waits | starts");
  }

  void coresAndTheHostsMemoryAreSharedToo() {
    QCOMPARE(turns({{.cores = 4}}, {{.cores = 4}, {.cores = 1}}), "starts | waits");
    QCOMPARE(turns({{.cards = {0}, .host_bytes = 60}}, {{.any_cards = 1, .host_bytes = 50}}), "waits");
  }

  void aRunThatWantsTooMuchStillGetsItsTurn() {
    QCOMPARE(turns({}, {{.cores = 16, .host_bytes = 200}}), "starts");
    QCOMPARE(turns({}, {{.cards = {7}}}), "7");
  }
};

TRAINYARD_TEST(QueueTurnsTest)

}  // namespace trainyard

#include "queue_turns_test.moc"
