#include "data/row_report.h"

#include <fmt/format.h>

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

void RowReport::skip(const std::string& reason) {
  if (++skipped <= kMostListed) skip_reasons.push_back(reason);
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
  if (skipped > 0) {
    std::string sentence = fmt::format("Skipped {} that could not be read:", rows(skipped));
    for (const std::string& reason : skip_reasons) sentence += "\n  " + reason;
    if (skipped > kMostListed) sentence += fmt::format("\n  and {} more.", skipped - kMostListed);
    result.push_back(sentence);
  }
  return result;
}

}  // namespace trainyard
