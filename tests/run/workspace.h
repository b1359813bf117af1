#pragma once

#include <QProcess>
#include <QStringList>
#include <filesystem>
#include <functional>
#include <memory>
#include <vector>

#include "base/json.h"
#include "run/run_reader.h"
#include "support/scratch.h"

namespace trainyard::testing {

/// The exit status and output of one call of `trainyard`.
struct Outcome {
  int status = -1;  ///< -1 if the program crashed or hung.
  QString out;
  QString err;

  [[nodiscard]] Json json() const { return Json::parse(out.toStdString()); }
};

/// A working directory for the real `trainyard`, with its own state folder and a recipe, tiny.yaml, that trains a tiny
/// preset for two epochs of three steps into runs/tiny. The destructor kills runs that are still live.
class Workspace : public Scratch {
 public:
  Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  [[nodiscard]] std::filesystem::path folder(const std::string& name = "tiny") const { return path() / "runs" / name; }

  /// `line` is split as a shell would split it at spaces and double quotes.
  [[nodiscard]] std::unique_ptr<QProcess> start(const QString& line) const;
  [[nodiscard]] Outcome run(const QString& line) const { return finish(*start(line)); }
  static Outcome finish(QProcess& process);

  [[nodiscard]] RunStatus status(const std::string& name = "tiny") const;
  /// Waits until the run's status meets `condition`. Returns false after a generous timeout.
  [[nodiscard]] bool reaches(const std::function<bool(const RunStatus&)>& condition) const;
  [[nodiscard]] RunReader read(const std::string& name = "tiny") const;
  [[nodiscard]] std::vector<double> losses(const std::string& name = "tiny") const;
};

/// Whether the process still runs, as opposed to being gone or waiting to be reaped.
bool is_running(std::int64_t pid);

}  // namespace trainyard::testing

#define VERIFY_SUCCEEDS(call)                                 \
  do {                                                        \
    const trainyard::testing::Outcome& outcome_ = (call);     \
    QVERIFY2(outcome_.status == 0, qPrintable(outcome_.err)); \
  } while (false)
