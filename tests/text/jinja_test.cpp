#include <QTest>

#include "support/registry.h"
#include "support/scratch.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/parser.h"

namespace trainyard {
namespace {

/// The rendering, or "LINE: problem".
QString outcome_of(const QString& source, std::time_t now = 0) {
  try {
    return QString::fromStdString(jinja::render(jinja::parse(source.toStdString()), {}, now));
  } catch (const jinja::Error& error) {
    return QString("%1: %2").arg(error.line()).arg(error.what());
  }
}

QString repeated(const char* text) { return QString(text).repeated(20'000); }

/// Unsupported Jinja features, and templates that must not hang or crash. tests/parity/test_text_jinja.py compares the
/// supported features with Jinja itself.
class JinjaTest : public QObject {
  Q_OBJECT
 private slots:
  void refusesWithTheLine_data() {
    QTest::addColumn<QString>("source");
    QTest::addColumn<QString>("message");
    QTest::newRow("tag") << "{% include 'other' %}" << "The tag 'include' is not supported";
    QTest::newRow("filter") << "{{ 'a' | center }}" << "The filter 'center' is not supported";
    QTest::newRow("test") << "{{ 'a' is escaped }}" << "The test 'escaped' is not supported";
    QTest::newRow("method") << "{{ 'a'.zfill(3) }}" << "'zfill'";
    QTest::newRow("argument") << "{{ '10' | int(base=2) }}" << "The argument 'base' is not supported";
    QTest::newRow("percent") << "{{ '%s' % 1 }}" << "Cannot apply '%'";
    QTest::newRow("format") << "{{ '{:>3}'.format(1) }}" << "'{:>3}'";
    QTest::newRow("recursive") << "{% for a in [] recursive %}{% endfor %}" << "found 'recursive'";
    QTest::newRow("big integer") << "{{ 2 ** 64 }}" << "beyond 64 bits";

    QTest::newRow("endless recursion") << "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}" << "too deeply";
    QTest::newRow("endless loops")
        << "{% for a in range(99999) %}{% for b in range(99999) if false %}{% endfor %}{% endfor %}"
        << "too many steps";
    const QString often =
        "{% set all = range(99999) %}{% set long = 'a' * 9999999 %}{% for a in all %}{{ WORK }}{% endfor %}";
    for (const char* work :
         {"-1 in all", "all | unique | first", "long | upper | length", "'a' * 99999 + 'b' in long"}) {
      QTest::newRow(work) << QString(often).replace("WORK", work) << "too many steps";
    }
    QTest::newRow("huge text") << "{{ 'abc' * 10 ** 12 }}" << "too large";
    const QString grow = "{% set n = namespace(v=['a']) %}{% for i in range(999) %}{% set n.v = VALUE %}{% endfor %}";
    QTest::newRow("doubling list") << QString(grow).replace("VALUE", "[n.v, n.v]") << "too large";
    QTest::newRow("deepening list") << QString(grow).replace("VALUE", "[n.v]") << "too deeply";
    QTest::newRow("namespace in itself") << QString(grow).replace("VALUE", "n") << "A namespace inside";
    QTest::newRow("brackets") << "{{ " + repeated("(") + " }}" << "too deeply";
    QTest::newRow("negations") << "{{ " + repeated("not ") + "1 }}" << "too deeply";
    QTest::newRow("long sum") << "{{ " + repeated("1 + ") + "1 }}" << "too long";
    QTest::newRow("nested tags") << repeated("{% if 1 %}") << "too deeply";
  }

  void refusesWithTheLine() {
    QFETCH(QString, source);
    QFETCH(QString, message);
    const QString outcome = outcome_of("{# a\ncomment -#}\n{{ 'a\nstring' }}\n" + source);
    QVERIFY2(outcome.startsWith("5: "), qPrintable(outcome));
    VERIFY_CONTAINS(outcome, message);
  }

  void datesComeFromTheGivenTime() {
    constexpr std::time_t kMidJuly2024 = 1'721'044'800;
    QCOMPARE(outcome_of("{{ strftime_now('%B %Y') }}", kMidJuly2024), "July 2024");
  }
};

TRAINYARD_TEST(JinjaTest)

}  // namespace
}  // namespace trainyard

#include "jinja_test.moc"
