#include <QTest>
#include <cerrno>
#include <iostream>
#include <sstream>
#include <system_error>

#include "base/messages.h"
#include "support/registry.h"

namespace trainyard {
namespace {

/// What print_message() writes to standard error.
std::string printed(const Message& message) {
  const std::ostringstream captured;
  std::streambuf* const original = std::cerr.rdbuf(captured.rdbuf());
  print_message(message);
  std::cerr.rdbuf(original);
  return captured.str();
}

Message message_for(const std::exception& error) {
  return {.kind = MessageKind::kError, .text = error.what(), .error = error_info(error)};
}

}  // namespace

class MessagesTest : public QObject {
  Q_OBJECT
 private slots:
  void init() { qputenv(kJsonMessagesVariable, "1"); }
  void cleanup() { qunsetenv(kJsonMessagesVariable); }

  void aBadSettingHasItsKindAndKey() {
    const std::string line = printed(message_for(SettingError("optimizer.lr", "Must be positive.")));
    QCOMPARE(line, R"({"kind":"error","message":"[optimizer.lr] Must be positive.","error_kind":"bad_setting",)"
                   R"("key":"optimizer.lr","problem":"Must be positive."})"
                   "\n");
    const ErrorInfo error = parse_message(line).error.value();
    QVERIFY(error.kind == ErrorKind::kBadSetting);
    QCOMPARE(error.key, "optimizer.lr");
    QCOMPARE(error.problem, "Must be positive.");
  }

  void aBadFileHasItsPathAndLine() {
    const ErrorInfo error = parse_message(printed(message_for(FileError("a:1.csv", 7, "Bad row.")))).error.value();
    QVERIFY(error.kind == ErrorKind::kBadFile);
    QCOMPARE(error.message, "a:1.csv:7: Bad row.");
    QCOMPARE(error.file, "a:1.csv");
    QCOMPARE(error.line, 7);
  }

  void progressHasItsNumbers() {
    const Message progress = parse_message(printed(
        {.kind = MessageKind::kProgress, .text = "Downloading", .done = 2'000'000'000, .total = 8'000'000'000}));
    QVERIFY(progress.kind == MessageKind::kProgress && !progress.error);
    QCOMPARE(progress.total, 8'000'000'000);
    QCOMPARE(progress.fraction().value(), 0.25);
    QVERIFY(!parse_message(printed({.kind = MessageKind::kProgress, .text = "Waiting"})).fraction());
  }

  void anyTextStaysOnOneLine() {
    const std::string line = printed({.kind = MessageKind::kNotice, .text = "two\r\nlines, \"quoted\", \xFF"});
    QCOMPARE(line.find_first_of("\r\n"), line.size() - 1);
    const Message notice = parse_message(line);
    QVERIFY(notice.kind == MessageKind::kNotice);
    QCOMPARE(notice.text, "two\r\nlines, \"quoted\", \uFFFD");
  }

  void otherProgramsLinesAreInfo() {
    for (const char* line : {"Collecting torch", "42", R"({"kind": "error"})", R"({"kind": "error", "message")"}) {
      const Message message = parse_message(line);
      QVERIFY2(message.kind == MessageKind::kInfo && !message.error, line);
      QCOMPARE(message.text, line);
    }
  }

  void withoutTheVariableMessagesAreText() {
    qunsetenv(kJsonMessagesVariable);
    QCOMPARE(printed({.kind = MessageKind::kNotice, .text = "Hello."}), "note: Hello.\n");
    QCOMPARE(printed(message_for(SettingError("task", "Unknown."))), "error: [task] Unknown.\n");
  }

  void standardExceptionsAreClassifiedByType() {
    const auto kind_of = [](int code) {
      return to_string(error_info(std::system_error(code, std::generic_category())).kind);
    };
    QCOMPARE(kind_of(ENOSPC), "disk_full");
    QCOMPARE(kind_of(EDQUOT), "disk_full");
    QCOMPARE(kind_of(EACCES), "other");
    QCOMPARE(to_string(error_info(std::bad_alloc()).kind), "out_of_memory");
    QCOMPARE(to_string(error_info(std::runtime_error("out of memory")).kind), "other");
  }

  void kindNamesRoundTripAndUnknownOnesAreOther() {
    for (int value = 0; value <= static_cast<int>(ErrorKind::kFp16Overflow); ++value) {
      QCOMPARE(static_cast<int>(error_kind_named(to_string(static_cast<ErrorKind>(value)))), value);
    }
    QVERIFY(error_kind_named("from_a_later_release") == ErrorKind::kOther);
    QVERIFY(error_kind_named(Json()) == ErrorKind::kOther);
  }
};

TRAINYARD_TEST(MessagesTest)

}  // namespace trainyard

#include "messages_test.moc"
