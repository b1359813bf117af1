#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <string>
#include <string_view>

// Which split a file belongs to by its name. A name is split into words at all that is no letter, much as the datasets
// library does: test-00000.parquet and dev/a.wav name a split, and contest.jsonl does not.

namespace trainyard {

template <std::size_t Count>
bool has_word(const std::filesystem::path& path, const std::array<std::string_view, Count>& words) {
  std::string word;
  for (const unsigned char letter : path.string() + '/') {
    if (std::isalpha(letter) != 0 || letter >= 0x80) {
      word += static_cast<char>(std::tolower(letter));
      continue;
    }
    if (std::ranges::find(words, word) != words.end()) return true;
    word.clear();
  }
  return false;
}

/// `relative` is a file's path below the folder that the user named.
inline bool is_training_split(const std::filesystem::path& relative) {
  return has_word(relative, std::to_array<std::string_view>({"train", "training", "trainset"}));
}

inline bool is_validation_split(const std::filesystem::path& relative) {
  return has_word(relative, std::to_array<std::string_view>({"validation", "valid", "val", "dev", "valset", "devset"}));
}

/// The outermost name that tells a split decides, so that train/test_tube/1.jpg is for training.
inline bool is_held_out_split(const std::filesystem::path& relative) {
  constexpr auto kTest =
      std::to_array<std::string_view>({"test", "testing", "testset", "eval", "evaluation", "holdout", "heldout"});
  for (const std::filesystem::path& name : relative) {
    if (is_training_split(name)) return false;
    if (is_validation_split(name) || has_word(name, kTest) || name.string().starts_with("t10k-")) return true;
  }
  return false;
}

}  // namespace trainyard
