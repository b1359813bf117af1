#include <fmt/format.h>

#include <QTest>

#include "support/registry.h"
#include "support/scratch.h"
#include "system/slurm.h"

namespace trainyard {

using testing::input_error_of;

class SlurmTest : public QObject {
  Q_OBJECT
 private slots:
  void nodeListsExpand_data() {
    QTest::addColumn<QString>("list");
    QTest::addColumn<QString>("hosts");
    QTest::newRow("one") << "gpu-a.example" << "gpu-a.example";
    QTest::newRow("ranges and singles") << "linux[1-3,6]" << "linux1 linux2 linux3 linux6";
    QTest::newRow("several names") << "b7,a[2,12],c" << "b7 a2 a12 c";
    QTest::newRow("zeros") << "n[098-100,7]" << "n098 n099 n100 n7";
    QTest::newRow("growing width") << "n[9-10]" << "n9 n10";
    QTest::newRow("two brackets") << "rack[0-1]_blade[4-5]" << "rack0_blade4 rack0_blade5 rack1_blade4 rack1_blade5";
    QTest::newRow("suffix") << "n[1-2]-ib" << "n1-ib n2-ib";
  }

  void nodeListsExpand() {
    QFETCH(QString, list);
    QFETCH(QString, hosts);
    QCOMPARE(QString::fromStdString(fmt::format("{}", fmt::join(slurm::expand_hosts(list.toStdString()), " "))), hosts);
  }

  void taskCountsExpand() {
    QCOMPARE(slurm::expand_counts("8"), std::vector{8});
    QCOMPARE(slurm::expand_counts("2(x3),1"), (std::vector{2, 2, 2, 1}));
    QCOMPARE(slurm::expand_counts("1,12(x2)"), (std::vector{1, 12, 12}));
  }

  void malformedListsAreRejected() {
    for (const char* list :
         {"", "a,", "n[", "n[1", "n[]", "n[3-1]", "n[1-]", "n[a]", "n1]", "n[0-4000000000]", "n[0-9999][0-9999]"}) {
      QVERIFY2(input_error_of([&] { slurm::expand_hosts(list); }).contains("Cannot read"), list);
    }
    for (const char* list : {"", "2,", "-1", "2(3)", "2(x3", "2(x)", "2(x3)4", "1(x4000000000)"}) {
      QVERIFY2(input_error_of([&] { slurm::expand_counts(list); }).contains("Cannot read"), list);
    }
  }
};

TRAINYARD_TEST(SlurmTest)

}  // namespace trainyard

#include "slurm_test.moc"
