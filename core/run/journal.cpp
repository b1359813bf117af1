#include "run/journal.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

void cut_half_line(const fs::path& path) {
  const File file = File::open(path);
  const std::int64_t size = file.size();
  std::int64_t end = size;
  for (std::byte last{}; end > 0; --end) {
    file.read_at(end - 1, std::span(&last, 1));
    if (last == std::byte{'\n'}) break;
  }
  if (end < size) fs::resize_file(path, end);
}

}  // namespace

JsonLinesWriter::JsonLinesWriter(const fs::path& file) : file_(File::append(file)) { cut_half_line(file); }

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

void record_event(const fs::path& run, const std::string& type, std::int64_t step, const Json& details) {
  JsonLinesWriter(run / run_files::kEvents).append(to_json(Event{type, seconds_now(), step, details}));
}

void write_status(const fs::path& run, const RunStatus& status) {
  const Durability durability = is_live(status.state) ? Durability::kCached : Durability::kSynced;
  replace_file(run / run_files::kStatus, json_document(to_json(status)), durability);
}

RunStatus written_status(const fs::path& run) {
  try {
    return status_from(read_json(run / run_files::kStatus));
  } catch (const InputError&) {
    return {};
  } catch (const Json::exception&) {
    return {};
  }
}

void write_rank_failure(const fs::path& run, int rank, const std::string& message) {
  // Machines' clocks differ, but only one rank can make a folder.
  const bool is_first = fs::create_directory(run / run_files::kFailures / "claimed");
  const Json json = {{"rank", rank}, {"message", message}, {"is_first", is_first}};
  replace_file(run / run_files::kFailures / fmt::format("rank_{}.json", rank), json_document(json),
               Durability::kCached);
}

std::vector<RankFailure> read_rank_failures(const fs::path& run) {
  std::vector<RankFailure> failures;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(run / run_files::kFailures, missing)) {
    if (entry.path().extension() != ".json") continue;
    try {
      const Json json = read_json(entry.path());
      failures.push_back({json.value("rank", 0), json.value("message", ""), json.value("is_first", false)});
    } catch (const InputError&) {
      continue;
    }
  }
  std::ranges::sort(failures, {}, [](const RankFailure& one) { return std::pair(!one.is_first, one.rank); });
  return failures;
}

}  // namespace trainyard
