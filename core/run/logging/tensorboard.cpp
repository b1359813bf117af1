#include "run/logging/tensorboard.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <utility>
#include <vector>

#include "base/files.h"
#include "run/journal.h"
#include "run/logging/event_file.h"
#include "run/run_reader.h"

namespace trainyard {
namespace {

/// TensorBoard reads only files with "tfevents" in their names.
constexpr const char* kDraft = ".draft";
constexpr const char* kExtension = ".trainyard";

void collect_numbers(const std::string& tag, const Json& value, event_file::Scalars& scalars) {
  if (value.is_number()) scalars.emplace_back(tag, value.get<float>());
  if (value.is_null()) scalars.emplace_back(tag, std::numeric_limits<float>::quiet_NaN());
  if (!value.is_structured()) return;
  for (const auto& [name, part] : value.items()) collect_numbers(fmt::format("{}/{}", tag, name), part, scalars);
}

/// Markdown shows indented text as it is.
std::string verbatim(const std::string& text) {
  std::string block = "    ";
  for (const char letter : text) block += letter == '\n' ? "\n    " : std::string(1, letter);
  return block;
}

bool has_step(const Json& line) { return line.value("step", Json()).is_number_integer(); }

std::string text_in(const Json& line, const char* key) {
  const Json value = line.value(key, Json());
  return value.is_string() ? value.get<std::string>() : "";
}

}  // namespace

/// One event file. Rows can be removed while it is a hidden draft. Once TensorBoard may have read it, it only grows.
class TensorBoardMirror::EventFile {
 public:
  explicit EventFile(const fs::path& run)
      : folder_(run / run_files::kTensorBoard), metrics_(run / run_files::kMetrics), events_(run / run_files::kEvents) {
    fs::create_directory(folder_);
    fs::remove(folder_ / kDraft);
    file_ = File::append(folder_ / kDraft);
  }
  EventFile(const EventFile&) = delete;
  EventFile& operator=(const EventFile&) = delete;
  ~EventFile() {
    std::error_code missing;
    if (!is_published_) fs::remove(folder_ / kDraft, missing);
  }

  /// Returns false if the run has gone back before a published row, so that a new file is needed.
  bool update() {
    if (!drain(events_, &EventFile::add_event)) return false;
    if (!is_published_) unwritten_ = event_file::opening(clock_);
    if (!drain(metrics_, &EventFile::add_row)) return false;
    for (auto& [prompt, answers] : answers_) {
      for (const auto& [step, record] : std::exchange(answers.unwritten, {})) unwritten_ += record;
    }
    flush();
    if (!is_published_) publish();
    return true;
  }

 private:
  using Place = std::pair<std::int64_t, bool>;
  using Offset = std::pair<Place, std::int64_t>;

  struct Answers {
    std::size_t number = 0;
    std::int64_t last_step = -1;
    std::map<std::int64_t, std::string> unwritten;  ///< Records, by step.
  };

  bool drain(JsonLinesTail& tail, bool (EventFile::*add)(const Json&)) {
    for (JsonLinesTail::Lines lines = tail.read(); lines.restarted || !lines.values.empty(); lines = tail.read()) {
      if (lines.restarted) return false;
      for (const Json& line : lines.values) {
        if (has_step(line) && !(this->*add)(line)) return false;
      }
      flush();
    }
    return true;
  }

  void flush() { file_->write(std::exchange(unwritten_, {})); }

  bool add_event(const Json& event) {
    const auto step = event["step"].get<std::int64_t>();
    const Json time = event.value("time", Json());
    if (!time.is_number()) return true;
    if (clock_ == 0) clock_ = time;
    if (!is_published_) times_[step] = time;
    return text_in(event, "event") != "answered" || add_answer(event, step);
  }

