#include <fcntl.h>
#include <unistd.h>

#include <QTest>
#include <csignal>

#include "base/files.h"
#include "base/messages.h"
#include "base/process.h"
#include "support/registry.h"
#include "support/scratch.h"

namespace trainyard {

using testing::Scratch;

class ProcessTest : public QObject {
  Q_OBJECT
 private slots:
  void aChildGetsItsEnvironmentAndAppendsToItsLog() {
    Scratch scratch;
    qputenv(kJsonMessagesVariable, "1");
    ProcessOptions options{.log = scratch.write("log", "earlier\n")};
    qunsetenv(kJsonMessagesVariable);
    options.environment["WORD"] = "hello";
    const pid_t pid = start_process({"sh", "-c", "echo $WORD$TRAINYARD_JSON_MESSAGES; echo oops >&2; exit 3"}, options);
    QCOMPARE(wait_for_process(pid).code, 3);
    QCOMPARE(read_file(options.log), "earlier\nhello\noops\n");
  }

  void aMissingProgramIsNamedInTheLog() {
    const Scratch scratch;
    const ProcessOptions options{.log = scratch.path() / "log"};
    QCOMPARE(wait_for_process(start_process({scratch.path() / "absent"}, options)).code, 127);
    VERIFY_CONTAINS(read_file(options.log).c_str(), "absent: No such file");
  }

  void aGateHoldsTheChildBack() {
    pid_t pid = 0;
    {
      const StartGate gate;
      pid = start_process({"sh", "-c", "kill -KILL $$"}, {}, &gate);
      QTest::qSleep(100);
      QVERIFY(!poll_process(pid));
    }
    QCOMPARE(wait_for_process(pid).signal, SIGKILL);
  }

  void aChildInItsOwnSessionKeepsOnlyTheListedDescriptors() {
    const Scratch scratch;
    const File kept = File::create(scratch.path() / "kept");
    const File other = File::create(scratch.path() / "other");
    const ProcessOptions options{
        .log = scratch.path() / "log", .isolation = Isolation::kSession, .descriptors = {kept.descriptor()}};
    const auto report = [&] {
      const auto state = [](const File& file) { return ::fcntl(file.descriptor(), F_GETFD) < 0 ? "closed " : "open "; };
      throw std::runtime_error(std::string(state(kept)) + state(other) + (::getsid(0) == ::getpid() ? "leader" : ""));
    };
    QCOMPARE(wait_for_process(fork_process(report, options)).code, kExitFailed);
    QCOMPARE(read_file(options.log), "error: open closed leader\n");
  }
};

TRAINYARD_TEST(ProcessTest)

}  // namespace trainyard

#include "process_test.moc"
