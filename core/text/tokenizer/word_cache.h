#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "text/token.h"

namespace trainyard::text {

/// A fixed-size, direct-mapped cache from short words to their tokens.
class WordCache {
 public:
  /// Fills exactly one CPU cache line.
  class alignas(64) Slot {
   public:
    [[nodiscard]] bool matches(std::string_view word) const { return word == std::string_view(word_.data(), size_); }
    [[nodiscard]] std::span<const Token> tokens() const { return {tokens_.data(), count_}; }

    /// Does nothing if the word or its tokens do not fit.
    void store(std::string_view word, std::span<const Token> tokens) {
      if (word.size() > word_.size() || tokens.size() > tokens_.size()) return;
      size_ = static_cast<std::uint8_t>(word.size());
      count_ = static_cast<std::uint8_t>(tokens.size());
      std::ranges::copy(word, word_.begin());
      std::ranges::copy(tokens, tokens_.begin());
    }

   private:
    std::uint8_t size_ = 0;
    std::uint8_t count_ = 0;
    std::array<char, 22> word_{};
    std::array<Token, 10> tokens_{};
  };

  /// Takes at most 8 MiB.
  explicit WordCache(std::size_t vocabulary_size)
      : slots_(std::min(std::bit_ceil(4 * vocabulary_size), std::size_t{1} << 17U)) {}

  Slot& slot_of(std::string_view word) { return slots_[std::hash<std::string_view>()(word) & (slots_.size() - 1)]; }

 private:
  std::vector<Slot> slots_;
};

}  // namespace trainyard::text
