#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/piece.h"
#include "text/tokenizer/tokenizer_json.h"

namespace trainyard::text {

/// The "normalizer" of tokenizer.json: rewrites text before pre-tokenization.
class Normalizer {
 public:
  explicit Normalizer(const TokenizerJson& json);

  [[nodiscard]] std::string apply(std::string_view text) const;
  /// Also maps the loss mask. The result is a view of `piece` or `buffer`.
  [[nodiscard]] Piece apply(const Piece& piece, PieceBuffer& buffer) const;

 private:
  std::vector<std::function<std::string(std::string_view)>> steps_;
};

}  // namespace trainyard::text
