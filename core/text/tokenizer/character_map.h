#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trainyard::text {

/// The "Precompiled" normalizer: sentencepiece's compiled rules, applied as the tokenizers library applies them.
class CharacterMap {
 public:
  /// Throws TokenizerError.
  explicit CharacterMap(std::string_view compiled);

  std::string operator()(std::string_view text) const;

 private:
  /// Returns the replacement for the shortest key that is a prefix of `text`.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view text) const;
  void append_cluster(std::string_view cluster, std::string& mapped) const;

  /// A double-array trie whose values are offsets into `replacements_`.
  std::vector<std::uint32_t> units_;
  /// Zero-terminated strings.
  std::string replacements_;
};

}  // namespace trainyard::text
