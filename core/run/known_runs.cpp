#include "run/known_runs.h"

#include <algorithm>

#include "base/files.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/user_folders.h"
#include "run/journal.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

fs::path list_folder() { return state_folder() / "runs"; }

// One file per run, so that processes that start at the same time never write the same file.
fs::path entry_for(const fs::path& run) {
  Hasher hasher;
  std::error_code unreadable;
  hasher.add(fs::weakly_canonical(run_path(run), unreadable).string());
  return list_folder() / (hasher.digest() + ".json");
}

}  // namespace

std::vector<fs::path> known_runs() {
  std::vector<std::pair<double, fs::path>> entries;
  std::error_code missing;
  for (const auto& file : fs::directory_iterator(list_folder(), missing)) {
    if (file.path().extension() != ".json") continue;
    try {
      const Json entry = read_json(file.path());
      entries.emplace_back(entry.at("time").get<double>(), entry.at("path").get<std::string>());
    } catch (const std::exception&) {
      continue;
    }
  }
  std::ranges::sort(entries, std::greater());
  std::vector<fs::path> runs;
  for (const auto& [time, run] : entries) {
    if (is_run_folder(run)) runs.push_back(run);
  }
  return runs;
}

fs::file_time_type known_runs_stamp() {
  std::error_code missing;
  return fs::last_write_time(list_folder(), missing);
}

void remember_run(const fs::path& run) {
  try {
    fs::create_directories(list_folder());
    replace_file(entry_for(run), json_document({{"path", run_path(run).string()}, {"time", seconds_now()}}),
                 Durability::kCached);
  } catch (const std::system_error&) {
    return;
  }
}

void forget_run(const fs::path& run) {
  std::error_code missing;
  fs::remove(entry_for(run), missing);
}

}  // namespace trainyard
