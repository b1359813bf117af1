#include "data/splits.h"

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace trainyard {
namespace {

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

/// In their order.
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
    const bool tells_one = training == 0 || training == std::ssize(splits);
    if (!splits.empty() && (tells_one || (name == relative.filename() && name.has_extension())))
      return splits.back() != kTraining;
  }
  return false;
}

}  // namespace trainyard
