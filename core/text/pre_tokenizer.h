#pragma once

#include <functional>
#include <string>
#include <vector>

#include "text/description.h"
#include "text/piece.h"

namespace trainyard::text {

/// The "pre_tokenizer" of tokenizer.json: cuts text into the words inside which tokens merge.
class PreTokenizer {
 public:
  explicit PreTokenizer(const Description& description);

  [[nodiscard]] std::vector<Piece> split(Piece piece) const;

 private:
  /// Each turns one piece into any number, which it appends.
  std::vector<std::function<void(Piece, std::vector<Piece>&)>> steps_;
};

/// "always", "first" or "never": where a Metaspace component puts a space before the text.
std::string prepend_scheme(const Description& metaspace);

}  // namespace trainyard::text
