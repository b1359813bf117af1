#include <QTest>
#include <cmath>
#include <limits>
#include <system_error>

#include "base/files.h"
#include "base/format.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/memory_limits.h"
#include "base/random.h"
#include "support/registry.h"
#include "support/scratch.h"

using namespace trainyard;
using testing::input_error_of;
using testing::Scratch;

class BaseTest : public QObject {
  Q_OBJECT

 private slots:
  void readsFilesLargerThanOneBlock() {
    Scratch scratch;
    std::string content(200'001, 'x');
    content.back() = 'y';
    QCOMPARE(read_file(scratch.write("large", content)), content);
  }

  void theLowestLimitOfAnyAncestorAppliesInCgroupV2() {
    Scratch root;
    root.write("proc/self/cgroup", "0::/slurm/job_7/step_0\n");
    root.write("proc/self/mountinfo", "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n");
    root.write("sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max\n");
    root.write("sys/fs/cgroup/slurm/job_8/memory.max", "1000\n");
    QVERIFY(!cgroup_memory_limit(root.path()));
    root.write("sys/fs/cgroup/slurm/memory.max", "9000\n");
    root.write("sys/fs/cgroup/slurm/job_7/memory.max", "5000\n");
    QCOMPARE(cgroup_memory_limit(root.path()), 5000);
    root.write("sys/fs/cgroup/slurm/memory.high", "4000\n");
    QCOMPARE(cgroup_memory_limit(root.path()), 4000);
  }

  void aContainerLimitAppliesInCgroupV1() {
    Scratch root;
    root.write("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/docker/abc/task\n0::/\n");
    root.write("proc/self/mountinfo",
               "37 36 0:33 /other /cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
               "40 36 0:36 /docker/abc /cgroup/memory rw - cgroup cgroup rw,memory\n"
               "46 36 0:42 / /cgroup/unified rw - cgroup2 cgroup2 rw\n");
    root.write("cgroup/memory/task/memory.limit_in_bytes", "9223372036854771712\n");
    root.write("cgroup/memory/memory.limit_in_bytes", "7000\n");
    QCOMPARE(cgroup_memory_limit(root.path()), 7000);
    root.write("cgroup/memory/task/memory.stat", "cache 10\nhierarchical_memory_limit 6000\ntotal_rss 5\n");
    QCOMPARE(cgroup_memory_limit(root.path()), 6000);
  }

  void readErrorsNameTheFile() {
    Scratch scratch;
    VERIFY_CONTAINS(input_error_of([&] { read_file(scratch.path() / "absent"); }), "absent: No such file");
    VERIFY_CONTAINS(input_error_of([&] { read_file(scratch.path()); }), "Is a directory");
    std::array<std::byte, 4> bytes{};
    VERIFY_CONTAINS(input_error_of([&] { File::open(scratch.write("short", "abc")).read_at(0, bytes); }), "cut short");
  }

  void aFailedReplacementLeavesNothingBehind() {
    Scratch scratch;
    scratch.write("folder/kept", "old");
    QVERIFY_THROWS_EXCEPTION(std::system_error, replace_file(scratch.path() / "folder", "new"));
    QCOMPARE(std::distance(fs::directory_iterator(scratch.path()), {}), 1);
    QCOMPARE(read_file(scratch.path() / "folder/kept"), "old");
  }

  void jsonSyntaxErrorsGiveTheLine() {
    Scratch scratch;
    VERIFY_CONTAINS(input_error_of([&] { read_json(scratch.write("a.json", "{\n\"a\": 1,\n oops}")); }), "a.json:3:");
  }

  void jsonNumbersReadBackExactly() {
    const double third = 1.0 / 3;
    QVERIFY(Json::parse(json_line(third)).get<double>() == third);
    QCOMPARE(json_line({std::nan(""), std::numeric_limits<double>::infinity()}), "[null,null]");
  }

  void fileChecksumMatchesTheChecksumOfItsBytes() {
    // xxHash's published value for no input.
    QCOMPARE(Hasher().digest(), "2d06800538d394c2");
    Scratch scratch;
    const std::string content((1U << 20U) + 5, 'z');
    Hasher hasher;
    hasher.add(content);
    QCOMPARE(hash_file(scratch.write("file", content)), hasher.digest());
  }

  void randomKeysAreSplitMix64() {
    // The reference generator's first output for the seed 0.
    QCOMPARE(RandomKey(0).bits(), 0xe220a8397b1dcdafULL);
    QVERIFY(RandomKey(1).with(2).with(3).bits() != RandomKey(1).with(3).with(2).bits());
  }

  void randomKeysDoNotCollideAcrossSeedsAndCounters() {
    QSet<quint64> seen;
    for (int seed = 0; seed < 50; ++seed) {
      for (int counter = 0; counter < 50; ++counter) seen.insert(RandomKey(seed).with(counter).bits());
    }
    QCOMPARE(seen.size(), 2500);
  }

  void describesQuantities() {
    QCOMPARE(describe_bytes(512), "512 B");
    QCOMPARE(describe_bytes(999'999), "1.0 MB");
    QCOMPARE(describe_count(134'515'008), "135M");
    QCOMPARE(describe_duration(59.7), "1 min");
    QCOMPARE(describe_duration(7500), "2 h 05 min");
  }

  void quotesWordsThatAShellWouldChange() {
    QCOMPARE(shell_quote("runs/a-2"), "runs/a-2");
    QCOMPARE(shell_quote("my runs/it's"), "'my runs/it'\\''s'");
  }

  void suggestsOnlyCloseWords() {
    const std::vector<std::string> words = {"epochs", "batch_size"};
    QCOMPARE(closest_match("bacth_size", words), "batch_size");
    QVERIFY(!closest_match("momentum", words));
  }
};

TRAINYARD_TEST(BaseTest)
#include "base_test.moc"
