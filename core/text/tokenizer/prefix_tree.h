#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "text/tokenizer/pair_table.h"

namespace trainyard::text {

/// A trie that finds the keys that are prefixes of a text.
class PrefixTree {
 public:
  /// A later value for a key replaces an earlier one. `key` must not be empty, nor `value` negative.
  void add(std::string_view key, std::int32_t value) {
    first_bytes_.at(static_cast<unsigned char>(key.front())) = true;
    std::int32_t node = 0;
    for (const char byte : key) {
      if (const std::int32_t* child = children_.find(node, static_cast<unsigned char>(byte))) {
        node = *child;
        continue;
      }
      const auto child = static_cast<std::int32_t>(values_.size());
      children_.set(node, static_cast<unsigned char>(byte), child);
      values_.push_back(kNoValue);
      node = child;
    }
    values_[node] = value;
  }

  [[nodiscard]] bool has_key_starting_with(char byte) const { return first_bytes_[static_cast<unsigned char>(byte)]; }

  /// Calls `visit(size, value)` for each key that is a prefix of `text`, shortest first.
  template <typename Visit>
  void for_each_prefix(std::string_view text, const Visit& visit) const {
    std::int32_t node = 0;
    for (std::size_t i = 0; i < text.size(); ++i) {
      const std::int32_t* child = children_.find(node, static_cast<unsigned char>(text[i]));
      if (child == nullptr) return;
      node = *child;
      if (values_[node] != kNoValue) visit(i + 1, values_[node]);
    }
  }

 private:
  static constexpr std::int32_t kNoValue = -1;

  std::array<bool, 256> first_bytes_{};
  PairTable<std::int32_t> children_;
  std::vector<std::int32_t> values_{kNoValue};
};

}  // namespace trainyard::text
