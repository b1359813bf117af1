#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/piece.h"
#include "text/tokenizer/description.h"

namespace trainyard::text {

/// The "normalizer" of tokenizer.json: rewrites text before it is cut.
class Normalizer {
 public:
  explicit Normalizer(const Description& description);

  [[nodiscard]] std::string apply(std::string_view text) const;
  /// The result views `piece` or `buffer`.
  [[nodiscard]] Piece apply(const Piece& piece, PieceBuffer& buffer) const;

 private:
  std::vector<std::function<std::string(std::string_view)>> steps_;
};

}  // namespace trainyard::text
