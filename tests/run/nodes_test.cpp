#include <QTest>
#include <algorithm>
#include <csignal>

#include "run/checkpoints/checkpoints.h"
#include "support/registry.h"
#include "support/scratch.h"
#include "system/network.h"
#include "workspace.h"

// `trainyard train --nodes`, with every node on loopback.

namespace trainyard {
namespace {

using testing::is_running;
using testing::Outcome;
using testing::Workspace;

const QString kEndless = "train tiny.yaml train.epochs=1000000 ";

class Cluster : public Workspace {
 public:
  [[nodiscard]] QString node_flags(int node, int nodes = 2) const {
    return QString(" --nodes %1 --node-rank %2 --master 127.0.0.1:%3").arg(nodes).arg(node).arg(master.port);
  }

  [[nodiscard]] bool steps() const {
    return reaches([](const RunStatus& now) { return now.step >= 2 || !is_live(now.state); }) &&
           is_live(status().state);
  }

  Endpoint master = Socket::listen({kLoopbackAddress, 0}).local_endpoint();
};

void verify_ends(QProcess& process, int status, const QString& message) {
  const Outcome outcome = Workspace::finish(process);
  VERIFY_CONTAINS(outcome.err, message);
  QCOMPARE(outcome.status, status);
  QCOMPARE(outcome.err.count("error: "), 1);
}

}  // namespace

class NodesTest : public QObject {
  Q_OBJECT
 private slots:
  void wildcardAddressIsRejectedAsMaster() {
    for (const char* host : {"0.0.0.0", "0"}) {
      VERIFY_CONTAINS(testing::input_error_of([&] { address_of(host); }), "stands for every address");
    }
  }

  void anErrorOnOneNodeIsReportedOnBoth_data() {
    QTest::addColumn<QString>("first");
    QTest::addColumn<QString>("second");
    QTest::addColumn<int>("secondNodeCount");
    QTest::addColumn<QString>("message");
    const QString train = "train tiny.yaml ";
    QTest::newRow("setting") << train << train + "train.seed=7" << 2 << "has 7 for train.seed, but node 0 has 42";
    QTest::newRow("output") << train << train + "output=runs/other" << 2 << "for output";
    QTest::newRow("command") << train << "resume runs/tiny" << 2 << "for the command";
    QTest::newRow("count") << train << train << 3 << "has --nodes 3, but node 0 has --nodes 2";
    QTest::newRow("node 0's recipe") << "train absent.yaml" << train << 2 << "absent.yaml";
    QTest::newRow("node 1's recipe") << train << "train absent.yaml" << 2 << "absent.yaml";
    QTest::newRow("data") << train + "data.train=absent" << train + "data.train=absent" << 2 << "absent";
    QTest::newRow("ranks") << train + "parallel.ranks=3" << train + "parallel.ranks=3" << 2 << "[parallel.ranks]";
  }

  void anErrorOnOneNodeIsReportedOnBoth() {
    QFETCH(QString, first);
    QFETCH(QString, second);
    QFETCH(int, secondNodeCount);
    QFETCH(QString, message);
    const Cluster space;
    const auto leader = space.start(first + space.node_flags(0));
    const auto follower = space.start(second + space.node_flags(1, secondNodeCount));
    verify_ends(*leader, kExitBadInput, message);
    verify_ends(*follower, kExitBadInput, message);
    QVERIFY(!std::filesystem::exists(space.path() / "runs"));
  }

  void duplicateNodeRanksAreRejected() {
    const Cluster space;
    const std::array nodes = {space.start(kEndless + space.node_flags(1, 3)),
                              space.start(kEndless + space.node_flags(1, 3)),
                              space.start(kEndless + space.node_flags(0, 3))};
    for (const auto& node : nodes) verify_ends(*node, kExitBadInput, "Two nodes have --node-rank 1");
  }

  void aLoneNodeTimesOut() {
    const Cluster space;
    verify_ends(*space.start(kEndless + space.node_flags(0, 3) + " --wait 0"), kExitFailed,
                "Node 1, 2 did not connect");
    verify_ends(*space.start(kEndless + space.node_flags(1) + " --wait 0"), kExitFailed, "Node 0 did not answer");
    verify_ends(*space.start(kEndless + "--nodes 2"), kExitBadInput, "--master HOST:PORT");
    verify_ends(*space.start(kEndless + space.node_flags(2)), kExitBadInput, "counts from 0");
    QVERIFY(!std::filesystem::exists(space.path() / "runs"));
  }

