#include "launch/prepare/branch.h"

#include <utility>

#include "launch/prepare/automatic_values.h"
#include "run/checkpoints/publish.h"
#include "run/copy_files.h"
#include "run/journal.h"
#include "run/run_reader.h"

namespace trainyard {
namespace {

void copy_steps(const fs::path& from, const fs::path& to, std::int64_t last_step) {
  constexpr std::size_t kBufferBytes = 1U << 20U;
  File copy = File::create(to);
  std::string lines;
  for_each_step_line(from, [&](std::int64_t step, const std::string& line) {
    if (step <= last_step) lines += line + "\n";
    if (lines.size() > kBufferBytes) copy.write(std::exchange(lines, {}));
  });
  copy.write(lines);
  copy.sync();
}

template <typename Keep>
void copy_lines(const fs::path& from, const fs::path& to, Keep keep) {
  JsonLinesTail source(from);
  JsonLinesWriter copy(to);
  for (auto lines = source.read(); !lines.values.empty(); lines = source.read()) {
    for (const Json& line : lines.values) {
      if (keep(line)) copy.append(line);
    }
  }
  copy.sync();
}

}  // namespace

void fill_branch(const fs::path& branch, const fs::path& parent, const Checkpoint& checkpoint) {
  const std::int64_t step = checkpoint.position.step;
  adopt_checkpoint(branch, checkpoint);
  copy_automatic_values(parent, branch);
  for (const char* folder : {run_files::kModel, run_files::kTeacher}) {
    copy_folder(parent / folder, branch / folder, copy_synced);
  }
  copy_folder(parent / run_files::kStart, branch / run_files::kStart, link_or_copy);
  for (const char* log : {run_files::kMetrics, run_files::kSamples}) copy_steps(parent / log, branch / log, step);
  if (fs::exists(parent / run_files::kGroups))
    copy_steps(parent / run_files::kGroups, branch / run_files::kGroups, step);
  if (fs::exists(parent / run_files::kReference)) {
    copy_lines(parent / run_files::kReference, branch / run_files::kReference, [](const Json&) { return true; });
  }
  // A setting changed at the checkpoint's own step was changed after the save.
  copy_lines(parent / run_files::kEvents, branch / run_files::kEvents, [&](const Json& event) {
    const std::string type = event.value("event", "");
    return (type == "answered" && event.value("step", step) <= step) ||
           (type == "changed" && event.value("step", step) < step);
  });
  record_event(branch, "branched", step, {{"parent", parent.string()}});
}

}  // namespace trainyard
