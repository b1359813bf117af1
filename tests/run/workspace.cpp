#include "workspace.h"

#include <fmt/format.h>

#include <QTest>
#include <csignal>
#include <fstream>

#include "base/files.h"

namespace trainyard::testing {
namespace {

constexpr int kTimeoutMs = 120'000;

}  // namespace

Workspace::Workspace() {
  std::string rows;
  for (int i = 0; i < 12; ++i) rows += fmt::format("{{\"prompt\": \"{0}+{0}?\", \"completion\": \"{1}\"}}\n", i, 2 * i);
  write("rows.jsonl", rows);
  write("tiny.yaml", R"(
model: {source: "preset:tiny-llama"}
data: {train: rows.jsonl, validation: rows.jsonl}
train: {epochs: 2, batch_size: 4, max_restarts: 0}
optimizer: {lr: 1e-3}
schedule: {type: constant, warmup_steps: 0}
parallel: {device: cpu}
)");
}

Workspace::~Workspace() {
  std::error_code no_runs;
  for (const auto& entry : fs::directory_iterator(path() / "runs", no_runs)) {
    if (!is_run_folder(entry)) continue;
    for (const std::int64_t pid : read_status(entry).pids) ::kill(static_cast<pid_t>(pid), SIGKILL);
    std::ignore = QTest::qWaitFor([&] { return !is_live(read_status(entry).state); }, kTimeoutMs);
  }
}

std::unique_ptr<QProcess> Workspace::start(const QString& line) const {
  QProcessEnvironment variables = QProcessEnvironment::systemEnvironment();
  variables.insert("XDG_STATE_HOME", (path() / "state").c_str());
  variables.insert("HF_HOME", (path() / "hub").c_str());
  variables.insert("HF_HUB_OFFLINE", "1");
  variables.insert("OMP_NUM_THREADS", "1");
  auto process = std::make_unique<QProcess>();
  process->setProcessEnvironment(variables);
  process->setWorkingDirectory(path().c_str());
  process->start(PROGRAM_FOLDER "/trainyard", QProcess::splitCommand(line));
  process->waitForStarted(kTimeoutMs);
  return process;
}

Outcome Workspace::finish(QProcess& process) {
  const bool ended = process.state() == QProcess::NotRunning || process.waitForFinished(kTimeoutMs);
  return {.status = ended && process.exitStatus() == QProcess::NormalExit ? process.exitCode() : -1,
          .out = QString::fromUtf8(process.readAllStandardOutput()),
          .err = QString::fromUtf8(process.readAllStandardError())};
}

RunStatus Workspace::status(const std::string& name) const { return read_status(folder(name)); }

bool Workspace::reaches(const std::function<bool(const RunStatus&)>& condition) const {
  return QTest::qWaitFor([&] { return is_run_folder(folder()) && condition(status()); }, kTimeoutMs);
}

RunReader Workspace::read(const std::string& name) const {
  RunReader reader(folder(name));
  reader.poll();
  return reader;
}

std::vector<double> Workspace::losses(const std::string& name) const {
  const RunReader reader = read(name);
  std::vector<double> losses;
  for (const MetricsRow& row : reader.train()) losses.push_back(row.loss);
  return losses;
}

bool is_running(std::int64_t pid) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line);
  return !line.empty() && line.find(") Z") == std::string::npos;
}

}  // namespace trainyard::testing
