#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/description.h"
#include "text/piece.h"

struct pcre2_real_code_8;

namespace trainyard::text {

/// What a tokenizer splits on or replaces. Cheap to copy and safe to share between threads.
class Pattern {
 public:
  /// In the dialect of Oniguruma, which the tokenizers library uses. Throws DescriptionError.
  static Pattern regex(std::string_view expression);
  static Pattern literal(std::string_view text);
  /// From {"String": ...} or {"Regex": ...}.
  static Pattern from(const Description& description);

  /// `text` must be UTF-8, unless the pattern is a literal.
  [[nodiscard]] std::vector<Span> find_all(std::string_view text) const;
  [[nodiscard]] std::string replace_all(std::string_view text, std::string_view replacement) const;

 private:
  Pattern(const std::string& source, unsigned options);

  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace trainyard::text
