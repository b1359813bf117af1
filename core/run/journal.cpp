#include "run/journal.h"

#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <system_error>

#include "base/error.h"
#include "base/messages.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

/// Holds an exclusive lock on a file that has several writers.
class WriteLock {
 public:
  WriteLock(const File& file, JsonLinesWriter::Writers writers)
      : descriptor_(writers == JsonLinesWriter::Writers::kSeveral ? file.descriptor() : -1) {
    while (descriptor_ >= 0 && ::flock(descriptor_, LOCK_EX) != 0) {
      if (errno != EINTR) {
        throw std::system_error(errno, std::generic_category(), "Cannot lock " + file.path().string());
      }
    }
  }
  WriteLock(const WriteLock&) = delete;
  WriteLock& operator=(const WriteLock&) = delete;
  ~WriteLock() {
    if (descriptor_ >= 0) ::flock(descriptor_, LOCK_UN);
  }

 private:
  int descriptor_;
};

void truncate_to(const File& file, std::int64_t bytes) {
  if (bytes < file.size() && ::ftruncate(file.descriptor(), bytes) != 0) {
    throw std::system_error(errno, std::generic_category(), "Cannot write " + file.path().string());
  }
}

}  // namespace

std::int64_t complete_lines_bytes(const File& file) {
  constexpr std::int64_t kBlockBytes = 4096;
  for (std::int64_t end = file.size(); end > 0; end -= kBlockBytes) {
    std::string block(std::min(end, kBlockBytes), '\0');
    const std::int64_t begin = end - std::ssize(block);
    file.read_at(begin, std::as_writable_bytes(std::span(block)));
    if (const std::size_t last = block.rfind('\n'); last != std::string::npos) {
      return begin + static_cast<std::int64_t>(last) + 1;
    }
  }
  return 0;
}

JsonLinesWriter::JsonLinesWriter(const fs::path& file, Writers writers) : file_(File::append(file)), writers_(writers) {
  const WriteLock lock(file_, writers_);
  truncate_to(file_, complete_lines_bytes(File::open(file)));
}

void JsonLinesWriter::append(const Json& value) {
  unwritten_ += json_line(value) + "\n";
  flush();
}

void JsonLinesWriter::flush() {
  if (unwritten_.empty()) return;
  const WriteLock lock(file_, writers_);
  const std::int64_t size = file_.size();
  try {
    file_.write(unwritten_);
    unwritten_.clear();
  } catch (const std::system_error&) {
    // A partial line would corrupt the next line, which may come from another writer.
    const std::size_t complete = std::string_view(unwritten_).substr(0, file_.size() - size).rfind('\n') + 1;
    unwritten_.erase(0, complete);
    truncate_to(file_, size + static_cast<std::int64_t>(complete));
    throw;
  }
}

JsonLinesWriter event_writer(const fs::path& run) {
  return JsonLinesWriter(run / run_files::kEvents, JsonLinesWriter::Writers::kSeveral);
}

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

void record_event(const fs::path& run, const std::string& type, std::int64_t step, const Json& details) {
  event_writer(run).append(to_json(Event{type, seconds_now(), step, details}));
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

void write_rank_failure(const fs::path& run, const RankFailure& failure) {
  // Timestamps cannot tell who was first, since machines' clocks differ. Only one rank can create this folder.
  const bool is_first = fs::create_directory(run / run_files::kFailures / "claimed");
  Json json = to_json(failure.error);
  json.update({{"rank", failure.rank}, {"remedy", failure.remedy}, {"is_first", is_first}});
  replace_file(run / run_files::kFailures / fmt::format("rank_{}.json", failure.rank), json_document(json),
               Durability::kCached);
}

void clear_rank_failures(const fs::path& run) {
  fs::remove_all(run / run_files::kFailures);
  fs::create_directories(run / run_files::kFailures);
}

std::vector<RankFailure> read_rank_failures(const fs::path& run) {
  std::vector<RankFailure> failures;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(run / run_files::kFailures, missing)) {
    if (entry.path().extension() != ".json") continue;
    try {
      const Json json = read_json(entry.path());
      failures.push_back({json.value("rank", 0), error_from(json), json.value("remedy", Remedy::kNone),
                          json.value("is_first", false)});
    } catch (const InputError&) {
      continue;
    }
  }
  std::ranges::sort(failures, {}, [](const RankFailure& one) { return std::pair(!one.is_first, one.rank); });
  return failures;
}

}  // namespace trainyard
