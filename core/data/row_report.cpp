#include "data/row_report.h"

#include <fmt/format.h>

#include "base/error.h"

namespace trainyard {
namespace {

constexpr std::int64_t kMostListed = 20;

std::string rows(std::int64_t count) { return fmt::format("{} {}", count, count == 1 ? "row" : "rows"); }

}  // namespace

void RowTally::add(const std::filesystem::path& file, std::int64_t line) {
  if (++count_ > kMostListed) return;
  places_ += fmt::format("{}{}{}", count_ > 1 ? ", " : "", file == last_file_ ? "" : file.string() + ":", line);
  last_file_ = file;
}

std::string RowTally::places() const {
  return count_ > kMostListed ? fmt::format("{} and {} more", places_, count_ - kMostListed) : places_;
}

void RowReport::skip_or_throw(const std::exception_ptr& failure, BadRowPolicy policy) {
  try {
    std::rethrow_exception(failure);
  } catch (const FileError& error) {
    if (policy == BadRowPolicy::kError) throw;
    if (++skipped <= kMostListed) skip_reasons.emplace_back(error.what());
  }
}

std::string RowReport::skip_sentence(const std::string& noun) const {
  std::string sentence = fmt::format("Skipped {} {}{} that could not be read:", skipped, noun, skipped == 1 ? "" : "s");
  for (const std::string& reason : skip_reasons) sentence += "\n  " + reason;
  if (skipped > kMostListed) sentence += fmt::format("\n  and {} more.", skipped - kMostListed);
  return sentence;
}

std::vector<std::string> RowReport::sentences(std::int64_t max_length) const {
  std::vector<std::string> result;
  if (cut.count() > 0) {
    result.push_back(
        fmt::format("Cut {} to data.max_length, {} tokens: {}.", rows(cut.count()), max_length, cut.places()));
  }
  if (cut_before_labels.count() > 0) {
    result.push_back(fmt::format("Dropped {} with no token to learn among the first {} (raise data.max_length): {}.",
                                 rows(cut_before_labels.count()), max_length, cut_before_labels.places()));
  }
  if (unlabelled.count() > 0) {
    result.push_back(fmt::format("Dropped {} with no assistant reply, text or label to learn: {}.",
                                 rows(unlabelled.count()), unlabelled.places()));
  }
  if (skipped > 0) result.push_back(skip_sentence("row"));
  return result;
}

}  // namespace trainyard
