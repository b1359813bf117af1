#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "text/piece.h"
#include "text/tokenizer/tokenizer_json.h"

struct pcre2_real_code_8;

namespace trainyard::text {

/// A regular expression or literal string that a tokenizer splits on or replaces. Cheap to copy and thread-safe.
class Pattern {
 public:
  /// Takes Oniguruma syntax, which the tokenizers library uses. Throws TokenizerError.
  static Pattern regex(std::string_view expression);
  static Pattern literal(std::string_view text);
  /// From {"String": ...} or {"Regex": ...}.
  static Pattern from(const TokenizerJson& json);

  /// `text` must be UTF-8, unless the pattern is a literal.
  void for_each_match(std::string_view text, const std::function<void(Span)>& visit) const;
  [[nodiscard]] std::string replace_all(std::string_view text, std::string_view replacement) const;

 private:
  Pattern(const std::string& source, unsigned options);

  [[nodiscard]] std::optional<Span> find_from(std::string_view text, std::size_t from) const;

  std::shared_ptr<pcre2_real_code_8> code_;
  bool compiled_ = false;
};

}  // namespace trainyard::text