  void aDetachedRunRejectsLateNodesAndReportsAKilledRank() {
    const Cluster space;
    const auto leader = space.start(kEndless + "--detach" + space.node_flags(0));
    std::optional<Socket> stray;
    QVERIFY(QTest::qWaitFor([&] { return (stray = Socket::connect(space.master)).has_value(); }, 60000));
    stray->send("not a node\n");
    VERIFY_SUCCEEDS(space.run(kEndless + "--detach" + space.node_flags(1)));
    VERIFY_SUCCEEDS(Workspace::finish(*leader));
    verify_ends(*space.start(kEndless + space.node_flags(1)), kExitBadInput, "has all its 2 nodes");
    verify_ends(*space.start(kEndless + space.node_flags(0)), kExitBadInput, "Only one node may have --node-rank 0");
    QVERIFY(space.steps());
    const std::vector<std::int64_t> pids = space.status().pids;

    QCOMPARE(::kill(static_cast<pid_t>(pids.at(1)), SIGKILL), 0);

    QVERIFY(space.reaches([](const RunStatus& now) { return !is_live(now.state); }));
    VERIFY_CONTAINS(space.status().error.c_str(), "Rank 1 was killed by signal 9");
    // The kind came from node 1's supervisor.
    QVERIFY(space.status().error_kind == ErrorKind::kOutOfMemory);
    QVERIFY(std::ranges::none_of(pids, is_running));
  }

  void allNodesRestartWhenARankOfOneDies() {
    const Cluster space;
    const QString train = kEndless + "train.max_restarts=1";
    const std::array nodes = {space.start(train + space.node_flags(0)), space.start(train + space.node_flags(1))};
    QVERIFY(space.steps());
    const RunStatus before = space.status();

    QCOMPARE(::kill(static_cast<pid_t>(before.pids.at(1)), SIGKILL), 0);

    QVERIFY(space.reaches([&](const RunStatus& now) {
      return !is_live(now.state) || (now.state == RunState::kRunning && now.pids != before.pids);
    }));
    VERIFY_SUCCEEDS(space.run("stop runs/tiny"));
    for (const auto& node : nodes) {
      const Outcome outcome = Workspace::finish(*node);
      VERIFY_SUCCEEDS(outcome);
      VERIFY_CONTAINS(outcome.err, "Rank 1 was killed by signal 9");
    }
  }

  void aLostNodeEndsTheOther_data() {
    QTest::addColumn<int>("lost");
    QTest::newRow("node 0") << 0;
    QTest::newRow("node 1") << 1;
  }

  void aLostNodeEndsTheOther() {
    QFETCH(int, lost);
    const Cluster space;
    const QString train = kEndless + "train.max_restarts=1";
    const std::array nodes = {space.start(train + space.node_flags(0)), space.start(train + space.node_flags(1))};
    QVERIFY(space.steps());
    const std::vector<std::int64_t> pids = space.status().pids;

    nodes.at(lost)->kill();

    verify_ends(*nodes.at(1 - lost), kExitFailed, "was lost");
    QTRY_VERIFY_WITH_TIMEOUT(std::ranges::none_of(pids, is_running), 60000);
    // A killed rank's last threads hold the run's lock a little longer.
    QTRY_VERIFY_WITH_TIMEOUT(!is_live(space.status().state), 60000);
    if (lost == 1) VERIFY_CONTAINS(space.status().error.c_str(), "Node 1 (");
  }

  void aSignalToAnyNodeSavesAndStopsAll() {
    const Cluster space;
    const std::array nodes = {space.start(kEndless + space.node_flags(0)), space.start(kEndless + space.node_flags(1))};
    QVERIFY(space.steps());

    nodes[1]->terminate();

    for (const auto& node : nodes) VERIFY_SUCCEEDS(Workspace::finish(*node));
    QCOMPARE(space.status().state, RunState::kStopped);
    QCOMPARE(list_checkpoints(space.folder()).back().position.step, space.status().step);
  }
};

TRAINYARD_TEST(NodesTest)

}  // namespace trainyard

#include "nodes_test.moc"
