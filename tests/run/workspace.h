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

struct Outcome {
  int status = -1;  ///< -1 if the program crashed or hung.
  QString out;
  QString err;

  [[nodiscard]] Json json() const { return Json::parse(out.toStdString()); }
};

/// A working directory for the real `trainyard`, with a state folder of its own and tiny.yaml: two epochs of three
/// steps on a tiny preset, into runs/tiny. Runs that are still live at the end are killed.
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
  /// False if the run's status does not come to that within a generous time.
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