  bool add_answer(const Json& event, std::int64_t step) {
    const std::string prompt = text_in(event, "prompt");
    Answers& answers = answers_.try_emplace(prompt, Answers{.number = answers_.size() + 1}).first->second;
    if (is_published_ && answers.last_step >= step) return false;
    answers.last_step = step;
    answers.unwritten.erase(answers.unwritten.lower_bound(step), answers.unwritten.end());
    answers.unwritten[step] = event_file::text(
        event["time"], step, fmt::format("answers/{}", answers.number),
        fmt::format("**Prompt**\n\n{}\n\n**Answer**\n\n{}", verbatim(prompt), verbatim(text_in(event, "answer"))));
    return true;
  }

  bool add_row(const Json& row) {
    const std::string split = text_in(row, "split");
    // A step's validation row follows its training row. A new row replaces the rows at or after its position.
    const Place place{row["step"], split != "train"};
    if (last_ >= place) {
      if (is_published_) return false;
      truncate_from(place);
    }
    last_ = place;
    if (!is_published_) offsets_.emplace_back(place, file_->size() + std::ssize(unwritten_));

    event_file::Scalars scalars;
    for (const auto& [name, value] : row.items()) {
      if (name != "step") collect_numbers(fmt::format("{}/{}", split, name), value, scalars);
    }
    unwritten_ += event_file::scalars(is_published_ ? seconds_now() : time_of(row), place.first, scalars);
    return true;
  }

  void truncate_from(const Place& from) {
    flush();
    const auto first = std::ranges::lower_bound(offsets_, from, {}, &Offset::first);
    fs::resize_file(folder_ / kDraft, first->second);
    offsets_.erase(first, offsets_.end());
  }

  /// A row has a duration but no timestamp. An event at the previous step gives the time at which the row's step began.
  double time_of(const Json& row) {
    if (const auto began = times_.find(last_.first - 1); began != times_.end())
      clock_ = std::max(clock_, began->second);
    if (const Json seconds = row.value("seconds", Json()); seconds.is_number()) clock_ += seconds.get<double>();
    return clock_;
  }

  void publish() {
    // TensorBoard switches to the file whose name sorts next.
    const fs::path name = fmt::format("events.out.tfevents.{:.6f}{}", seconds_now(), kExtension);
    fs::rename(folder_ / kDraft, folder_ / name);
    is_published_ = true;
    offsets_ = std::vector<Offset>();
    times_.clear();
    // Old files are emptied, not deleted: a TensorBoard that finds its file gone never looks for the next.
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
      if (entry.path().extension() == kExtension && entry.path().filename() != name) fs::resize_file(entry, 0);
    }
  }

  fs::path folder_;
  JsonLinesTail metrics_;
  JsonLinesTail events_;
  std::optional<File> file_;
  std::string unwritten_;
  bool is_published_ = false;
  Place last_{std::numeric_limits<std::int64_t>::min(), false};
  std::map<std::string, Answers> answers_;  ///< By prompt.

  // Only while the file is a draft.
  std::vector<Offset> offsets_;           ///< Where each row begins.
  std::map<std::int64_t, double> times_;  ///< The time of each step's last event.
  double clock_ = 0;
};

TensorBoardMirror::TensorBoardMirror(fs::path run) : run_(std::move(run)) {}

TensorBoardMirror::~TensorBoardMirror() = default;

std::optional<std::string> TensorBoardMirror::update(bool is_last) {
  const auto now = std::chrono::steady_clock::now();
  if (!current_ && !is_last && retry_at_ > now) return std::nullopt;
  try {
    if (current_ && current_->update()) return std::nullopt;
    current_ = std::make_unique<EventFile>(run_);
    if (!current_->update()) current_.reset();
    return std::nullopt;
  } catch (const std::exception& error) {
    current_.reset();
    if (std::exchange(retry_at_, now + std::chrono::minutes(1))) return std::nullopt;
    return fmt::format("The TensorBoard file could not be updated: {}. The run continues, and will try again.",
                       error.what());
  }
}

}  // namespace trainyard
