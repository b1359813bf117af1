#include "data/media_splits.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "base/error.h"
#include "base/files.h"
#include "data/media_tables.h"
#include "data/paths.h"
#include "data/splits.h"

namespace trainyard {
namespace {

constexpr std::string_view kTrainKey = "data.train";
constexpr std::string_view kValidationKey = "data.validation";

}  // namespace

std::vector<fs::path> SplitChoice::expand(const fs::path& source) {
  std::vector<fs::path> matches = expand_sources(key_, {source});
  fs::path fixed = source;
  for (std::error_code absent; fixed.has_relative_path() && !fs::exists(fixed, absent);) fixed = fixed.parent_path();
  if (fixed == source || is_held_out_split(source.lexically_relative(fixed))) return matches;
  matches = among(std::move(matches), [&](const fs::path& match) { return match.lexically_relative(fixed); });
  if (matches.empty()) throw SettingError(key_, fmt::format("Nothing is left to train on. {}", notices().front()));
  return matches;
}

std::vector<fs::path> SplitChoice::among(std::vector<fs::path> paths,
                                         const std::function<fs::path(const fs::path&)>& telling) {
  const auto is_held_out = [&](const fs::path& path) { return is_held_out_split(telling(path)); };
  const auto is_validation = [&](const fs::path& path) {
    return is_held_out(path) && is_validation_split(telling(path));
  };
  std::function<bool(const fs::path&)> is_wanted = [](const fs::path&) { return true; };
  if (key_ == kTrainKey) {
    is_wanted = std::not_fn(is_held_out);
  } else if (key_ == kValidationKey && std::ranges::any_of(paths, is_validation)) {
    is_wanted = is_validation;
  } else if (key_ == kValidationKey && std::ranges::any_of(paths, is_held_out)) {
    is_wanted = is_held_out;
  }
  std::erase_if(paths, [&](const fs::path& path) {
    if (is_wanted(path)) return false;
    note_left_out(path.string());
    return true;
  });
  return paths;
}

bool SplitChoice::leaves_out_row(const fs::path& table, const Json& fields, const std::string& file_name) const {
  const auto is_other = [&](const fs::path& name) {
    if (key_ == kValidationKey) return name == "train" || name == "training";
    return key_ == kTrainKey && names_only_held_out_split(name);
  };
  if (fields.contains("split") && fields["split"].is_string()) return is_other(fields["split"].get<std::string>());
  const fs::path folders = fs::path(file_name).parent_path().lexically_normal();
  // Only the outermost folder counts, as inner ones may be classes.
  return is_metadata(table) && !folders.empty() && is_other(*folders.begin());
}

SplitChoice SplitChoice::for_rows_of(const fs::path& table, const fs::path& source) const {
  const fs::path folder = is_folder(source) ? (source / "").parent_path() : source.parent_path();
  const bool is_named = names_only_held_out_split(folder.filename()) || is_held_out_split(table.filename());
  // Rows that were set aside for validation often still say "train".
  return SplitChoice(!is_named && (key_ == kTrainKey || is_metadata(table)) ? key_ : "");
}

void SplitChoice::note_left_out(const std::string& place, std::int64_t count) {
  if (left_out_ == 0) first_left_out_ = place;
  left_out_ += count;
}

std::vector<std::string> SplitChoice::notices() const {
  if (left_out_ == 0) return {};
  return {fmt::format("{} leaves out what belongs to another split: {}{}. A split that is named itself is taken.", key_,
                      first_left_out_, left_out_ > 1 ? fmt::format(" and {} more", left_out_ - 1) : "")};
}

bool names_only_held_out_split(const fs::path& name) {
  static const std::set<std::string> kFillers = {"set",  "split", "data",  "image", "images", "img",   "imgs",  "audio",
                                                 "clip", "clips", "files", "wav",   "wavs",   "clean", "other", "of"};
  std::string letters = name.string();
  std::ranges::transform(letters, letters.begin(), [](unsigned char letter) {
    return letter >= 0x80 || std::isalpha(letter) != 0 ? std::tolower(letter) : ' ';
  });
  std::istringstream words(letters);
  for (std::string word; words >> word;) {
    if (!kFillers.contains(word) && !is_held_out_split(word)) return false;
  }
  return is_held_out_split(name);
}

}  // namespace trainyard
