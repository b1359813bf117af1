#include "data/io/splits.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "data/io/media_tables.h"
#include "data/io/paths.h"
#include "recipe/values.h"

namespace trainyard {
namespace {

constexpr std::string_view kTrainKey = "data.train";
constexpr std::string_view kValidationKey = "data.validation";

enum class SplitWord : std::uint8_t { kTraining, kValidation, kTest };
using enum SplitWord;

std::vector<std::string> words_of(const std::string& name) {
  std::vector<std::string> words(1);
  unsigned char before = ' ';
  for (const unsigned char letter : name) {
    const bool is_letter = std::isalpha(letter) != 0 || letter >= 0x80;
    if (!is_letter || (std::isupper(letter) != 0 && std::islower(before) != 0)) words.emplace_back();
    if (is_letter) words.back() += static_cast<char>(std::tolower(letter));
    before = letter;
  }
  return words;
}

/// Returns the split words in the path, in order.
std::vector<SplitWord> splits_in(const std::filesystem::path& path) {
  static const std::map<std::string, SplitWord> kWords = {
      {"train", kTraining},   {"training", kTraining}, {"validation", kValidation},
      {"valid", kValidation}, {"val", kValidation},    {"dev", kValidation},
      {"test", kTest},        {"testing", kTest},      {"eval", kTest},
      {"evaluation", kTest},  {"holdout", kTest},      {"heldout", kTest},
      {"训练", kTraining},    {"验证", kValidation},   {"测试", kTest}};
  std::vector<SplitWord> splits;
  for (std::string word : words_of(path.string())) {
    for (const std::string_view ending : {"set", "data", "集", "数据"}) {
      if (word.ends_with(ending)) word.erase(word.size() - ending.size());
    }
    if (const auto found = kWords.find(word); found != kWords.end()) splits.push_back(found->second);
  }
  return splits;
}

}  // namespace

bool is_training_split(const std::filesystem::path& relative) {
  return std::ranges::count(splits_in(relative), kTraining) > 0;
}

bool is_validation_split(const std::filesystem::path& relative) {
  return std::ranges::count(splits_in(relative), kValidation) > 0;
}

bool is_held_out_split(const std::filesystem::path& relative) {
  for (const std::filesystem::path& name : relative) {
    if (name.string().starts_with("t10k-")) return true;
    const std::vector<SplitWord> splits = splits_in(name);
    const auto training = std::ranges::count(splits, kTraining);
    const bool names_one = training == 0 || training == std::ssize(splits);
    if (!splits.empty() && (names_one || (name == relative.filename() && name.has_extension())))
      return splits.back() != kTraining;
  }
  return false;
}

bool is_only_held_out_name(const fs::path& name) {
  static const std::set<std::string> kFillers = {"set",  "split", "data",  "image", "images", "img",   "imgs",  "audio",
                                                 "clip", "clips", "files", "wav",   "wavs",   "clean", "other", "of"};
  const auto fits = [](const std::string& word) {
    return word.empty() || kFillers.contains(word) || is_held_out_split(word);
  };
  // Lower-cased first, so that camel case stays one word: a class may be called testImages.
  return std::ranges::all_of(words_of(lower_case(name.string())), fits) && is_held_out_split(name);
}

std::vector<fs::path> SplitFilter::expand(const fs::path& source) {
  std::vector<fs::path> matches = expand_sources(key_, {source});
  const fs::path fixed = glob_root(source);
  if (fixed == source || is_held_out_split(source.lexically_relative(fixed))) return matches;
  matches = select(std::move(matches), [&](const fs::path& match) { return match.lexically_relative(fixed); });
  if (matches.empty()) throw SettingError(key_, fmt::format("Nothing is left to train on. {}", notices().front()));
  return matches;
}

std::vector<fs::path> SplitFilter::select(std::vector<fs::path> paths,
                                          const std::function<fs::path(const fs::path&)>& split_part) {
  const auto is_held_out = [&](const fs::path& path) { return is_held_out_split(split_part(path)); };
  const auto is_validation = [&](const fs::path& path) {
    return is_held_out(path) && is_validation_split(split_part(path));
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
    record_left_out(path.string());
    return true;
  });
  return paths;
}

bool SplitFilter::leaves_out_row(const fs::path& table, const Json& fields, const std::string& file_name) const {
  const auto is_other = [&](const fs::path& name) {
    if (key_ == kValidationKey) return name == "train" || name == "training";
    return key_ == kTrainKey && is_only_held_out_name(name);
  };
  if (fields.contains("split") && fields["split"].is_string()) return is_other(fields["split"].get<std::string>());
  const fs::path folders = fs::path(file_name).parent_path().lexically_normal();
  // Only the outermost folder counts, as inner ones may be classes.
  return is_metadata(table) && !folders.empty() && is_other(*folders.begin());
}

SplitFilter SplitFilter::for_rows_of(const fs::path& table, const fs::path& source) const {
  // Only a folder that the recipe names counts: a table may simply lie in ~/dev.
  const bool is_split_folder = is_folder(source) && is_only_held_out_name((source / "").parent_path().filename());
  const bool is_named = is_split_folder || is_held_out_split(table.filename());
  // Rows that were held out for validation often still say "train".
  return SplitFilter(!is_named && (key_ == kTrainKey || is_metadata(table)) ? key_ : "");
}

void SplitFilter::record_left_out(const std::string& place, std::int64_t count) {
  if (left_out_ == 0) first_left_out_ = place;
  left_out_ += count;
}

std::vector<std::string> SplitFilter::notices() const {
  if (left_out_ == 0) return {};
  return {fmt::format(
      "{} leaves out data that belongs to another split: {}{}. To use it, name that file or folder directly.", key_,
      first_left_out_, left_out_ > 1 ? fmt::format(" and {} more", left_out_ - 1) : "")};
}

}  // namespace trainyard
